// clang-format off
#include "kernels/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/byte_pairs.cc"
#include <hwy/foreach_target.h>
// clang-format on

#include "kernels/byte_pairs.h"
#include "kernels/simd/dots-inl.h"
#include "kernels/simd/tiles-inl.h"

#if HWY_TARGET == HWY_AVX2
HWY_BEFORE_NAMESPACE();
namespace corten::kernels::HWY_NAMESPACE {
namespace {

using Halves = SmallBytes::Halves;
constexpr auto kHalves = SmallBytes::kHalves;

void bound_rows(const GemmArgs& shared_args) {
  constexpr hn::ScalableTag<uint8_t> kBytes;
  constexpr hn::ScalableTag<uint64_t> kTotals;
  const GemmArgs args = shared_args;
  const BytePairRuns runs(args);
  const auto load = [&](const float* from, auto access) CORTEN_INLINE_LAMBDA {
    return hn::BitCast(kBytes, access.load(kTag, from));
  };
  auto all_least = hn::Zero(kTotals);
  auto all_largest = hn::Zero(kTotals);
  for_vectors(0, args.depth, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
    auto least = hn::Set(kBytes, UINT8_MAX);
    auto largest = hn::Zero(kBytes);
    for (int64_t segment = 0; segment < args.segments; ++segment) {
      for (const float* row : std::span(args.a + segment * args.a_stride, args.rows)) {
        const auto x = load(row + args.a_offset + at, access);
        least = hn::Min(least, x);
        largest = hn::Max(largest, x);
      }
    }
    access.store(hn::BitCast(kTag, least), kTag, runs.least + at);
    access.store(hn::BitCast(kTag, largest), kTag, runs.largest + at);
    all_least = hn::Add(all_least, hn::SumsOf8(least));
    all_largest = hn::Add(all_largest, hn::SumsOf8(largest));
  });
  runs.head->taken = {};
  runs.head->is_lowered = args.segments == 1 && 5 * hn::ReduceSum(kTotals, all_least) >
                                                    hn::ReduceSum(kTotals, all_largest);
  if (!runs.head->is_lowered) return;

  const auto lower = [&](const float* from, float* to) CORTEN_INLINE_LAMBDA {
    for_vectors(0, args.depth, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
      const auto x = hn::Sub(load(from + at, access), load(runs.least + at, access));
      access.store(hn::BitCast(kTag, x), kTag, to + at);
    });
    return to;
  };
  lower(runs.largest, runs.largest);
  for (int64_t row = 0; row < args.rows; ++row) {
    runs.rows[row] = lower(args.a[row] + args.a_offset, runs.lowered + row * args.depth);
  }
}

// How far the 16-bit sums of some words can reach each way. These sums saturate.
template <int kVectors>
struct Reach {
  Halves above[kVectors];
  Halves below[kVectors];

  static HWY_INLINE Reach of_word(const float* largest, const float* b) {
    constexpr hn::ScalableTag<int8_t> kBytes;
    const auto x = hn::BitCast(kBytes, splat_word(largest));
    Reach reach;
    unrolled<kVectors>([&](int vector) CORTEN_INLINE_LAMBDA {
      const auto weights = hn::BitCast(kBytes, hn::LoadU(kTag, b + vector * kLanes));
      reach.above[vector] = SmallBytes::pairs(x, hn::Max(weights, hn::Zero(kBytes)));
      reach.below[vector] = SmallBytes::pairs(x, hn::Min(weights, hn::Zero(kBytes)));
    });
    return reach;
  }

  HWY_INLINE void add(const Reach& other) {
    unrolled<kVectors>([&](int vector) CORTEN_INLINE_LAMBDA {
      above[vector] = hn::SaturatedAdd(above[vector], other.above[vector]);
      below[vector] = hn::SaturatedAdd(below[vector], other.below[vector]);
    });
  }

  HWY_INLINE bool is_safe() const {
    const Halves farthest = hn::Max(hn::Max(above[0], above[kVectors - 1]),
                                    hn::Not(hn::Min(below[0], below[kVectors - 1])));
    return hn::AllFalse(kHalves, hn::Eq(farthest, hn::Set(kHalves, INT16_MAX)));
  }
};

template <int kVectors>
HWY_NOINLINE void find_runs(const GemmArgs& args, int64_t col) {
  const BytePairRuns runs(args);
  int32_t* lengths = runs.lengths;
  const int64_t depth = args.depth;
  const float* b = args.b + panel_offset(col, args.panel_stride);
  if (runs.head->is_lowered) {
    Int taken[1][kVectors] = {};
    for (int64_t word = 0; word < depth; ++word) {
      for_each_sum(taken, [&](Int& sum, int, int vector) CORTEN_INLINE_LAMBDA {
        sum = WidenedBytes::add(splat_word(runs.least + word),
                                hn::LoadU(kTag, b + word * kPanelCols + vector * kLanes), sum);
      });
    }
    for_each_sum(taken, [&](Int sum, int, int vector) CORTEN_INLINE_LAMBDA {
      hn::StoreU(sum, Ints(), &runs.head->taken[vector * kLanes]);
    });
  }
  for (int64_t segment = 0; segment < args.segments; ++segment, b += depth * kPanelCols) {
    const auto reach_of = [&](int64_t word) CORTEN_INLINE_LAMBDA {
      return Reach<kVectors>::of_word(runs.largest + word, b + word * kPanelCols);
    };
    for (int64_t first = 0; first < depth;) {
      int64_t end = first;
      for (auto reach = reach_of(first); reach.is_safe() && ++end < depth;)
        reach.add(reach_of(end));
      *lengths++ = static_cast<int32_t>(end - first);
      first = HWY_MAX(end, first + 1);
    }
  }
}

