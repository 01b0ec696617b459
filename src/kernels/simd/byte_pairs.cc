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
HWY_INLINE void find_taken(const GemmArgs& args, const float* b) {
  const BytePairRuns runs(args);
  Int taken[1][kVectors] = {};
  for (int64_t word = 0; word < args.depth; ++word) {
    for_each_sum(taken, [&](Int& sum, int, int vector) CORTEN_INLINE_LAMBDA {
      sum = WidenedBytes::add(splat_word(runs.least + word),
                              hn::LoadU(kTag, b + word * kPanelCols + vector * kLanes), sum);
    });
  }
  for_each_sum(taken, [&](Int sum, int, int vector) CORTEN_INLINE_LAMBDA {
    hn::StoreU(sum, Ints(), &runs.head->taken[vector * kLanes]);
  });
}

template <int kRows, int kVectors>
HWY_INLINE void give_back_taken(const GemmArgs& args, Int (&sums)[kRows][kVectors]) {
  for_each_sum(sums, [&](Int& sum, int, int vector) CORTEN_INLINE_LAMBDA {
    sum = hn::Add(sum, hn::LoadU(Ints(), &BytePairRuns(args).head->taken[vector * kLanes]));
  });
}

// Its plan is the length of each run, where 0 stands for one word that could overflow even alone.
struct Runs {
  using Sums = Ints;
  static constexpr int kTaken = 0;
  static constexpr int kTallest = kTileRows;
  static constexpr int kLowest = 4;  // of eight rows or more

