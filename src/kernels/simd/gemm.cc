// clang-format off
#include "kernels/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/gemm.cc"
#include <hwy/foreach_target.h>
// clang-format on

#include "kernels/gemm.h"
#include "kernels/simd/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace corten::kernels::HWY_NAMESPACE {
namespace {

struct Float32 {
  using Sums = Floats;
  static constexpr int kRows = kTileRows;
  static constexpr int kTaken = 0;
  static constexpr bool kIsNarrow = false;
  static HWY_INLINE Float multiply_add(Float a, Float b, Float sum) {
    return hn::MulAdd(a, b, sum);
  }
};

void multiply_floats(const GemmArgs& args) {
  if (kTileVectors < kLowTileVectors && args.rows <= 2) {
    run_tiles<WordTiles<Float32, 2, kLowTileVectors>>(args);
  } else {
    gemm<Float32>(args);
  }
}

}  // namespace
}  // namespace corten::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace corten::kernels {

const Variants<GemmFn> kGemm = CORTEN_VARIANTS(gemm_plain, multiply_floats);

}  // namespace corten::kernels
#endif
