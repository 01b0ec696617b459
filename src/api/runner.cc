#include "api/runner.h"

#include "api/device_state.h"

namespace corten {
namespace {

bool is_dense(const Tensor& tensor) {
  return tensor.is_contiguous() &&
         (reinterpret_cast<uintptr_t>(tensor.raw_data()) & (size_of(tensor.dtype()) - 1)) == 0;
}

}  // namespace

Runner::Runner(std::shared_ptr<const Model::Loaded> model, const DeviceOptions& device)
    : model_(std::move(model)),
      device_(device),
      memory_(memory_of(device)),
      executor_(model_->program, {&kernels::full_catalog(), isa_of(device), device.dispatcher.get(),
                                  memory_, dots_of(device), model_->options.memory_limit}),
      states_(*model_, device, executor_) {
  for (size_t index = 0; index < model_->inputs.size(); ++index) inputs_.push_back({index});
  for (size_t index = 0; index < model_->outputs.size(); ++index) outputs_.push_back({index});
}

void Runner::bind_state(size_t input, size_t output, const Tensor& initial) {
  states_.bind(input, output, initial);
  std::erase_if(inputs_, [&](const Port& port) { return port.index == input; });
  std::erase_if(outputs_, [&](const Port& port) { return port.index == output; });
}

void Runner::prepare(std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  if (inputs.size() != inputs_.size() || outputs.size() != outputs_.size()) {
    fail(ErrorKind::kInvalidArgument, "got ", inputs.size(), " inputs and ", outputs.size(),
         " outputs; expected ", inputs_.size(), " and ", outputs_.size());
  }
  for (size_t at = 0; at < inputs.size(); ++at) {
    const TensorInfo& info = model_->inputs[inputs_[at].index];
    if (!inputs[at].defined()) refuse_missing_input(info);
    if (inputs[at].dtype() != info.dtype) {
      fail(ErrorKind::kInvalidArgument, "input '", info.name, "' is ", inputs[at].dtype(),
           "; expected ", info.dtype);
    }
    executor_.set_input(inputs_[at].index, inputs[at].shape(), inputs[at].raw_data());
  }
  executor_.bind();
  for (size_t at = 0; at < outputs.size(); ++at) {
    outputs_[at].is_new = !outputs[at].defined();
    if (!executor_.is_late(outputs_[at].index)) settle_output(outputs_[at], outputs[at]);
  }
}

void Runner::settle_output(Port& port, Tensor& output) const {
  const size_t index = port.index;
  const TensorInfo& info = model_->outputs[index];
  const Extents shape = executor_.output_shape(index);
  if (!output.defined()) {
    Memory memory = port.recycler.acquire(memory_, executor_.output_bytes(index));
    std::byte* data = memory.get();
    output = Tensor(info.dtype, data, shape, std::move(memory));
  } else if (output.dtype() != info.dtype || output.shape() != shape) {
    fail(output.dtype() != info.dtype ? ErrorKind::kInvalidArgument : ErrorKind::kShape,
         "the tensor for output '", info.name, "' is ", output.dtype(), output.shape(),
         "; expected ", info.dtype, shape);
  }
}

Tensor& Runner::stage(Port& port, const Tensor& like) const {
  Tensor& stage = port.stage;
  if (!stage.defined() || stage.shape() != like.shape()) {
    const Memory memory = memory_.acquire(MemoryUse::kWorkspace, like.bytes());
    stage = Tensor(like.dtype(), memory.get(), like.shape(), memory);
  }
  return stage;
}

void Runner::run(std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  model_->expect_unchanged();
  executor_.trim();
  prepare(inputs, outputs);
  for (size_t at = 0; at < inputs.size(); ++at) {
    if (is_dense(inputs[at])) {
      if (inputs_[at].stage.defined()) inputs_[at].stage = {};
      continue;
    }
    const Tensor& dense = stage(inputs_[at], inputs[at]);
    copy_now(inputs[at], dense, device_);
    executor_.set_input(inputs_[at].index, dense.shape(), dense.raw_data());
  }
  for (size_t at = 0; at < outputs.size(); ++at) {
    Port& port = outputs_[at];
    if (executor_.is_late(port.index)) continue;
    const Tensor& output = outputs[at];
    // Later steps may read an output, and an input that it would overwrite.
    const auto clashes = [&](const Tensor& other) {
      return &other != &output && may_overlap(other, output);
    };
    port.is_staged = !port.is_new && (!is_dense(output) || std::ranges::any_of(inputs, clashes) ||
                                      std::ranges::any_of(outputs, clashes));
    executor_.set_output(port.index, bytes_of(port.is_staged ? stage(port, output) : output));
  }
  if (!states_.empty()) states_.set_outputs();

  executor_.run();

  model_->expect_unchanged();
  for (size_t at = 0; at < outputs.size(); ++at) {
    Port& port = outputs_[at];
    Tensor& output = outputs[at];
    if (executor_.is_late(port.index)) {
      auto* result = const_cast<std::byte*>(executor_.late_output(port.index));
      settle_output(port, output);
      copy_now(Tensor(output.dtype(), result, output.shape()), output, device_);
    } else if (port.is_staged) {
      copy_now(port.stage, output, device_);
    }
  }
  if (!states_.empty()) states_.advance();
}

}  // namespace corten
