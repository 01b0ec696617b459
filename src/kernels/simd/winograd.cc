// clang-format off
#include "kernels/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/winograd.cc"
#include <hwy/foreach_target.h>
// clang-format on

#include "kernels/winograd.h"
#include "kernels/simd/finish-inl.h"

HWY_BEFORE_NAMESPACE();
namespace corten::kernels::HWY_NAMESPACE {
namespace {

constexpr Floats kTag;
constexpr float kNear2 = kNearPoint * kNearPoint;
constexpr float kFar2 = kFarPoint * kFarPoint;

HWY_INLINE Float plus(Float a, float factor, Float b) { return hn::MulAdd(splat(factor), b, a); }

// Each transform is applied down a tile's columns and then along its rows.
template <int kTile>
HWY_INLINE void spread(const Float* d, Float* r) {
  if constexpr (kTile == 2) {
    r[0] = hn::Sub(d[0], d[2]);
    r[1] = hn::Add(d[1], d[2]);
    r[2] = hn::Sub(d[2], d[1]);
    r[3] = hn::Sub(d[3], d[1]);
  } else {
    const Float near_even = plus(d[4], -kFar2, d[2]);
    const Float near_odd = plus(d[3], -kFar2, d[1]);
    const Float far_even = plus(d[4], -kNear2, d[2]);
    const Float far_odd = plus(d[3], -kNear2, d[1]);
    r[0] = plus(plus(d[4], -(kNear2 + kFar2), d[2]), kNear2 * kFar2, d[0]);
    r[1] = plus(near_even, kNearPoint, near_odd);
    r[2] = plus(near_even, -kNearPoint, near_odd);
    r[3] = plus(far_even, kFarPoint, far_odd);
    r[4] = plus(far_even, -kFarPoint, far_odd);
    r[5] = plus(plus(d[5], -(kNear2 + kFar2), d[3]), kNear2 * kFar2, d[1]);
  }
}

template <int kTile>
HWY_INLINE void collect(const Float* m, Float* y) {
  const Float near_sum = hn::Add(m[1], m[2]);
  const Float near_difference = hn::Sub(m[1], m[2]);
  if constexpr (kTile == 2) {
    y[0] = hn::Add(m[0], near_sum);
    y[1] = hn::Add(m[3], near_difference);
  } else {
    const Float far_sum = hn::Add(m[3], m[4]);
    const Float far_difference = hn::Sub(m[3], m[4]);
    y[0] = hn::Add(hn::Add(m[0], near_sum), far_sum);
    y[1] = plus(hn::Mul(near_difference, splat(kNearPoint)), kFarPoint, far_difference);
    y[2] = plus(hn::Mul(near_sum, splat(kNear2)), kFar2, far_sum);
    y[3] =
        plus(plus(m[5], kNear2 * kNearPoint, near_difference), kFar2 * kFarPoint, far_difference);
  }
}

template <int kTile>
void transform_tile_input(const TileInput args) {
  constexpr int kSide = kTile + 2;
  for_vectors(0, args.channels, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
    Float columns[kSide][kSide];
    Float line[kSide];
    for (int x = 0; x < kSide; ++x) {
      for (int y = 0; y < kSide; ++y) {
        line[y] = access.load(
            kTag, args.pixels[(y * kSide + x) * args.pixel_step] + args.first_channel + at);
      }
      spread<kTile>(line, columns[x]);
    }
    for (int y = 0; y < kSide; ++y) {
      Float results[kSide];
      for (int x = 0; x < kSide; ++x) line[x] = columns[x][y];
      spread<kTile>(line, results);
      for (int x = 0; x < kSide; ++x) {
        access.store(results[x], kTag,
                     args.transformed + (y * kSide + x) * args.position_stride + at);
      }
    }
  });
}

template <int kTile>
bool transform_tile_output(const TileOutput args) {
  constexpr int kSide = kTile + 2;
  Float witness = splat(0);  // becomes NaN if a sum is not finite
  for_vectors(0, args.channels, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
    Float columns[kSide][kTile];
    Float line[kSide];
    const float* top = args.products + at;
    for (int x = 0; x < kSide; ++x, top += args.position_stride) {
      asm("" : "+r"(top));  // or GCC keeps an address for each position, on the stack
      for (int y = 0; y < kSide; ++y) {
        line[y] = hn::Load(kTag, top + y * kSide * args.position_stride);
      }
      collect<kTile>(line, columns[x]);
    }
    for (int y = 0; y < kTile && y < args.rows; ++y) {
      Float sums[kTile];
      for (int x = 0; x < kSide; ++x) line[x] = columns[x][y];
      collect<kTile>(line, sums);
      Float total = splat(0);
      Float pixels[kTile][1];
      unrolled<kTile>([&](int x) CORTEN_INLINE_LAMBDA {
        pixels[x][0] = sums[x];
        if (x < args.cols) total = hn::Add(total, sums[x]);
      });
      finish_floats(args.finish, pixels,
                    Patch<decltype(access)>{y * args.image_width, at, args.cols, access}, args.out,
                    args.pixel_stride);
      witness = plus(witness, 0, total);
    }
  });
  return hn::AllFalse(kTag, hn::IsNaN(witness));
}

