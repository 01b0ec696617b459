// clang-format off
#include "kernels/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/pairs.cc"
#include <hwy/foreach_target.h>
// clang-format on

#include "kernels/pairs.h"
#include "kernels/simd/tiles-inl.h"

#if HWY_TARGET == HWY_AVX3
HWY_BEFORE_NAMESPACE();
namespace corten::kernels::HWY_NAMESPACE {
namespace {

void pair_rows(const PairRowsArgs& shared_args) {
  const PairRowsArgs args = shared_args;
  // Each product of neighbours is found in both of its lanes.
  HWY_ALIGN static constexpr std::array<float, kLanes> kSigns = {-1, 0, 0, 0, 1, 0, 0, 0,
                                                                 -1, 0, 0, 0, 1, 0, 0, 0};
  const float per_step = 1 / static_cast<float>(args.depth);
  const auto measure = [&](int64_t row) CORTEN_INLINE_LAMBDA {
    Float squares = splat(0);
    Float magnitudes = splat(0);
    Float weighted = splat(0);
    Float products = splat(0);
    const float* run = args.a[row];
    for_vectors(0, args.depth, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
      const Float x = access.load(kTag, run + at);
      const Float square = hn::Mul(x, x);
      squares = hn::Add(squares, square);
      magnitudes = hn::Add(magnitudes, hn::Abs(x));
      weighted = hn::Add(weighted, hn::Mul(square, access.load(kTag, args.weights + at)));
      products = hn::Add(products, hn::Mul(x, hn::Reverse2(kTag, x)));
    });
    const float mean = hn::ReduceSum(kTag, squares) * per_step;
    const float total = hn::ReduceSum(kTag, magnitudes);
    // Not a row whose large numbers meet small weights, as with features in unlike units, nor one
    // that about six numbers or fewer make up, as a one-hot row.
    const bool is_even = mean > 0x1p-80F && mean < 0x1p80F &&
                         hn::ReduceSum(kTag, weighted) * per_step > mean / 4 &&
                         total * total * per_step > 6 * mean;
    const uint32_t exponent = (std::bit_cast<uint32_t>(mean) >> 24) + 64;  // of its root, rounded
    args.scales[row] = is_even      ? std::bit_cast<float>(exponent << 23) / kPairedSize
                       : total == 0 ? 0
                                    : kUnpaired;
    args.offsets[row] = hn::ReduceSum(kTag, hn::Mul(products, hn::Load(kTag, kSigns.data())));
  };
  const auto scale = [&](int64_t row) CORTEN_INLINE_LAMBDA {
    if (args.scales[row] == kUnpaired) return;
    const float factor = args.scales[row] != 0 ? 1 / args.scales[row] : 0;
    args.offsets[row] *= factor * factor;
    float* scaled = args.scaled + row * kPairedRowStride;
    for (int64_t first = 0; first < args.depth;
         first += args.pass_depth, scaled += args.rows * kPairedRowStride) {
      const float* run = args.a[row] + first;
      for_vectors(0, HWY_MIN(args.pass_depth, args.depth - first),
                  [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
                    access.store(hn::Mul(access.load(kTag, run + at), splat(factor)), kTag,
                                 scaled + at);
                  });
    }
  };
  // A row is scaled one turn late, by when its sums are ready.
  for (int64_t row = 0; row <= args.rows; ++row) {
    if (row < args.rows) measure(row);
    if (row > 0) scale(row - 1);
  }
}

// Four steps, of which the first two are a pair.
template <bool kIsOdd, int kRows, int kVectors, class Fetch>
HWY_INLINE void add_steps(Float (&sums)[kRows][kVectors], const float* a, const float* b,
                          int64_t panel_stride, const Fetch& fetch) {
  Float weights[4][kVectors];
  const auto load_step = [&](int step) CORTEN_INLINE_LAMBDA {
    unrolled<kVectors>([&](int vector) CORTEN_INLINE_LAMBDA {
      weights[step][vector] = hn::LoadU(kTag, b + vector * panel_stride + step * kPanelCols);
    });
  };
  fetch();
  fetch();
  load_step(0);
  load_step(1);
  unrolled<kRows>([&](int row) CORTEN_INLINE_LAMBDA {
    const Float x = splat(a[row * kPairedRowStride]);
    const Float y = splat(a[row * kPairedRowStride + 1]);
    unrolled<kVectors>([&](int vector) CORTEN_INLINE_LAMBDA {
      const Float first = weights[0][vector];
      const Float second = weights[1][vector];
      kIsOdd ? add_in_place<true>(sums[row][vector], hn::Sub(x, second), hn::Sub(y, first))
             : add_in_place(sums[row][vector], hn::Add(x, second), hn::Add(y, first));
    });
  });
  unrolled<2>([&](int single) CORTEN_INLINE_LAMBDA {
    fetch();
    load_step(2 + single);
    unrolled<kRows>([&](int row) CORTEN_INLINE_LAMBDA {
      const Float x = splat(a[row * kPairedRowStride + 2 + single]);
      unrolled<kVectors>([&](int vector) CORTEN_INLINE_LAMBDA {
        add_in_place(sums[row][vector], x, weights[2 + single][vector]);
      });
    });
  });
}

template <int kRows, int kVectors>
void multiply_tiles(const GemmArgs& args, const Tile& first) {
  const PairTerms& terms = *args.pairs;
  Tile tile = first;
  Patch<PartVector> patch{
      0, tile.col, kRows, {static_cast<size_t>(tile.cols - (kVectors - 1) * kLanes)}};
  const FloatEnding<kVectors> ending(args.finish, patch, args.c, args.c_stride);
  asm volatile("" : : "r"(&ending) : "memory");  // as in the plain tiles
  const int64_t panel_stride = args.panel_stride;
  Fetcher fetcher = *tile.fetcher;
  const bool is_only_tile = args.rows == kRows;  // and so must fetch both of its panels
  for (int64_t left = tile.count; left > 0; --left, tile.row += kRows) {
    patch.row = tile.row;
    Float sums[kRows][kVectors];
    if (args.resume) {
      ending.start(sums);
    } else {
      for_each_sum(sums, [&](Float& sum, int row, int vector) CORTEN_INLINE_LAMBDA {
        sum = hn::Add(hn::LoadU(kTag, terms.column_offsets + tile.col + vector * kLanes),
                      splat(terms.row_offsets[tile.row + row]));
      });
    }
    if (args.finish.addend != nullptr) {
      for_each_in(args.finish.addend, args.finish.addend_stride, sums, patch,
                  [](Float&, const float* from, auto)
                      CORTEN_INLINE_LAMBDA { __builtin_prefetch(from, 0, 2); });
    }
    const float* a = terms.rows + tile.row * kPairedRowStride;
    const float* b = args.b + panel_offset(tile.col, panel_stride);
    for (const float* const end = a + args.depth; a < end;) {
      for_constants<2>([&](auto half) CORTEN_INLINE_LAMBDA {
        if (kRows >= 3 && is_only_tile) fetcher.fetch<4>();
        add_steps<half == 1>(sums, a, b, panel_stride, [&]() CORTEN_INLINE_LAMBDA {
          if (kRows >= 3) fetcher.fetch<1>();
        });
        a += 4;
        b += 4 * kPanelCols;
      });
    }
    if (args.resume) add_matrix(args.c, args.c_stride, sums, patch);
    if (terms.row_scales != nullptr) {
      for_each_sum(sums, [&](Float& sum, int row, int) CORTEN_INLINE_LAMBDA {
        sum = hn::Mul(sum, splat(terms.row_scales[tile.row + row]));
      });
    }
    ending.end(sums, patch);
  }
  *tile.fetcher = fetcher;
}

template <int kTallest, int kVectors>
struct PairedTiles {
  static constexpr int kRows = kTallest;
  static constexpr int kWidest = kVectors;
  static constexpr int kFetchesPerStep = 1;
  template <int kHeight, int kWidth>
  static constexpr TileFn* kTile = multiply_tiles<kHeight, kWidth>;
};

// Tall, since at this pace L2 could not feed B to low tiles. One or two rows need the width, for
// enough sums to overlap.
void multiply(const GemmArgs& args) {
  args.rows > 2 ? run_tiles<PairedTiles<10, 2>>(args) : run_tiles<PairedTiles<2, 4>>(args);
}

constexpr PairedCore kCore = {pair_rows, multiply};

}  // namespace
}  // namespace corten::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
namespace corten::kernels {

#if HWY_ARCH_X86
const Variants<const PairedCore> kPairedCore = {{nullptr, nullptr, nullptr, &N_AVX3::kCore}};
#else
const Variants<const PairedCore> kPairedCore = {};
#endif

}  // namespace corten::kernels
#endif
