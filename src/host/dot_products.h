// What a CPU has for dot products beyond plain multiply-adds.
#pragma once

#include "corten/capability.h"

namespace corten::host {

struct DotProducts {
  // Instructions that multiply several narrow numbers and add them up in each lane.
  bool int8 = false;
  bool bfloat16 = false;
  // Float additions run in units of their own, beside the multiply-adds.
  bool spare_adders = false;
};

// Those that this CPU has for the vectors of a usable capability.
DotProducts dot_products(Capability capability);

}  // namespace corten::host