  // Returns the number of runs.
  template <int kVectors>
  static HWY_NOINLINE int64_t plan(const GemmArgs& args, const float* b) {
    const BytePairRuns runs(args);
    int32_t* lengths = runs.plan;
    const int64_t depth = args.depth;
    for (int64_t segment = 0; segment < args.segments; ++segment, b += depth * kPanelCols) {
      const auto reach_of = [&](int64_t word) CORTEN_INLINE_LAMBDA {
        return Reach<kVectors>::of_word(runs.largest + word, b + word * kPanelCols);
      };
      for (int64_t first = 0; first < depth;) {
        int64_t end = first;
        for (auto reach = reach_of(first); reach.is_safe() && ++end < depth;) {
          reach.add(reach_of(end));
        }
        *lengths++ = static_cast<int32_t>(end - first);
        first = HWY_MAX(end, first + 1);
      }
    }
    return lengths - runs.plan;
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void accumulate(const GemmArgs& args, const Tile& tile,
                                    Int (&sums)[kRows][kVectors]) {
    give_back_taken(args, sums);
    // The 16-bit sums need the registers, so these stay in memory.
    Int totals[kRows][kVectors];
    for_each_sum(totals, [&](Int& total, int row, int vector)
                             CORTEN_INLINE_LAMBDA { total = sums[row][vector]; });
    const auto add_to = [](Int& total, Int part) CORTEN_INLINE_LAMBDA {
      asm volatile("vpaddd %0, %1, %1\n\tvmovdqa %1, %0" : "+m"(total.raw), "+x"(part.raw));
    };

    const int32_t* lengths = BytePairRuns(args).plan;
    const float* b = args.b + panel_offset(tile.col, args.panel_stride);
    Fetcher fetcher = *tile.fetcher;
    for (int64_t segment = 0; segment < args.segments; ++segment) {
      const auto a = rows_of<kRows>(args, tile, segment, args.depth);
      int64_t word = -args.depth;
      const auto take_next = [&](auto& into, const auto& step) CORTEN_INLINE_LAMBDA {
        fetcher.fetch<1>();
        take_word(into, a, word, b, args.panel_stride, step);
        ++word;
        b += kPanelCols;
        // Or GCC works each one out anew for each run, through the stack.
        asm("" : "+r"(word), "+r"(b), "+r"(fetcher.next));
      };
      while (word != 0) {
        const int64_t end = word + *lengths++;
        if (HWY_UNLIKELY(word == end)) {
          take_next(totals, [&](Int& total, Float x, Float weights) CORTEN_INLINE_LAMBDA {
            add_to(total, WidenedBytes::add(x, weights, hn::Zero(Ints())));
          });
          continue;
        }
        Halves run[kRows][kVectors];
        take_next(run, [](Halves& sum, Float x, Float weights)
                           CORTEN_INLINE_LAMBDA { sum = SmallBytes::pairs(x, weights); });
        while (word != end) {
          take_next(run, [](Halves& sum, Float x, Float weights) CORTEN_INLINE_LAMBDA {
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

// Its plan for a segment is the number of words that are safe alone, those words, and the others.
// In their own order, the two kinds would alternate in ways that the CPU cannot predict.
struct Singles {
  using Sums = Ints;
  static constexpr int kTaken = 0;
  static constexpr int kTallest = 4;
  static constexpr int kLowest = 3;

  template <int kVectors>
  static HWY_NOINLINE void plan(const GemmArgs& args, const float* b) {
    const BytePairRuns runs(args);
    const auto depth = static_cast<int32_t>(args.depth);
    for (int64_t segment = 0; segment < args.segments; ++segment) {
      int32_t* words = runs.plan + segment * (args.depth + 1) + 1;
      int32_t safe = 0;
      for (int32_t word = 0; word < depth; ++word, b += kPanelCols) {
        words[safe] = words[depth - 1 - (word - safe)] = word;
        safe += Reach<kVectors>::of_word(runs.largest + word, b).is_safe() ? 1 : 0;
      }
      words[-1] = safe;
    }
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void accumulate(const GemmArgs& args, const Tile& tile,
                                    Int (&sums)[kRows][kVectors]) {
    give_back_taken(args, sums);
    const int32_t* next = BytePairRuns(args).plan;
    const float* b = args.b + panel_offset(tile.col, args.panel_stride);
    Fetcher fetcher = *tile.fetcher;
    for (int64_t segment = 0; segment < args.segments; ++segment, b += args.depth * kPanelCols) {
      const auto a = rows_of<kRows>(args, tile, segment);
      const auto take_until = [&](const int32_t* end, const auto& step) CORTEN_INLINE_LAMBDA {
        for (; next != end; ++next) {
          fetcher.fetch<1>();
          take_word(sums, a, *next, b + *next * kPanelCols, args.panel_stride, step);
        }
      };
      const int32_t safe = *next++;
      const int32_t* const end = next + args.depth;
      take_until(next + safe, [](Int& sum, Float x, Float weights) CORTEN_INLINE_LAMBDA {
        sum = SmallBytes::add(SmallBytes::pairs(x, weights), sum);
      });
      take_until(end, [](Int& sum, Float x, Float weights) CORTEN_INLINE_LAMBDA {
        sum = WidenedBytes::add(x, weights, sum);
        asm("" : "+x"(sum.raw));  // or GCC gathers the additions, and runs out of registers
      });
    }
    tile.fetcher->next = fetcher.next;
  }
};

template <class Way>
struct PlannedTiles {
  static constexpr int kRows = Way::kTallest;
  static constexpr int kWidest = kTileVectors;
  static constexpr int kFetchesPerStep = 1;

  template <int kHeight, int kVectors>
  static void multiply(const GemmArgs& args, const Tile& tile) {
    if (tile.row == 0) {
      const float* b = args.b + panel_offset(tile.col, args.panel_stride);
      if (BytePairRuns(args).head->is_lowered) find_taken<kVectors>(args, b);
      Way::template plan<kVectors>(args, b);
    }
    multiply_tiles<Way, kHeight, kVectors>(args, tile);
  }
  template <int kHeight, int kVectors>
  static constexpr TileFn* kTile = multiply<HWY_MAX(kHeight, Way::kLowest), kVectors>;
};

void multiply(const GemmArgs& args) {
  const BytePairRuns runs(args);
  if (!args.has_same_rows) {
    bound_rows(args);
    // Runs pay from a mean of about 2.5 words. The first panel speaks for the rest.
    runs.head->has_long_runs =
        5 * Runs::plan<kTileVectors>(args, args.b) <= 2 * args.segments * args.depth;
  }
  GemmArgs own = args;
  if (runs.head->is_lowered) {
    own.a = runs.rows;
    own.a_offset = 0;
  }
  runs.head->has_long_runs ? run_tiles<PlannedTiles<Runs>>(own)
                           : run_tiles<PlannedTiles<Singles>>(own);
}

}  // namespace
}  // namespace corten::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

void corten::kernels::multiply_byte_pairs(const GemmArgs& args) { N_AVX2::multiply(args); }
#endif
