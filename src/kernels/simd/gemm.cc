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
    return;
  }
  // A tile of one vector has too few sums to overlap, so a last odd vector joins the two before it.
  constexpr bool kJoins = kTileCols == kPanelCols && kTileVectors == 2;
  const int64_t vectors = (args.cols + kLanes - 1) / kLanes;
  // A part of a vector takes its whole tile through memory, which short sums do not make up for.
  const bool joins = kJoins && vectors > 1 && vectors % 2 == 1 &&
                     (args.cols % kLanes == 0 || args.segments * args.depth >= 48);
  const int64_t even_cols = joins ? (vectors - 3) * kLanes : args.cols;
  if (even_cols > 0) run_tiles<WordTiles<Float32>>(args, 0, even_cols);
  if constexpr (kJoins) {
    if (even_cols < args.cols) run_tiles<WordTiles<Float32, 4, 3>>(args, even_cols, args.cols);
  }
}

// Continues each of `cols` sums by kSteps steps.
template <int kSteps>
void continue_sums(float* sums, int64_t cols, const float* a, const float* b, int64_t b_step) {
  Float factors[kSteps];
  unrolled<kSteps>([&](int step) CORTEN_INLINE_LAMBDA { factors[step] = splat(a[step]); });
  for (int64_t col = 0; col < cols; col += kLanes) {
    Float sum = hn::Load(kTag, sums + col);
    unrolled<kSteps>([&](int step) CORTEN_INLINE_LAMBDA {
      sum = hn::MulAdd(factors[step], hn::LoadU(kTag, b + step * b_step + col), sum);
    });
    hn::Store(sum, kTag, sums + col);
  }
}

void multiply_streaming(const GemmArgs& shared_args) {
  constexpr int kStreams = 8;
  static constexpr std::array kBySteps = {continue_sums<1>, continue_sums<2>, continue_sums<4>,
                                          continue_sums<kStreams>};
  constexpr int64_t kSums = 4096;  // half of L1
  const GemmArgs args = shared_args;
  HWY_ALIGN std::array<float, kSums> sums;
  const int64_t span = kSums / args.rows / kPanelCols * kPanelCols;
  for (int64_t first = 0; first < args.cols; first += span) {
    const int64_t cols = HWY_MIN(span, args.cols - first);
    hwy::ZeroBytes(sums.data(), args.rows * cols * sizeof(float));
    for (int64_t step = 0; step < args.depth;) {
      const int64_t steps = std::bit_floor<uint64_t>(HWY_MIN(args.depth - step, kStreams));
      for (int64_t row = 0; row < args.rows; ++row) {
        kBySteps[std::countr_zero<uint64_t>(steps)](
            &sums[row * cols], cols, args.a[row] + args.a_offset + step,
            args.b + step * args.b_step + first, args.b_step);
      }
      step += steps;
    }
    for (int64_t row = 0; row < args.rows; ++row) {
      for (int64_t col = 0; col < cols; col += kPanelCols) {
        const Patch<WholeVector> patch{row, first + col, 1, {}};
        Float panel[1][kPanelCols / kLanes];
        for_each_sum(panel, [&](Float& sum, int, int vector) CORTEN_INLINE_LAMBDA {
          sum = hn::Load(kTag, &sums[row * cols + col + vector * kLanes]);
        });
        if (args.resume) add_matrix(args.c, args.c_stride, panel, patch);
        finish_floats(args.finish, panel, patch, args.c, args.c_stride);
      }
    }
  }
}

}  // namespace
}  // namespace corten::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace corten::kernels {

const Variants<GemmFn> kGemm = CORTEN_VARIANTS(gemm_plain, multiply_floats);
const Variants<GemmFn> kStreamingGemm = CORTEN_VARIANTS(gemm_plain, multiply_streaming);

}  // namespace corten::kernels
#endif
