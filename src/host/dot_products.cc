#include "host/dot_products.h"

#include <sys/auxv.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace corten::host {

DotProducts dot_products([[maybe_unused]] Capability capability) {
#if defined(__x86_64__)
  // Before Zen 3, a multiply-add borrows a port from one of the adders.
  const bool spare_adders = __builtin_cpu_is("amd") != 0 && __builtin_cpu_is("amdfam15h") == 0 &&
                            __builtin_cpu_is("amdfam17h") == 0;
  if (capability == Capability::kAvx512) {
    return {__builtin_cpu_supports("avx512vnni") != 0, __builtin_cpu_supports("avx512bf16") != 0,
            spare_adders};
  }
  // Asked once, because a hypervisor takes microseconds to answer.
  static const bool has_avx_vnni = [] {
    unsigned features = 0;
    unsigned unused = 0;
    __get_cpuid_count(7, 1, &features, &unused, &unused, &unused);
    return (features & bit_AVXVNNI) != 0;
  }();
  if (capability != Capability::kAvx2) return {};
  return {.int8 = has_avx_vnni, .spare_adders = spare_adders};
#elif defined(__aarch64__)
  return {.int8 = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0};
#else
  return {};
#endif
}

}  // namespace corten::host
