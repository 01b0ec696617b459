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
    float near = 1;
    float far = 1;
    unrolled<kTile - 1>([&](int before) CORTEN_INLINE_LAMBDA {
      near *= kNearPoint;
      far *= kFarPoint;
      const Float own = before % 2 == 0 ? near_difference : near_sum;
      y[before + 1] = plus(before + 2 == kTile ? plus(m[5], near, own) : hn::Mul(own, splat(near)),
                           far, before % 2 == 0 ? far_difference : far_sum);
    });
  }
}

template <int kTile>
void transform_tile_input(const TileInput args) {
  constexpr int kSide = kTile + 2;
  for_vectors(0, args.channels, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
    Float columns[kSide][kSide];
    const float* const* top = args.pixels;
    for (int x = 0; x < kSide; ++x, top += args.pixel_step) {
      Float line[kSide];
      unrolled<kSide>([&](int y) CORTEN_INLINE_LAMBDA {
        line[y] = access.load(kTag, top[y * kSide * args.pixel_step] + args.first_channel + at);
      });
      spread<kTile>(line, columns[x]);
      // A tile is more streams than the hardware follows.
      if (kLanes >= kPanelCols || at % kPanelCols != 0) continue;
      unrolled<kSide>([&](int y) CORTEN_INLINE_LAMBDA {
        __builtin_prefetch(top[y * kSide * args.pixel_step] + args.first_channel + at + kPanelCols);
      });
    }
    float* left = args.transformed + at;
    for (int y = 0; y < kSide; ++y, left += kSide * args.position_stride) {
      Float line[kSide];
      Float results[kSide];
      unrolled<kSide>([&](int x) CORTEN_INLINE_LAMBDA { line[x] = columns[x][y]; });
      spread<kTile>(line, results);
      unrolled<kSide>([&](int x) CORTEN_INLINE_LAMBDA {
        access.store(results[x], kTag, left + x * args.position_stride);
      });
    }
  });
}

// The witness becomes NaN if a sum is not finite.
template <int kTile, class Access>
HWY_INLINE void finish_line(const Finish& finish, const Float (&sums)[kTile],
                            const Patch<Access>& patch, float* out, int64_t stride,
                            Float& witness) {
  Float total = splat(0);
  Float pixels[kTile][1];
  unrolled<kTile>([&](int x) CORTEN_INLINE_LAMBDA {
    pixels[x][0] = sums[x];
    if (x < patch.rows) total = hn::Add(total, sums[x]);
  });
  finish_floats(finish, pixels, patch, out, stride);
  witness = plus(witness, 0, total);
}

template <int kTile>
bool transform_tile_output(const TileOutput args) {
  constexpr int kSide = kTile + 2;
  Float witness = splat(0);
  for_vectors(0, args.channels, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
    Float columns[kSide][kTile];
    Float line[kSide];
    const float* top = args.products + at;
    for (int x = 0; x < kSide; ++x, top += args.position_stride) {
      asm("" : "+r"(top));  // or GCC keeps an address for each position, on the stack
      unrolled<kSide>([&](int y) CORTEN_INLINE_LAMBDA {
        line[y] = hn::Load(kTag, top + y * kSide * args.position_stride);
      });
      collect<kTile>(line, columns[x]);
    }
    for (int y = 0; y < kTile && y < args.rows; ++y) {
      Float sums[kTile];
      unrolled<kSide>([&](int x) CORTEN_INLINE_LAMBDA { line[x] = columns[x][y]; });
      collect<kTile>(line, sums);
      finish_line(args.finish, sums,
                  Patch<decltype(access)>{y * args.image_width, at, args.cols, access}, args.out,
                  args.pixel_stride, witness);
    }
  });
  return hn::AllFalse(kTag, hn::IsNaN(witness));
}

void transform_axis_inputs(const AxisInputs& shared_args) {
  const AxisInputs args = shared_args;
  for (int64_t tile = 0; tile < args.tiles; ++tile) {
    std::array<const float*, AxisCut::kPositions> pixels;
    unrolled<AxisCut::kPositions>([&](int position) CORTEN_INLINE_LAMBDA {
      pixels[position] = args.pixels[position * args.pixel_step + tile];
    });
    float* transformed = args.transformed + tile * args.tile_stride;
    for_vectors(0, args.channels, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
      Float line[AxisCut::kPositions];
      Float results[AxisCut::kPositions];
      unrolled<AxisCut::kPositions>([&](int position) CORTEN_INLINE_LAMBDA {
        line[position] = access.load(kTag, pixels[position] + at);
      });
      spread<4>(line, results);
      unrolled<AxisCut::kPositions>([&](int position) CORTEN_INLINE_LAMBDA {
        access.store(results[position], kTag, transformed + position * args.position_stride + at);
      });
    });
  }
}

