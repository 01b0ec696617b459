// The tools. Each returns JSON, which the package parses.
#include "corten/cache.h"
#include "corten/compile.h"
#include "corten/info.h"
#include "corten/reports.h"
#include "python/module.h"

namespace corten::python {
namespace {

using Path = std::filesystem::path;
using Named = std::map<std::string, Tensor>;

// Copies, which need no lock to destroy.
Named copy_inputs(const Model& model, nb::handle feeds) {
  const nb::gil_scoped_acquire locked;
  Named tensors;
  for (const auto [name, value] : nb::cast<nb::dict>(feeds)) {
    nb::object held;
    const TensorInfo& input = model.inputs()[model.input_index(text_of(name))];
    const Tensor view = view_of(value, input, held);
    Device({.threads = 1})
        .copy(view, tensors[input.name] = Tensor::zeros(view.dtype(), view.shape()));
  }
  return tensors;
}

// `report` is None or a callable. Either way, the work stops on Ctrl-C.
Progress progress_to(nb::handle report) {
  return [report](double share) {
    check_signals();
    const nb::gil_scoped_acquire locked;
    if (!report.is_none()) report(share);
  };
}

std::string tune(const Path& source, const Path& target, const ModelOptions& options,
                 const nb::list& feeds, double max_error, int threads, nb::handle progress) {
  std::vector<std::vector<Tensor>> samples;
  {
    const Model model = Model::load(source, options);
    for (const nb::handle feed : feeds) samples.push_back(model.arrange(copy_inputs(model, feed)));
  }
  const nb::gil_scoped_release unlocked;
  const TuneReport report =
      choose_precision(source, samples, {max_error, options, threads, progress_to(progress)});
  compile(source, target, report.model);
  return to_json(report);
}

}  // namespace

void define_tools(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> unlocked;
  module.def("show_config", show_config);
  module.def("topology", [] { return to_json(Topology::scan()); });
  module.def("wipe_cache", wipe_cache, unlocked);
  module.def("release_cache_wipe", release_cache_wipe, unlocked);
  module.def("compile", compile, unlocked);
  module.def("tune", tune, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none());

  nb::class_<Workload>(module, "Workload")
      .def(
          "__init__",
          [](Workload* self, const Path& path, const ModelOptions& options, nb::handle feeds,
             int threads, bool throughput, int streams) {
            new (self) Workload{path,
                                options,
                                [feeds](const Model& model) { return copy_inputs(model, feeds); },
                                threads,
                                throughput,
                                streams};
          },
          nb::keep_alive<1, 4>());
  nb::class_<TimingOptions>(module, "TimingOptions")
      .def("__init__",
           [](TimingOptions* self, double seconds, int64_t iterations, bool cold, double rate) {
             new (self) TimingOptions{seconds, iterations, cold, rate, 1, progress_to(nb::none())};
           });

  module.def(
      "bench",
      [](const Workload& workload, const TimingOptions& options) {
        return to_json(bench(workload, options));
      },
      unlocked);
  module.def(
      "profile",
      [](const Workload& workload, const TimingOptions& options, const std::optional<Path>& trace,
         const std::optional<Path>& page) {
        const Profile result = profile(workload, options);
        if (trace) write_trace(result, *trace);
        if (page) write_page(result, *page);
        return to_json(result);
      },
      nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), unlocked);
  module.def(
      "check",
      [](const Workload& workload, std::optional<double> tolerance) {
        const Model model = workload.load();
        return to_json(check(model, workload.inputs_for(model), {tolerance, {}, workload.threads}));
      },
      nb::arg(), nb::arg().none(), unlocked);
}

}  // namespace corten::python
