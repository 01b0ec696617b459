// Instruction sets, chosen at run time.
#pragma once

#include <string_view>
#include <vector>

#pragma GCC visibility push(default)
namespace corten {

enum class Capability {
  kDefault,  // what every CPU of the architecture has: SSE2, NEON, VSX; plain loops on s390x
  kAvx2,     // x86-64 with AVX2, FMA, BMI2 and F16C
  kAvx512,   // x86-64 with AVX-512 F, CD, VL, DQ and BW
  kZ14,      // s390x with vector enhancements 1
};

// "default", "avx2", "avx512" or "z14".
std::string_view name_of(Capability capability);

// Takes any letter case. Throws, listing the valid names, for one that this architecture lacks.
Capability parse_capability(std::string_view name);

// The levels that this CPU can execute, lowest first.
std::vector<Capability> usable_capabilities();

// The best usable level that is no higher than CORTEN_CPU_CAPABILITY, which is read once.
Capability best_capability();

// The same, and no higher than `cap` either.
Capability best_capability(Capability cap);

}  // namespace corten
#pragma GCC visibility pop
