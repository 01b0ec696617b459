#include "base/fail.h"
#include "python/module.h"

namespace corten::python {
namespace {

// Serves any number of Python threads. The interpreter's lock guards the idle callers.
class Session {
 public:
  Session(const Model& model, int threads)
      : model_(model),
        device_({.threads = threads}),
        has_overridables_(!model.overridable_initializers().empty()) {}
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  const Model& model() const { return model_; }
  const Device& device() const { return device_; }

  nb::object run(nb::handle output_names, nb::handle feeds, const RunOptions* options,
                 nb::handle targets) {
    if (has_overridables_ && nb::len(feeds) > model_.inputs().size()) {
      const nb::object variant = nb::find(this).attr("_variant_for")(feeds);
      if (!variant.is_none()) {
        return nb::cast<Session&>(variant).borrow()->call(output_names, feeds, options, targets);
      }
    }
    return borrow()->call(output_names, feeds, options, targets);
  }

 private:
  struct GiveBack {
    Session* session;
    void operator()(Caller* caller) const { session->idle_.emplace_back(caller); }
  };

  std::unique_ptr<Caller, GiveBack> borrow() {
    if (idle_.empty()) {
      idle_.reserve(idle_.capacity() + 1);  // so that giving back cannot fail
      return {new Caller(model_, device_), {this}};
    }
    Caller* caller = idle_.back().release();
    idle_.pop_back();
    return {caller, {this}};
  }

  Model model_;
  Device device_;
  bool has_overridables_;
  std::vector<std::unique_ptr<Caller>> idle_;
};

// A context of its own, for states. The interpreter's lock guards the flag.
class StatefulContext {
 public:
  explicit StatefulContext(const Session& session)
      : model_(session.model()), caller_(model_, session.device()) {}

  nb::list run(nb::handle output_names, nb::handle feeds, const RunOptions* options) {
    const auto turn = take_turn();
    return caller_.call(output_names, feeds, options);
  }
  void bind_state(std::string_view input, std::string_view output, nb::handle initial) {
    const auto turn = take_turn();
    nb::object held;
    const TensorInfo& info = model_.inputs()[model_.input_index(input)];
    caller_.context().bind_state(input, output,
                                 initial.is_none() ? Tensor() : view_of(initial, info, held));
  }
  nb::object state(std::string_view input) {
    const auto turn = take_turn();
    return to_numpy(caller_.context().state(input));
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
  Caller caller_;
  bool is_busy_ = false;
};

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

nb::dict decode_all(const std::map<std::string, std::string>& texts) {
  nb::dict decoded;
  for (const auto& [key, value] : texts) decoded[decode(key)] = decode(value);
  return decoded;
}

Model load(nb::handle source, const ModelOptions& options) {
  if (nb::bytes bytes; nb::try_cast(source, bytes)) {
    const std::span file(static_cast<const std::byte*>(bytes.data()), bytes.size());
    const nb::gil_scoped_release unlocked;
    return Model::from_bytes(file, options);
  }
  const auto path = nb::cast<std::filesystem::path>(source);
  const nb::gil_scoped_release unlocked;
  return Model::load(path, options);
}

}  // namespace

void define_sessions(nb::module_& module) {
  nb::class_<RunOptions>(module, "RunOptions")
      .def(nb::init<>())
      .def_prop_rw(
          "terminate", [](const RunOptions& options) { return options.terminate.load(); },
          [](RunOptions& options, bool value) { options.terminate = value; },
          "Set it from any thread to stop the calls that were given these options.");

  nb::class_<Session>(module, "Session")
      .def("__init__", [](Session* self, nb::handle source, const ModelOptions& options,
                          int threads) { new (self) Session(load(source, options), threads); })
      .def(
          "run",
          [](Session& session, nb::handle names, nb::handle feeds, const RunOptions* options) {
            return session.run(names, feeds, options, {});
          },
          nb::arg("output_names").none(), nb::arg("input_feed"),
          nb::arg("run_options").none() = nb::none(),
          "Return the named outputs, or all of them, as new arrays. It releases the GIL.\n\n"
          "A sequence is a list of arrays, and an absent optional value is None.")
      .def("_run_into", &Session::run, nb::arg().none(), nb::arg(), nb::arg().none(), nb::arg())
      .def("_inputs",
           [](const Session& session) { return describe_ports(session.model().inputs()); })
      .def("_outputs",
           [](const Session& session) { return describe_ports(session.model().outputs()); })
      .def("_overridable",
           [](const Session& session) {
             return describe_ports(session.model().overridable_initializers());
           })
      .def("_metadata", [](const Session& session) {
        const Metadata metadata = session.model().metadata();
        return nb::make_tuple(decode_all(metadata.fields), decode_all(metadata.properties));
      });

  nb::class_<StatefulContext>(module, "Context")
      .def(nb::init<const Session&>())
      .def("run", &StatefulContext::run, nb::arg().none(), nb::arg(), nb::arg().none())
      .def("bind_state", &StatefulContext::bind_state, nb::arg(), nb::arg(), nb::arg().none())
      .def("state", &StatefulContext::state);
}

}  // namespace corten::python
