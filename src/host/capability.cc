#include "corten/capability.h"

#include <strings.h>
#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/fail.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace corten {
namespace {

#if defined(__x86_64__)
constexpr std::array kLevels = {Capability::kDefault, Capability::kAvx2, Capability::kAvx512};

// Each level needs every feature that Highway enables for it. The built-in also checks that the
// kernel saves the wide registers.
size_t count_usable_levels() {
  __builtin_cpu_init();
  unsigned unused = 0;
  unsigned features = 0;
  __get_cpuid(1, &unused, &unused, &features, &unused);
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi") || !__builtin_cpu_supports("bmi2") ||
      (features & bit_F16C) == 0) {
    return 1;
  }
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw");
  return avx512 ? 3 : 2;
}
#elif defined(__s390x__)
constexpr std::array kLevels = {Capability::kDefault, Capability::kZ14};
size_t count_usable_levels() { return (getauxval(AT_HWCAP) & HWCAP_S390_VXE) != 0 ? 2 : 1; }
#else
constexpr std::array kLevels = {Capability::kDefault};
size_t count_usable_levels() { return 1; }
#endif

[[noreturn]] void refuse_name(std::string_view name) {
  std::vector<std::string_view> names(kLevels.size());
  std::ranges::transform(kLevels, names.begin(), [](Capability level) { return name_of(level); });
  fail(ErrorKind::kInvalidArgument, "unknown CPU capability '", name,
       "'; the valid names on this architecture are ", join(names));
}

Capability detect_best() {
  const Capability best = kLevels[count_usable_levels() - 1];
  const char* cap = std::getenv("CORTEN_CPU_CAPABILITY");
  if (cap == nullptr || *cap == '\0') return best;
  const ErrorScope scope([] { return "CORTEN_CPU_CAPABILITY"; });
  return std::min(best, parse_capability(cap));
}

}  // namespace

std::string_view name_of(Capability capability) {
  switch (capability) {
    case Capability::kDefault: return "default";
    case Capability::kAvx2: return "avx2";
    case Capability::kAvx512: return "avx512";
    case Capability::kZ14: return "z14";
  }
  return "unknown";
}

Capability parse_capability(std::string_view name) {
  for (const Capability level : kLevels) {
    if (strcasecmp(cat(name).c_str(), cat(name_of(level)).c_str()) == 0) return level;
  }
  refuse_name(name);
}

std::vector<Capability> usable_capabilities() {
  return {kLevels.begin(), kLevels.begin() + count_usable_levels()};
}

Capability best_capability() {
  static const Capability best = detect_best();
  return best;
}

Capability best_capability(Capability cap) {
  if (!std::ranges::contains(kLevels, cap)) refuse_name(name_of(cap));
  return std::min(best_capability(), cap);
}

}  // namespace corten
