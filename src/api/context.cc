#include "api/runner.h"
#include "api/step_reporter.h"

namespace corten {

struct Context::State {
  State(const std::shared_ptr<const Model::Loaded>& model, Device own_device)
      : device(std::move(own_device)),
        inputs(model->inputs),
        outputs(model->outputs),
        runner(model, device.options()) {}

  Device device;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  Runner runner;
  std::optional<StepReporter> reporter;
};

Context::Context(const Model& model, const Device& device) {
  model.loaded_->expect_unchanged();
  state_ = std::make_unique<State>(model.loaded_, device);
}
Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

const std::vector<TensorInfo>& Context::inputs() const { return state_->inputs; }
const std::vector<TensorInfo>& Context::outputs() const { return state_->outputs; }
size_t Context::input_index(std::string_view name) const {
  return index_in(inputs(), name, "input");
}
size_t Context::output_index(std::string_view name) const {
  return index_in(outputs(), name, "output");
}

void Context::bind_state(std::string_view input, std::string_view output, const Tensor& initial) {
  state_->device.dispatcher().sync();  // `initial` may be the result of queued work
  const Model::Loaded& model = state_->runner.model();
  const size_t fed = index_in(model.inputs, input, "input");
  const size_t result = index_in(model.outputs, output, "output");
  state_->runner.bind_state(fed, result, initial);
  std::erase_if(state_->inputs,
                [&](const TensorInfo& port) { return port.name == model.inputs[fed].name; });
  const auto taken =
      std::ranges::find(state_->outputs, model.outputs[result].name, &TensorInfo::name);
  if (state_->outputs.size() > state_->runner.output_count()) state_->outputs.erase(taken);
}

Tensor Context::state(std::string_view input) const {
  return state_->runner.states().copy_of(index_in(state_->runner.model().inputs, input, "input"));
}

void Context::observe(std::function<void(const StepRun&)> observer) {
  runtime::Executor& executor = state_->runner.executor();
  executor.watch(observer ? &state_->reporter.emplace(state_->runner.model().program, executor,
                                                      std::move(observer))
                          : nullptr);
}

void Context::set_interrupt(std::function<bool()> should_stop) {
  state_->runner.executor().set_interrupt(std::move(should_stop));
}

std::vector<Tensor> Context::run(std::span<const Tensor> inputs) {
  std::vector<Tensor> outputs(state_->outputs.size());
  run(inputs, outputs);
  return outputs;
}

void Context::run(std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  Dispatcher& dispatcher = state_->device.dispatcher();
  if (!dispatcher.is_asynchronous()) {
    state_->runner.run(inputs, outputs);
    return;
  }
  // Its own error is carried apart, because another thread's sync() could take it from the queue.
  std::exception_ptr failure;
  dispatcher.submit([&] {
    try {
      state_->runner.run(inputs, outputs);
    } catch (...) {
      failure = std::current_exception();
    }
  });
  dispatcher.sync();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace corten
