#include "host/dot_products.h"

#include <sys/auxv.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace corten::host {

DotProducts dot_products([[maybe_unused]] Capability capability) {
#if defined(__x86_64__)
  if (capability == Capability::kAvx512) {
    return {__builtin_cpu_supports("avx512vnni") != 0, __builtin_cpu_supports("avx512bf16") != 0,
            __builtin_cpu_is("amd") != 0};
  }
  // Asked once, because a hypervisor takes microseconds to answer.
  static const bool has_avx_vnni = [] {
    unsigned features = 0;
    unsigned unused = 0;
    __get_cpuid_count(7, 1, &features, &unused, &unused, &unused);
    return (features & bit_AVXVNNI) != 0;
  }();
  return {.int8 = capability == Capability::kAvx2 && has_avx_vnni};
#elif defined(__aarch64__)
  return {.int8 = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0};
#else
  return {};
#endif
}

}  // namespace corten::host
