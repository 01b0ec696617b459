// Outputs that a context feeds back to inputs.
#pragma once

#include "api/loaded.h"
#include "corten/device.h"
#include "runtime/executor.h"

namespace corten {

// Where the program only appends to a state, that has spare room along the axis and stays where it
// is. Any other state alternates between two tensors. A failed call changes neither kind.
class States {
 public:
  States(const Model::Loaded& model, const DeviceOptions& device, runtime::Executor& executor)
      : model_(model), device_(device), executor_(executor) {}

  // As Context::bind_state and Context::state.
  void bind(size_t input, size_t output, const Tensor& initial);
  Tensor copy_of(size_t input) const;

  bool empty() const { return states_.empty(); }

  // Once the executor has bound the dimensions, and once it has run.
  void set_outputs();
  void advance();

 private:
  struct State {
    size_t input;
    size_t output;
    int64_t axis;  // along which it grows in place, or -1
    Tensor value{};
    Tensor next{};
    int64_t capacity = 0;
    std::span<std::byte> room{};  // of one that grows
  };

  Tensor default_value(const State& state) const;
  Tensor new_tensor(DType type, const Extents& shape) const;
  // Gives the state a copy of `value`, with room for `size` along its axis.
  void store(State& state, const Tensor& value, int64_t size);
  void make_next(State& state) const;

  const Model::Loaded& model_;
  const DeviceOptions& device_;
  runtime::Executor& executor_;
  std::vector<State> states_;
};

}  // namespace corten
