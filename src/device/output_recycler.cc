#include "device/output_recycler.h"

#include "base/arithmetic.h"

namespace corten {

Memory OutputRecycler::acquire_large(const MemorySource& source, int64_t bytes) {
  if (bytes < kSmallest || source.policy != nullptr || source.allocator != default_allocator()) {
    spare_.reset();
    return source.acquire(MemoryUse::kOutput, bytes);
  }
  if (!spare_) spare_ = std::make_shared<Spare>();
  std::unique_ptr<Block> block(spare_->block.exchange(nullptr));
  if (!block || block->bytes < bytes || block->bytes / 2 > bytes) {
    // An output that has outgrown its block, such as a cache of keys, will grow again.
    const int64_t room = block && block->bytes < bytes ? checked_add(bytes, bytes / 8) : bytes;
    block.reset();
    block = std::make_unique<Block>(Block{source.acquire(MemoryUse::kOutput, room), room});
  }
  std::byte* const data = block->memory.get();
  return {data, [home = std::weak_ptr(spare_), kept = block.release()](std::byte*) {
            const std::shared_ptr<Spare> spare = home.lock();
            delete (spare ? spare->block.exchange(kept) : kept);
          }};
}

}  // namespace corten
