// The cache that kernels size their blocks for.
#pragma once

#include <unistd.h>

#include <cstdint>

namespace corten::host {

// Of one core. The C library has it at hand, where a Topology would read files. Where it does not
// know, as on Arm, this is the size that those server cores have.
inline int64_t l2_bytes() {
  static const int64_t reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return reported > 0 ? reported : 1 << 20;
}

}  // namespace corten::host
