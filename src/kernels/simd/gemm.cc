// clang-format off
#include "kernels/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/gemm.cc"
#include <hwy/foreach_target.h>
// clang-format on

#include "kernels/gemm.h"
#include "kernels/simd/tiles-inl.h"
#include "kernels/simd/transpose-inl.h"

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

// So few columns would leave most lanes idle, so the lanes are rows. Needs one segment of at
// least four steps, and kThinRows rows: the last of each overlap those before them.
constexpr int64_t kThinRows = 2 * kLanes;
template <int kCols>
void multiply_thin(const GemmArgs& shared_args) {
  const GemmArgs args = shared_args;
  for (int64_t done = 0; done < args.rows; done += kThinRows) {
    const int64_t first = HWY_MIN(done, args.rows - kThinRows);
    Float sums[kCols][2];
    for_each_sum(sums, [](Float& sum, int, int) CORTEN_INLINE_LAMBDA { sum = splat(0); });
    const auto take_steps = [&](int64_t start, int64_t taken) CORTEN_INLINE_LAMBDA {
      unrolled<2>([&](int half) CORTEN_INLINE_LAMBDA {
        Float steps[4];
        transpose_runs(steps, [&](int lane) CORTEN_INLINE_LAMBDA {
          return hn::LoadU(hn::Full128<float>(),
                           args.a[first + half * kLanes + lane] + args.a_offset + start);
        });
        unrolled<4>([&](int step) CORTEN_INLINE_LAMBDA {
          if (step < taken) return;
          unrolled<kCols>([&](int col) CORTEN_INLINE_LAMBDA {
            const Float weight = splat(args.b[(start + step) * args.b_step + col]);
            sums[col][half] = hn::MulAdd(steps[step], weight, sums[col][half]);
          });
        });
      });
    };
    // The hardware does not follow so many short streams.
    const float* ahead = args.a[HWY_MIN(first + kThinRows, args.rows - 1)] + args.a_offset;
    int64_t step = 0;
    for (; step + 4 <= args.depth; step += 4) {
      unrolled<4 * kThinRows / kPanelCols>([&](int line) CORTEN_INLINE_LAMBDA {
        __builtin_prefetch(ahead + step * kThinRows + line * kPanelCols);
      });
      take_steps(step, 0);
    }
    if (step < args.depth) take_steps(args.depth - 4, step + 4 - args.depth);
    HWY_ALIGN std::array<float, kCols * kThinRows> stored;
    for_each_sum(sums, [&](Float sum, int col, int half) CORTEN_INLINE_LAMBDA {
      hn::Store(sum, kTag, &stored[col * kThinRows + half * kLanes]);
    });
    for (int64_t col = 0; col < kCols; ++col) {
      for (int64_t row = done; row < first + kThinRows; ++row) {
        float& result = args.c[row * args.c_stride + col];
        const float sum = stored[col * kThinRows + row - first];
        result = args.finish(args.resume ? sum + result : sum, row, col);
      }
    }
  }
}

void multiply_floats(const GemmArgs& args) {
  if ((args.cols == 1 || args.cols == 2) && args.segments == 1 && args.rows >= kThinRows &&
      args.depth >= 8 * args.cols) {
    args.cols == 1 ? multiply_thin<1>(args) : multiply_thin<2>(args);
    return;
  }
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

void multiply_shallow(const GemmArgs& shared_args) {
  constexpr int kRows = 6;
  const GemmArgs args = shared_args;
  Float factors[kMaxShallowDepth * kRows];
  for (int64_t first = 0; first < args.rows; first += kRows) {
    const int64_t rows = HWY_MIN(kRows, args.rows - first);
    for (int64_t row = 0; row < kRows; ++row) {
      const float* a = args.a[first + HWY_MIN(row, rows - 1)];
      for (int64_t step = 0; step < args.depth; ++step) {
        factors[step * kRows + row] = splat(a[step]);
      }
    }
    const auto take = [&]<int kVectors>(const auto& patch) CORTEN_INLINE_LAMBDA {
      Float sums[kRows][kVectors];
      for_each_sum(sums, [](Float& sum, int, int) CORTEN_INLINE_LAMBDA { sum = splat(0); });
      for (int64_t step = 0; step < args.depth; ++step) {
        for_each_sum(sums, [&](Float& sum, int row, int vector) CORTEN_INLINE_LAMBDA {
          const float* b = args.b + panel_offset(patch.col + vector * kLanes, args.panel_stride);
          sum =
              hn::MulAdd(factors[step * kRows + row], hn::LoadU(kTag, b + step * args.b_step), sum);
        });
      }
      finish_floats(args.finish, sums, patch, args.c, args.c_stride);
    };
    int64_t col = 0;
    for (; col + 2 * kLanes <= args.cols; col += 2 * kLanes) {
      take.template operator()<2>(Patch<WholeVector>{first, col, rows, {}});
    }
    for (; col < args.cols; col += kLanes) {
      take.template operator()<1>(Patch<PartVector>{
          first, col, rows, {static_cast<size_t>(HWY_MIN(kLanes, args.cols - col))}});
    }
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
const Variants<GemmFn> kShallowGemm = CORTEN_VARIANTS(gemm_plain, multiply_shallow);

}  // namespace corten::kernels
#endif
