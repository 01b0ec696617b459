// Memory for one output of a context.
#pragma once

#include <atomic>

#include "device/memory.h"

namespace corten {

// New pages cost more to fault in than most steps take to fill them, so a large block that the
// caller has let go of is kept for the next call. A user's own allocator or policy sees every
// block.
class OutputRecycler {
 public:
  Memory acquire(const MemorySource& source, int64_t bytes) {
    return bytes >= kSmallest || spare_ ? acquire_large(source, bytes)
                                        : source.acquire(MemoryUse::kOutput, bytes);
  }

 private:
  static constexpr int64_t kSmallest = 64 << 10;
  struct Block {
    Memory memory;
    int64_t bytes;
  };
  struct Spare {
    ~Spare() { delete block.load(); }
    std::atomic<Block*> block = nullptr;
  };

  Memory acquire_large(const MemorySource& source, int64_t bytes);

  std::shared_ptr<Spare> spare_;
};

}  // namespace corten
