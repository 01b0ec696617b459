// Emptying the CPU's caches, so that a benchmark sees what a rarely called model does.
#pragma once

#include <cstdint>
#include <string>

#pragma GCC visibility push(default)
namespace corten {

struct CacheWipePlan {
  int64_t bytes = 0;        // that each core reads
  bool is_assumed = false;  // the machine does not tell the size of its last cache
  std::string reason;
};

// For this machine, or for the copy of /sys and /proc under `sysroot`.
CacheWipePlan plan_cache_wipe(const std::string& sysroot = "/");

// Evicts the data in every cache of every core that this process may use, and so in those of any
// device's threads. Any thread may call it. It keeps a buffer of the plan's size for the next call.
void wipe_cache();

// Frees that buffer.
void release_cache_wipe();

}  // namespace corten
#pragma GCC visibility pop
