// clang-format off
#include "kernels/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/narrow.cc"
#include <hwy/foreach_target.h>
// clang-format on

#include "kernels/narrow.h"
#include "kernels/byte_pairs.h"
#include "kernels/simd/dots-inl.h"
#include "kernels/simd/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace corten::kernels::HWY_NAMESPACE {
namespace {

// Widened operands take twice the registers, so their tiles are lower.
template <class Bytes>
struct Int8 {
  using Sums = Ints;
  static constexpr bool kIsNarrow = true;
  static constexpr int kRows = Bytes::kIsOneInstruction ? kTileRows : 4;
  static HWY_INLINE Int multiply_add(Float a, Float b, Int sum) { return Bytes::add(a, b, sum); }
  static constexpr int kTaken = Bytes::kTaken;
};

void widen_bytes(const GemmArgs& args) { gemm<Int8<WidenedBytes>>(args); }
void multiply_bytes(const GemmArgs& args) {
#if HWY_TARGET == HWY_AVX2
  if (suits_byte_pairs(args)) return multiply_byte_pairs(args);
#endif
  widen_bytes(args);
}
// What is taken from A can be given back only through the column sums.
void dot_bytes(const GemmArgs& args) {
  DottedBytes::kTaken != 0 && args.integers->zeros == nullptr ? widen_bytes(args)
                                                              : gemm<Int8<DottedBytes>>(args);
}
void dot_pairs(const GemmArgs& args) { gemm<DottedPairs>(args); }
void widen_pairs(const GemmArgs& args) { gemm<WidenedPairs>(args); }

}  // namespace
}  // namespace corten::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace corten::kernels {

const Variants<GemmFn> kInt8DotGemm = CORTEN_VARIANTS(int8_gemm_plain, dot_bytes);
const Variants<GemmFn> kInt8Gemm = CORTEN_VARIANTS(int8_gemm_plain, multiply_bytes);
const Variants<GemmFn> kBFloat16DotGemm = CORTEN_VARIANTS(bfloat16_gemm_plain, dot_pairs);
const Variants<GemmFn> kBFloat16Gemm = CORTEN_VARIANTS(bfloat16_gemm_plain, widen_pairs);

}  // namespace corten::kernels
#endif
