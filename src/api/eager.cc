#include "api/eager.h"

#include <pthread.h>

#include "api/device_state.h"
#include "api/runner.h"
#include "compiler/compile.h"

namespace corten::ops {
namespace {

struct Key {
  Formula formula;
  int64_t setting;
  uint64_t operands;  // their types and ranks

  bool operator==(const Key&) const = default;
};

std::shared_ptr<const Model::Loaded> compile(const Key& key, std::span<const Tensor> operands) {
  graph::Graph graph;
  Vals values;
  for (const Tensor& operand : operands) {
    graph::Shape shape;
    for (int axis = 0; axis < operand.rank(); ++axis) {
      shape.push_back(graph.dims.symbol("?", {0, graph::kMaxAxisSize, 64}));
    }
    values.emplace_back(graph.new_value(operand.dtype(), std::move(shape)));
  }
  graph.main.params = pointers_of(values);
  graph.declared.inputs.resize(values.size());
  graph.main.results = {key.formula(values, key.setting).get()};
  graph.declared.outputs.resize(1);
  const compiler::Image image = compiler::compile(graph);
  return std::make_shared<Model::Loaded>(image.memory, image.bytes());
}

struct Compiled final : Device::State::Operation {
  Compiled(const Key& own_key, std::span<const Tensor> operands, const DeviceOptions& device)
      : key(own_key), runner(compile(key, operands), device) {}

  Key key;
  Runner runner;
};

// Takes an operation from the device's table, and puts it back when it dies.
class Borrowed {
 public:
  Borrowed(const Key& key, std::span<const Tensor> operands, Device::State& device) {
    // Threads look in different places, so that each keeps its own.
    const uint64_t mixed = reinterpret_cast<uintptr_t>(key.formula) +
                           31 * (key.setting + 131 * key.operands) + pthread_self();
    const size_t first =
        (mixed * 0x9E3779B97F4A7C15 >> 32) % device.operations.size() / kWays * kWays;
    home_ = &device.operations[first + (mixed >> 4) % kWays];
    for (auto& place : std::span(device.operations).subspan(first, kWays)) {
      auto* found = static_cast<Compiled*>(
          place.load(std::memory_order_relaxed) != nullptr ? place.exchange(nullptr) : nullptr);
      if (found == nullptr || found->key == key) home_ = &place;
      if (found == nullptr) continue;
      if (found->key == key) {
        operation_ = found;
        return;
      }
      delete place.exchange(found);
    }
    operation_ = new Compiled(key, operands, device.options);
  }
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;
  ~Borrowed() { delete home_->exchange(operation_); }

  Runner* operator->() const { return &operation_->runner; }

 private:
  static constexpr size_t kWays = 4;

  std::atomic<Device::State::Operation*>* home_;
  Compiled* operation_;
};

}  // namespace

Tensor apply(Formula formula, int64_t setting, std::initializer_list<Tensor> operands,
             const Device& device) {
  Key key{formula, setting, 0};
  for (const Tensor& operand : operands) {
    if (!operand.defined()) fail(ErrorKind::kInvalidArgument, "an operand is undefined");
    key.operands =
        key.operands << 16 | static_cast<uint64_t>(operand.dtype()) << 8 | operand.rank();
  }
  Tensor result;
  if (!device.dispatcher().is_asynchronous()) {
    Borrowed(key, operands, device.state())->run(operands, {&result, 1});
    return result;
  }
  Borrowed(key, operands, device.state())->prepare(operands, {&result, 1});
  device.dispatcher().submit([key, device, result, kept = std::vector(operands)]() mutable {
    Borrowed(key, kept, device.state())->run(kept, {&result, 1});
  });
  return result;
}

}  // namespace corten::ops
