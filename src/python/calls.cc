#include "python/calls.h"

#include <nanobind/stl/string_view.h>
#include <unistd.h>

#include "base/fail.h"

namespace corten::python {
namespace {

bool is_optional(PortKind kind) {
  return kind == PortKind::kOptionalTensor || kind == PortKind::kOptionalSequence;
}

PackedSequence pack(nb::handle value, const TensorInfo& input) {
  if (value.is_none() && is_optional(input.kind)) return pack_sequence(input.dtype, std::nullopt);
  const bool is_one = input.kind == PortKind::kOptionalTensor;
  if (!is_one && !nb::isinstance<nb::list>(value) && !nb::isinstance<nb::tuple>(value)) {
    fail(ErrorKind::kInvalidArgument, "input '", input.name,
         "' is a sequence; expected a list of arrays");
  }
  std::vector<nb::object> held;
  std::vector<Tensor> tensors;
  for (const nb::handle item : is_one ? nb::make_tuple(value) : nb::tuple(value)) {
    tensors.push_back(view_of(item, input, held.emplace_back()));
  }
  const ErrorScope context([&] { return cat("input '", input.name, "'"); });
  return pack_sequence(input.dtype, tensors);
}

}  // namespace

std::string_view text_of(nb::handle name) {
  if (!nb::isinstance<nb::str>(name)) {
    throw nb::type_error("the names of inputs and outputs must be strings");
  }
  return nb::cast<std::string_view>(name);
}

nb::object decode(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

void check_signals() {
  if (gettid() != getpid()) return;  // handlers run only on the main thread
  const nb::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

Caller::Caller(const Model& model, const Device& device) : context_(model, device) {
  context_.set_interrupt([this] { return should_stop(); });
}

bool Caller::should_stop() {
  // Seldom, because getting the lock may take milliseconds.
  const auto now = std::chrono::steady_clock::now();
  if (next_signal_check_ <= now) {
    if (next_signal_check_) check_signals();
    next_signal_check_ = now + std::chrono::milliseconds(100);
  }
  return options_ != nullptr && options_->terminate;
}

void Caller::take_inputs(nb::handle feeds) {
  const std::vector<TensorInfo>& ports = context_.inputs();
  const auto give_sequence = [&](size_t index, nb::handle value) {
    PackedSequence packed = pack(value, ports[index]);
    inputs_[index] = std::move(packed.elements);
    inputs_[index + 1] = std::move(packed.shapes);
  };
  size_t index = SIZE_MAX;
  const nb::dict named = PyDict_CheckExact(feeds.ptr())
                             ? nb::borrow<nb::dict>(feeds)
                             : nb::cast<nb::dict>(nb::dict().type()(feeds));
  for (const auto [key, value] : named) {
    const std::string_view name = text_of(key);
    // Most callers keep the model's order.
    if (++index >= ports.size() || ports[index].name != name) index = context_.input_index(name);
    if (ports[index].kind == PortKind::kTensor || ports[index].kind == PortKind::kShapes) {
      inputs_[index] = view_of(value, ports[index], held_[index]);
    } else {
      give_sequence(index, value);
    }
  }
  for (index = 0; index < ports.size(); ++index) {
    if (is_optional(ports[index].kind) && !inputs_[index].defined()) {
      give_sequence(index, nb::none());
    }
  }
}

nb::object Caller::output_at(size_t index) const {
  if (const nb::object& target = held_[inputs_.size() + index]) return target;
  const PortKind kind = context_.outputs()[index].kind;
  if (kind == PortKind::kTensor || kind == PortKind::kShapes) return to_numpy(outputs_[index]);
  const auto tensors = unpack_sequence({outputs_[index], outputs_[index + 1]});
  if (!tensors) return nb::none();
  nb::list arrays;
  for (const Tensor& tensor : *tensors) arrays.append(to_numpy(tensor));
  return kind == PortKind::kOptionalTensor ? nb::object(arrays[0]) : arrays;
}

nb::list Caller::call(nb::handle output_names, nb::handle feeds, const RunOptions* options,
                      nb::handle targets) {
  const auto forget = [](Caller* self) {
    self->inputs_.clear();
    self->outputs_.clear();
    self->held_.clear();
    self->wanted_.clear();
  };
  const std::unique_ptr<Caller, decltype(forget)> forgetter(this, forget);
  const std::vector<TensorInfo>& ports = context_.outputs();
  inputs_.resize(context_.inputs().size());
  outputs_.resize(ports.size());
  held_.resize(inputs_.size() + outputs_.size());

  if (!output_names.is_none()) {
    if (nb::isinstance<nb::str>(output_names)) {
      throw nb::type_error("output_names must be a list of names, or None");
    }
    for (const nb::handle name : output_names) {
      wanted_.push_back(context_.output_index(text_of(name)));
    }
  }
  for (size_t index = wanted_.empty() ? 0 : ports.size(); index < ports.size(); ++index) {
    if (ports[index].kind != PortKind::kShapes) wanted_.push_back(index);
  }
  take_inputs(feeds);
  if (targets) {
    for (const auto [name, array] : nb::cast<nb::dict>(targets)) {
      const size_t index = context_.output_index(text_of(name));
      outputs_[index] = view_of(array, ports[index], held_[inputs_.size() + index]);
    }
  }

  options_ = options;
  next_signal_check_.reset();
  if (options != nullptr && options->terminate) {
    fail(ErrorKind::kCancelled, "the call was cancelled");
  }
  {
    const nb::gil_scoped_release unlocked;
    context_.run(inputs_, outputs_);
  }
  nb::list results;
  for (const size_t index : wanted_) results.append(output_at(index));
  return results;
}

}  // namespace corten::python
