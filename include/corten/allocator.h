// Where memory comes from.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#pragma GCC visibility push(default)
namespace corten {

inline constexpr size_t kAlignment = 64;

// Both calls may come from any thread.
class Allocator {
 public:
  virtual ~Allocator() = default;
  // Returns `bytes` (never 0) aligned to kAlignment, or null if there is no room.
  virtual void* allocate(size_t bytes) = 0;
  virtual void deallocate(void* block, size_t bytes) noexcept = 0;
};

// The C heap, and huge pages for large blocks.
const std::shared_ptr<Allocator>& default_allocator();

// An owning handle. It keeps its allocator alive, so it may outlive a device.
using Memory = std::shared_ptr<std::byte>;

// Room for `count` elements; null if that is no bytes. Throws if the size overflows, or if the
// allocator fails or returns a misaligned block.
Memory allocate(const std::shared_ptr<Allocator>& allocator, size_t count, size_t element_size = 1);

enum class MemoryUse {
  kOutput,     // a tensor that is handed to the caller
  kWorkspace,  // a context's arena, scratch, and buffers whose size depends on data
};

// Decides where outputs and workspaces go. This base class asks the device's allocator.
class MemoryPolicy {
 public:
  virtual ~MemoryPolicy() = default;
  // Returns `bytes` (never 0) aligned to kAlignment. It refuses by throwing or returning null.
  virtual Memory acquire(MemoryUse use, size_t bytes, const std::shared_ptr<Allocator>& allocator);
};

// For tests: finds leaks, writes just outside a block, and wrong frees. New blocks are filled
// with 0xFF, so a float that is read before it is written is a NaN.
class DebugAllocator : public Allocator {
 public:
  explicit DebugAllocator(std::shared_ptr<Allocator> inner = default_allocator());

  void* allocate(size_t bytes) override;
  void deallocate(void* block, size_t bytes) noexcept override;

  int64_t allocations() const;
  size_t live_bytes() const;

  // Throws if any block, live or freed, was overrun, or if a free did not match a block.
  void check_bounds() const;
  // Throws if any block is still allocated.
  void check_leaks() const;

 private:
  std::shared_ptr<Allocator> inner_;
  mutable std::mutex mutex_;
  std::map<void*, size_t> live_;
  int64_t allocations_ = 0;
  int64_t overruns_ = 0;
  int64_t wrong_frees_ = 0;
};

}  // namespace corten
#pragma GCC visibility pop
