// Joins tensors to the executor: checks them, and stages those that it cannot use as they are.
#pragma once

#include "api/loaded.h"
#include "api/states.h"
#include "corten/device.h"
#include "device/output_recycler.h"
#include "runtime/executor.h"

namespace corten {

// Its inputs and outputs are the model's, less those that are bound as state.
class Runner {
 public:
  // `device` outlives the runner.
  Runner(std::shared_ptr<const Model::Loaded> model, const DeviceOptions& device);

  const Model::Loaded& model() const { return *model_; }
  runtime::Executor& executor() { return executor_; }
  const States& states() const { return states_; }
  size_t output_count() const { return outputs_.size(); }
  void bind_state(size_t input, size_t output, const Tensor& initial);

  // Checks the inputs and makes the undefined outputs whose shape they decide. It reads no element.
  void prepare(std::span<const Tensor> inputs, std::span<Tensor> outputs);

  // As Context::run, at once and on this thread.
  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs);

 private:
  struct Port {
    size_t index;  // among the model's
    Tensor stage{};
    bool is_staged = false;
    bool is_new = false;
    OutputRecycler recycler{};
  };

  void settle_output(Port& port, Tensor& output) const;
  Tensor& stage(Port& port, const Tensor& like) const;

  std::shared_ptr<const Model::Loaded> model_;
  const DeviceOptions& device_;
  MemorySource memory_;
  runtime::Executor executor_;
  States states_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

}  // namespace corten