template <int kTile>
uint32_t transform_outputs_along(const AxisOutputs args) {
  uint32_t not_finite = 0;
  for (size_t index = 0; index < args.tiles.size(); ++index) {
    const AxisTile tile = args.tiles[index];
    Finish finish = args.finish;
    if (finish.addend != nullptr) finish.addend += tile.pixel * finish.addend_stride;
    finish.addend_stride *= args.pixel_step;
    Float witness = splat(0);
    for_vectors(0, args.channels, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
      Float line[AxisCut::kPositions];
      unrolled<AxisCut::kPositions>([&](int position) CORTEN_INLINE_LAMBDA {
        line[position] = hn::Load(
            kTag, args.products + position * args.position_stride + index * args.tile_stride + at);
      });
      Float sums[kTile];
      collect<kTile>(line, sums);
      finish_line(finish, sums, Patch<decltype(access)>{0, at, tile.pixels, access},
                  args.out + tile.pixel * args.pixel_stride, args.pixel_step * args.pixel_stride,
                  witness);
    });
    if (!hn::AllFalse(kTag, hn::IsNaN(witness))) not_finite |= 1U << index;
  }
  return not_finite;
}

uint32_t transform_axis_outputs(const AxisOutputs& args) {
  return args.size == 3   ? transform_outputs_along<3>(args)
         : args.size == 4 ? transform_outputs_along<4>(args)
                          : transform_outputs_along<5>(args);
}

#if HWY_TARGET == HWY_AVX3
// One chunk's share of a row of positions. `down(taps)` gives a column of the filter at that row's
// point, without the point's scale.
template <bool kIsTrimmed, int kTiles, class Down>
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
        if (tile >= kTiles || (kIsTrimmed && position + 1 == kSide && tile % 2 == 1)) return;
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

template <bool kIsTrimmed>
void multiply_tiles(const FewTiles args) {
  constexpr int kAll = FewTiles::kTiles;
  auto upcoming = reinterpret_cast<uintptr_t>(args.weights + 9 * args.channels * kPanelCols);
  // At 0 and infinity, a polynomial is one of its terms.
  const auto term = [](int64_t index) {
    return [index](const float* taps, int64_t stride)
               CORTEN_INLINE_LAMBDA { return hn::LoadU(kTag, taps + index * stride); };
  };
  for (int64_t first = 0; first < args.channels; first += FewTiles::kChunk) {
    multiply_position_row<kIsTrimmed, kAll>(args, first, 0, upcoming, term(0));
    for (int row = 1; row < 5; ++row) {
      multiply_position_row<kIsTrimmed, kAll>(
          args, first, row, upcoming,
          [point = kPoints[row]](const float* taps, int64_t stride) CORTEN_INLINE_LAMBDA {
            return plus(
                hn::LoadU(kTag, taps), point,
                plus(hn::LoadU(kTag, taps + stride), point, hn::LoadU(kTag, taps + 2 * stride)));
          });
    }
    multiply_position_row<kIsTrimmed, kIsTrimmed ? 2 : kAll>(args, first, 5, upcoming, term(2));
  }
}

void multiply_few_tiles(const FewTiles& args) {
  args.is_trimmed ? multiply_tiles<true>(args) : multiply_tiles<false>(args);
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
const Variants<AxisInputFn> kTransformAxisInputs = CORTEN_VARIANTS(nullptr, transform_axis_inputs);
const Variants<AxisOutputFn> kTransformAxisOutputs =
    CORTEN_VARIANTS(nullptr, transform_axis_outputs);
#if HWY_ARCH_X86
const Variants<FewTilesFn> kMultiplyFewTiles = {
    {nullptr, nullptr, nullptr, N_AVX3::multiply_few_tiles}};
#else
const Variants<FewTilesFn> kMultiplyFewTiles = {};
#endif

}  // namespace corten::kernels
#endif
