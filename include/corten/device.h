// A device joins a dispatcher, an allocator and a kernel level.
#pragma once

#include <memory>
#include <optional>

#include "corten/allocator.h"
#include "corten/capability.h"
#include "corten/dispatcher.h"
#include "corten/tensor.h"

#pragma GCC visibility push(default)
namespace corten {

enum class KernelLevel {
  kNative,     // the best instruction set here
  kPortable,   // Capability::kDefault
  kReference,  // plain loops
};

struct DeviceOptions {
  int threads = 0;                           // on the process's pool; 0 is automatic
  std::shared_ptr<Dispatcher> dispatcher{};  // instead of the pool
  std::shared_ptr<Allocator> allocator{};
  std::shared_ptr<MemoryPolicy> memory_policy{};
  KernelLevel level = KernelLevel::kNative;
  std::optional<Capability> capability{};  // the highest instruction set to use
  size_t pitch_alignment = 0;  // Device::empty pads rows to this many bytes: 0 or a power of two
  bool dot_products = true;    // false leaves out int8 and bfloat16 instructions, and paired sums
};

// Immutable. Copies refer to the same device, and any thread may use it.
class Device {
 public:
  // The process's default device.
  Device();
  explicit Device(DeviceOptions options);

  // The options in effect, with every default filled in.
  const DeviceOptions& options() const;
  Dispatcher& dispatcher() const { return *options().dispatcher; }
  Capability capability() const { return options().capability.value_or(Capability::kDefault); }

  // The name that the device's kernels give their own build: "plain", or a Highway target such as
  // "SSE2", "AVX2" or "AVX3".
  std::string_view kernel_target() const;

  // An uninitialised tensor from the allocator, its rows padded to the pitch alignment.
  Tensor empty(DType type, const Extents& shape) const;

  // Copies between tensors of one type and shape, in device memory or the caller's, with any
  // strides. Like fill() it is ordered with queued work, so borrowed memory must last until
  // sync().
  void copy(const Tensor& from, const Tensor& to) const;

  // Sets every element to `value`, which must have the tensor's type.
  template <class T>
  void fill(const Tensor& tensor, T value) const {
    fill_from(tensor, Tensor::of<T>({value}));
  }

  void sync() const { dispatcher().sync(); }

  struct [[gnu::visibility("hidden")]] State;
  State& state() const { return *state_; }

 private:
  void fill_from(const Tensor& tensor, const Tensor& value) const;

  std::shared_ptr<State> state_;
};

}  // namespace corten
#pragma GCC visibility pop
