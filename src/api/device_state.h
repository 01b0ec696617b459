// What a Device points to, and the copies that it makes.
#pragma once

#include <array>
#include <atomic>

#include "corten/device.h"
#include "device/memory.h"
#include "kernels/kernel.h"

namespace corten {

struct Device::State {
  // An eager operation, compiled for operands of certain types and ranks.
  struct Operation {
    virtual ~Operation() = default;
  };

  explicit State(DeviceOptions filled) : options(std::move(filled)) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    for (const auto& operation : operations) delete operation.load();
  }

  DeviceOptions options;

  // A thread takes an operation out while it uses it, so there is no lock to hold over a fork.
  std::array<std::atomic<Operation*>, 256> operations{};
};

kernels::Isa isa_of(const DeviceOptions& device);
host::DotProducts dots_of(const DeviceOptions& device);

inline MemorySource memory_of(const DeviceOptions& device) {
  return {device.allocator, device.memory_policy.get()};
}

// Of a contiguous tensor.
inline std::span<std::byte> bytes_of(const Tensor& tensor) {
  return {static_cast<std::byte*>(tensor.raw_data()), static_cast<size_t>(tensor.bytes())};
}

// Whether the address ranges that two tensors span meet.
bool may_overlap(const Tensor& a, const Tensor& b);

// Between tensors of one type and shape that do not overlap, without waiting for queued work.
void copy_now(const Tensor& from, const Tensor& to, const DeviceOptions& device);

}  // namespace corten
