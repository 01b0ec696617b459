// The extension module behind the Python package.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "base/fail.h"
#include "corten/corten.h"
#include "python/calls.h"

namespace corten::python {
namespace {

using Shapes = std::map<std::string, std::vector<int64_t>>;

// Serves any number of Python threads. The interpreter's lock guards the idle contexts.
class Session {
 public:
  Session(const Model& model, int threads) : model_(model), device_({.threads = threads}) {}

  const Model& model() const { return model_; }

  Context new_context() const { return Context(model_, device_); }

  nb::list run(nb::handle output_names, const nb::dict& feeds) {
    if (idle_.empty()) idle_.push_back(new_context());
    Context context = std::move(idle_.back());
    idle_.pop_back();
    const auto give_back = [this](Context* borrowed) { idle_.push_back(std::move(*borrowed)); };
    const std::unique_ptr<Context, decltype(give_back)> loan(&context, give_back);
    return call(context, output_names, feeds);
  }

 private:
  Model model_;
  Device device_;
  std::vector<Context> idle_;
};

// A context of its own, for states. The interpreter's lock guards the flag.
class StatefulContext {
 public:
  explicit StatefulContext(const Session& session)
      : model_(session.model()), context_(session.new_context()) {}

  nb::list run(nb::handle output_names, const nb::dict& feeds) {
    const auto turn = take_turn();
    return call(context_, output_names, feeds);
  }

  void bind_state(std::string_view input, std::string_view output, nb::handle initial) {
    const auto turn = take_turn();
    InputArray held;
    const TensorInfo& info = model_.inputs()[model_.input_index(input)];
    context_.bind_state(input, output, initial.is_none() ? Tensor() : view_of(initial, info, held));
  }

  nb::object state(std::string_view input) {
    const auto turn = take_turn();
    return to_numpy(context_.state(input));
  }

 private:
  using Turn = std::unique_ptr<bool, void (*)(bool*)>;

  Turn take_turn() {
    if (std::exchange(is_busy_, true)) {
      fail(ErrorKind::kInvalidArgument,
           "the state is in use by another call; give each thread its own");
    }
    return {&is_busy_, [](bool* is_busy) { *is_busy = false; }};
  }

  Model model_;
  Context context_;
  bool is_busy_ = false;
};

// Names and paths from a damaged file need not be valid UTF-8.
nb::object decode(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

nb::list describe_ports(const std::vector<TensorInfo>& ports) {
  nb::list described;
  for (const TensorInfo& port : ports) {
    if (port.kind == PortKind::kShapes) continue;
    nb::list shape;
    for (const TensorInfo::Axis& axis : port.shape) {
      shape.append(axis.size >= 0      ? nb::int_(axis.size)
                   : axis.name.empty() ? nb::none()
                                       : decode(axis.name));
    }
    described.append(
        nb::make_tuple(decode(port.name), name_of(port.dtype), shape, static_cast<int>(port.kind)));
  }
  return described;
}

void translate_error(const std::exception_ptr& thrown, void* /*unused*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    // In the order of ErrorKind.
    static constexpr std::array kClasses = {
        "InvalidArgument", "ShapeError",  "InvalidModel", "Unsupported",
        "FileError",       "OutOfMemory", "Error"};
    const nb::object type =
        nb::module_::import_("corten.errors").attr(kClasses.at(static_cast<size_t>(error.kind())));
    PyErr_SetObject(type.ptr(), decode(error.what()).ptr());
  }
}

ModelOptions options_of(const Shapes& shapes, bool optimize) {
  return {.shapes = {shapes.begin(), shapes.end()}, .optimize = optimize};
}

void define(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> unlocked;
  nb::register_exception_translator(translate_error);
  module.attr("version") = version();
  module.def("show_config", show_config);
  module.def(
      "compile",
      [](const std::filesystem::path& source, const std::filesystem::path& target,
         const Shapes& shapes) { compile(source, target, options_of(shapes, true)); },
      unlocked);

  nb::class_<StatefulContext>(module, "Context")
      .def(nb::init<const Session&>())
      .def("run", &StatefulContext::run, nb::arg().none(), nb::arg())
      .def("bind_state", &StatefulContext::bind_state, nb::arg(), nb::arg(), nb::arg().none())
      .def("state", &StatefulContext::state);
  nb::class_<Session>(module, "Session")
      .def_static(
          "from_path",
          [](const std::filesystem::path& path, int threads, bool optimize) {
            return Session(Model::load(path, options_of({}, optimize)), threads);
          },
          unlocked)
      .def_static("from_bytes",
                  [](const nb::bytes& bytes, int threads, bool optimize) {
                    const std::span file(static_cast<const std::byte*>(bytes.data()), bytes.size());
                    const nb::gil_scoped_release release;
                    return Session(Model::from_bytes(file, options_of({}, optimize)), threads);
                  })
      .def("run", &Session::run, nb::arg().none(), nb::arg())
      .def("inputs",
           [](const Session& session) { return describe_ports(session.model().inputs()); })
      .def("outputs",
           [](const Session& session) { return describe_ports(session.model().outputs()); });
}

}  // namespace
}  // namespace corten::python

// std::vector claims that it can be copied, whatever it holds.
template <>
struct nanobind::detail::is_copy_constructible<corten::python::Session> : std::false_type {};

NB_MODULE(_corten, module) { corten::python::define(module); }