#if HWY_TARGET == HWY_AVX3
// One chunk's share of a row of positions. `down(taps)` gives a column of the filter at that row's
// point, without the point's scale.
template <class Down>
HWY_INLINE void multiply_position_row(const FewTiles& args, int64_t first, int row,
                                      uintptr_t& upcoming, const Down& down) {
  constexpr int kSide = 6;
  const float* inputs = args.inputs + first / FewTiles::kChunk * FewTiles::kChunkFloats +
                        row * kSide * FewTiles::kTiles * FewTiles::kChunk;
  const float* weights = args.weights + first * kPanelCols;
  const int64_t tap_stride = args.channels * kPanelCols;
  Float sums[kSide][FewTiles::kTiles];
  for_each_sum(sums, [](Float& sum, int, int) CORTEN_INLINE_LAMBDA { sum = splat(0); });
  for (const float* const end = inputs + HWY_MIN(FewTiles::kChunk, args.channels - first);
       inputs < end; ++inputs, weights += kPanelCols) {
    // Nine lines in six steps.
    __builtin_prefetch(reinterpret_cast<const void*>(upcoming), 0, 2);
    __builtin_prefetch(reinterpret_cast<const void*>(upcoming + 48), 0, 2);
    upcoming += 96;
    const auto add = [&](int position, Float weight) CORTEN_INLINE_LAMBDA {
      unrolled<FewTiles::kTiles>([&](int tile) CORTEN_INLINE_LAMBDA {
        Float& sum = sums[position][tile];
        sum = plus(sum, inputs[(position * FewTiles::kTiles + tile) * FewTiles::kChunk], weight);
        asm volatile("" : "+v"(sum.raw));  // in any other order, the registers run out
      });
    };
    const Float left = down(weights, 3 * tap_stride);
    const Float right = down(weights + 2 * tap_stride, 3 * tap_stride);
    const Float middle = down(weights + tap_stride, 3 * tap_stride);
    add(0, left);
    add(5, right);
    for_constants<2>([&](auto pair) CORTEN_INLINE_LAMBDA {
      constexpr float kPoint = kPoints[1 + 2 * decltype(pair)::value];
      const Float even = plus(left, kPoint * kPoint, right);
      const Float odd = hn::Mul(middle, splat(kPoint));
      add(1 + 2 * pair, hn::Add(even, odd));
      add(2 + 2 * pair, hn::Sub(even, odd));
    });
  }
  for_each_sum(sums, [&](Float sum, int position, int tile) CORTEN_INLINE_LAMBDA {
    float* total =
        args.products + (row * kSide + position) * args.position_stride + tile * args.tile_stride;
    const auto scale = static_cast<float>(kPointScales[row] * kPointScales[position]);
    hn::Store(plus(first > 0 ? hn::Load(kTag, total) : splat(0), scale, sum), kTag, total);
  });
}

void multiply_few_tiles(const FewTiles& shared_args) {
  const FewTiles args = shared_args;
  auto upcoming = reinterpret_cast<uintptr_t>(args.weights + 9 * args.channels * kPanelCols);
  for (int64_t first = 0; first < args.channels; first += FewTiles::kChunk) {
    for (int row = 0; row < 6; ++row) {
      if (row == 0 || row == 5) {  // at 0 and infinity, a polynomial is one of its terms
        multiply_position_row(args, first, row, upcoming,
                              [&](const float* taps, int64_t stride) CORTEN_INLINE_LAMBDA {
                                return hn::LoadU(kTag, taps + (row == 0 ? 0 : 2 * stride));
                              });
        continue;
      }
      multiply_position_row(
          args, first, row, upcoming,
          [point = kPoints[row]](const float* taps, int64_t stride) CORTEN_INLINE_LAMBDA {
            return plus(
                hn::LoadU(kTag, taps), point,
                plus(hn::LoadU(kTag, taps + stride), point, hn::LoadU(kTag, taps + 2 * stride)));
          });
    }
  }
}
#endif

void transform_input(const TileInput& args) {
  args.tile == 4 ? transform_tile_input<4>(args) : transform_tile_input<2>(args);
}
bool transform_output(const TileOutput& args) {
  return args.tile == 4 ? transform_tile_output<4>(args) : transform_tile_output<2>(args);
}

}  // namespace
}  // namespace corten::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace corten::kernels {

const Variants<TileInputFn> kTransformInput = CORTEN_VARIANTS(nullptr, transform_input);
const Variants<TileOutputFn> kTransformOutput = CORTEN_VARIANTS(nullptr, transform_output);
#if HWY_ARCH_X86
const Variants<FewTilesFn> kMultiplyFewTiles = {
    {nullptr, nullptr, nullptr, N_AVX3::multiply_few_tiles}};
#else
const Variants<FewTilesFn> kMultiplyFewTiles = {};
#endif

}  // namespace corten::kernels
#endif
