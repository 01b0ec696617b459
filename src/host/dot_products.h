// The instructions that multiply several narrow numbers and add them up in each lane.
#pragma once

#include "corten/capability.h"

namespace corten::host {

struct DotProducts {
  bool int8 = false;
  bool bfloat16 = false;
};

// Those that this CPU has for the vectors of a usable capability.
DotProducts dot_products(Capability capability);

}  // namespace corten::host
