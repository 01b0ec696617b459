#include "api/states.h"

#include "api/device_state.h"
#include "base/arithmetic.h"

namespace corten {

void States::bind(size_t input, size_t output, const Tensor& initial) {
  const TensorInfo& fed = model_.inputs[input];
  const TensorInfo& result = model_.outputs[output];
  if (fed.dtype != result.dtype || fed.shape.size() != result.shape.size() ||
      fed.kind != PortKind::kTensor || result.kind != PortKind::kTensor) {
    fail(ErrorKind::kInvalidArgument, "output '", result.name, "', ", result,
         ", cannot be the state of input '", fed.name, "', ", fed);
  }
  const auto bound = std::ranges::find(states_, input, &State::input);
  if (bound != states_.end() ? bound->output != output
                             : std::ranges::contains(states_, output, &State::output)) {
    fail(ErrorKind::kInvalidArgument, "input '", fed.name, "' or output '", result.name,
         "' is already part of another state");
  }
  const runtime::Port& port = model_.program.inputs[input];
  State state{input, output, std::cmp_equal(port.grows_into, output) ? port.growing_axis : -1};
  const Tensor value = initial.defined() ? initial : default_value(state);
  if (value.dtype() != fed.dtype || std::cmp_not_equal(value.rank(), fed.shape.size())) {
    fail(ErrorKind::kInvalidArgument, "the state for input '", fed.name, "' is ", value.dtype(),
         value.shape(), "; expected ", fed);
  }
  states_.reserve(model_.inputs.size());  // so that nothing fails after the executor has changed
  store(state, value, state.axis >= 0 ? value.shape()[state.axis] : 0);
  std::erase_if(states_, [&](const State& other) { return other.input == input; });
  states_.push_back(std::move(state));
}

Tensor States::default_value(const State& state) const {
  const TensorInfo& info = model_.inputs[state.input];
  Extents shape;
  for (const TensorInfo::Axis& axis : info.shape) {
    shape.push_back(axis.size >= 0 ? axis.size : std::ssize(shape) == state.axis ? 0 : 1);
  }
  return Tensor::zeros(info.dtype, shape);
}

Tensor States::copy_of(size_t input) const {
  const auto state = std::ranges::find(states_, input, &State::input);
  if (state == states_.end()) {
    fail(ErrorKind::kInvalidArgument, "input '", model_.inputs[input].name, "' is not a state");
  }
  Tensor copy = Tensor::zeros(state->value.dtype(), state->value.shape());
  copy_now(state->value, copy, device_);
  return copy;
}

Tensor States::new_tensor(DType type, const Extents& shape) const {
  int64_t bytes = size_of(type);
  for (const int64_t size : shape) bytes = checked_mul(bytes, size);
  const Memory memory = memory_of(device_).acquire(MemoryUse::kWorkspace, bytes);
  return {type, memory.get(), shape, memory};
}

void States::store(State& state, const Tensor& value, int64_t size) {
  // Doubling makes the copies cost a constant amount per element.
  constexpr int64_t kLeastRoom = 32;
  Extents roomy = value.shape();
  if (state.axis >= 0) roomy[state.axis] = checked_add(size, std::max(size, kLeastRoom));
  const Tensor room = new_tensor(value.dtype(), roomy);
  Tensor stored(value.dtype(), room.raw_data(), value.shape(), room.strides(), room.owner());
  copy_now(value, stored, device_);
  state.value = std::move(stored);
  state.room = bytes_of(room);
  state.capacity = state.axis >= 0 ? roomy[state.axis] : 0;
  executor_.set_capacity(state.input, state.capacity);
  executor_.set_input(state.input, state.value.shape(), state.value.raw_data());
}

void States::make_next(State& state) const {
  const Extents shape = executor_.output_shape(state.output);
  const Tensor& value = state.value;
  if (state.axis >= 0) {
    Extents grown = value.shape();
    grown[state.axis] = std::min(shape[state.axis], state.capacity);
    if (shape != grown) {
      fail(ErrorKind::kShape, "the state of shape ", value.shape(), " cannot grow to ", shape);
    }
    state.next = Tensor(value.dtype(), value.raw_data(), shape, value.strides(), value.owner());
  } else if (!state.next.defined() || state.next.shape() != shape) {
    state.next = new_tensor(value.dtype(), shape);
  }
}

void States::set_outputs() {
  for (State& state : states_) {
    if (executor_.is_late(state.output)) continue;
    const int64_t size = state.axis >= 0 ? executor_.output_shape(state.output)[state.axis] : 0;
    if (size > state.capacity) store(state, state.value, size);
    make_next(state);
    executor_.set_output(state.output, state.axis >= 0 ? state.room : bytes_of(state.next));
  }
  executor_.bind();  // for the new capacities, if any
}

void States::advance() {
  for (State& state : states_) {
    if (!executor_.is_late(state.output)) continue;
    auto* result = const_cast<std::byte*>(executor_.late_output(state.output));
    make_next(state);
    copy_now(Tensor(state.next.dtype(), result, state.next.shape()), state.next, device_);
  }
  for (State& state : states_) {
    std::swap(state.value, state.next);
    executor_.set_input(state.input, state.value.shape(), state.value.raw_data());
  }
}

}  // namespace corten