struct Runs {
  using Sums = Ints;
  static constexpr int kTaken = 0;

  template <int kRows, int kVectors>
  static HWY_INLINE void accumulate(const GemmArgs& args, const Tile& tile,
                                    Int (&sums)[kRows][kVectors]) {
    // The 16-bit sums need the registers, so these stay in memory.
    Int totals[kRows][kVectors];
    const BytePairRuns runs(args);
    unrolled<kVectors>([&](int vector) CORTEN_INLINE_LAMBDA {
      const Int taken = hn::LoadU(Ints(), &runs.head->taken[vector * kLanes]);
      unrolled<kRows>([&](int row) CORTEN_INLINE_LAMBDA {
        totals[row][vector] = hn::Add(sums[row][vector], taken);
      });
    });
    const auto add_to = [](Int& total, Int part) CORTEN_INLINE_LAMBDA {
      asm volatile("vpaddd %0, %1, %1\n\tvmovdqa %1, %0" : "+m"(total.raw), "+x"(part.raw));
    };

    const int32_t* lengths = runs.lengths;
    const float* b = args.b + panel_offset(tile.col, args.panel_stride);
    Fetcher fetcher = *tile.fetcher;
    for (int64_t segment = 0; segment < args.segments; ++segment) {
      std::array<const float*, kRows> a;
      unrolled<kRows>([&](int row) CORTEN_INLINE_LAMBDA {
        a[row] = args.a[segment * args.a_stride + tile.row + row] + args.a_offset + args.depth;
      });
      int64_t word = -args.depth;
      const auto take_word = [&](auto& into, const auto& step) CORTEN_INLINE_LAMBDA {
        fetcher.fetch<1>();
        Float weights[kVectors];
        unrolled<kVectors>([&](int vector) CORTEN_INLINE_LAMBDA {
          weights[vector] = hn::LoadU(kTag, b + vector * kLanes);
        });
        unrolled<kRows>([&](int row) CORTEN_INLINE_LAMBDA {
          const Float x = splat_word(a[row] + word);
          unrolled<kVectors>([&](int vector) CORTEN_INLINE_LAMBDA {
            step(into[row][vector], x, weights[vector]);
          });
        });
        ++word;
        b += kPanelCols;
        // Or GCC works each one out anew for each run, through the stack.
        asm("" : "+r"(word), "+r"(b), "+r"(fetcher.next));
      };
      while (word != 0) {
        const int64_t end = word + *lengths++;
        if (HWY_UNLIKELY(word == end)) {
          take_word(totals, [&](Int& total, Float x, Float weights) CORTEN_INLINE_LAMBDA {
            add_to(total, WidenedBytes::add(x, weights, hn::Zero(Ints())));
          });
          continue;
        }
        Halves run[kRows][kVectors];
        take_word(run, [](Halves& sum, Float x, Float weights)
                           CORTEN_INLINE_LAMBDA { sum = SmallBytes::pairs(x, weights); });
        while (word != end) {
          take_word(run, [](Halves& sum, Float x, Float weights) CORTEN_INLINE_LAMBDA {
            sum = SmallBytes::add(SmallBytes::pairs(x, weights), sum);
          });
        }
        if (word == 0 && segment + 1 == args.segments) {
          for_each_sum(sums, [&](Int& sum, int row, int vector) CORTEN_INLINE_LAMBDA {
            sum = SmallBytes::add(run[row][vector], totals[row][vector]);
          });
          tile.fetcher->next = fetcher.next;
          return;
        }
        for_each_sum(run, [&](Halves sum, int row, int vector) CORTEN_INLINE_LAMBDA {
          add_to(totals[row][vector], hn::WidenMulPairwiseAdd(Ints(), sum, hn::Set(kHalves, 1)));
        });
      }
    }
    tile.fetcher->next = fetcher.next;
    for_each_sum(sums, [&](Int& sum, int row, int vector)
                           CORTEN_INLINE_LAMBDA { sum = totals[row][vector]; });
  }
};

struct RunTiles {
  static constexpr int kRows = kTileRows;
  static constexpr int kWidest = kTileVectors;
  static constexpr int kFetchesPerStep = 1;

  template <int kHeight, int kVectors>
  static void multiply(const GemmArgs& args, const Tile& tile) {
    if (tile.row == 0) find_runs<kVectors>(args, tile.col);
    multiply_tiles<Runs, kHeight, kVectors>(args, tile);
  }
  // Eight rows or more make no lower tiles.
  template <int kHeight, int kVectors>
  static constexpr TileFn* kTile = multiply<HWY_MAX(kHeight, 4), kVectors>;
};

void multiply(const GemmArgs& args) {
  if (!args.has_same_rows) bound_rows(args);
  GemmArgs own = args;
  if (const BytePairRuns runs(args); runs.head->is_lowered) {
    own.a = runs.rows;
    own.a_offset = 0;
  }
  run_tiles<RunTiles>(own);
}

}  // namespace
}  // namespace corten::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

void corten::kernels::multiply_byte_pairs(const GemmArgs& args) { N_AVX2::multiply(args); }
#endif
