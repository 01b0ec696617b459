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

using enum BytePairLists::Way;
using Halves = SmallBytes::Halves;
constexpr int32_t kSegmentEnd = BytePairLists::kSegmentEnd;

void find_small_rows(const GemmArgs& args) {
  constexpr hn::ScalableTag<int8_t> kBytes;
  bool* is_small = BytePairLists(args).is_small_row();
  for (int64_t row = 0; row < args.rows; ++row) {
    Float seen = splat(0);
    for (int64_t segment = 0; segment < args.segments; ++segment) {
      const float* run = args.a[segment * args.a_stride + row] + args.a_offset;
      for_vectors(0, args.depth, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
        seen = hn::Or(seen, access.load(kTag, run + at));
      });
    }
    is_small[row] = hn::AllFalse(kBytes, hn::IsNegative(hn::BitCast(kBytes, seen)));
  }
}

// A 16-bit sum is safe if neither its positive nor its negative weights add up to more than this.
constexpr int16_t safe_reach(int largest_activation) {
  return static_cast<int16_t>(INT16_MAX / largest_activation);
}

template <int kVectors>
HWY_NOINLINE void sort_words(const GemmArgs& args, int64_t col) {
  constexpr auto kHalves = SmallBytes::kHalves;
  constexpr hn::ScalableTag<int8_t> kBytes;
  const auto is_within = [&](Halves reach, int limit) CORTEN_INLINE_LAMBDA {
    return hn::AllFalse(kHalves, hn::Gt(reach, hn::Set(kHalves, static_cast<int16_t>(limit))));
  };
  const BytePairLists lists(args);
  int32_t* ends[2][kWays];
  unrolled<2 * kWays>([&](int index) CORTEN_INLINE_LAMBDA {
    ends[index / kWays][index % kWays] = lists.list(index >= kWays, index % kWays);
  });
  const auto append = [](int32_t*& end, int32_t word, bool is_wanted) CORTEN_INLINE_LAMBDA {
    *end = word;  // without a branch, which could not be predicted
    end += is_wanted ? 1 : 0;
  };
  const auto depth = static_cast<int32_t>(args.depth);
  const float* b = args.b + panel_offset(col, args.panel_stride);
  for (int64_t segment = 0; segment < args.segments; ++segment, b += depth * kPanelCols) {
    for (int32_t word = 0; word + 1 < depth; word += 2) {
      // Only weights of one sign have a sum beyond 128. Of any four, the magnitudes and the
      // magnitude of the sum add up to twice the reach.
      Halves twos[2] = {hn::Zero(kHalves), hn::Zero(kHalves)};
      Halves fours_doubled = hn::Zero(kHalves);
      unrolled<kVectors>([&](int vector) CORTEN_INLINE_LAMBDA {
        Halves sums[2];
        Halves magnitudes[2];
        unrolled<2>([&](int part) CORTEN_INLINE_LAMBDA {
          const auto weights = hn::BitCast(
              kBytes, hn::LoadU(kTag, b + (word + part) * kPanelCols + vector * kLanes));
          sums[part] = SmallBytes::pairs(hn::Set(kBytes, 1), weights);
          magnitudes[part] = SmallBytes::pairs(hn::Abs(weights), hn::Set(kBytes, 1));
          twos[part] = hn::Max(twos[part], hn::Abs(sums[part]));
        });
        fours_doubled = hn::Max(fours_doubled, hn::Add(hn::Add(magnitudes[0], magnitudes[1]),
                                                       hn::Abs(hn::Add(sums[0], sums[1]))));
      });
      const bool joins = is_within(fours_doubled, 2 * safe_reach(255));
      const bool joins_if_small = is_within(fours_doubled, 2 * safe_reach(127));
      append(ends[0][kFours], word, joins);
      append(ends[1][kFours], word, joins_if_small);
      unrolled<2>([&](int part) CORTEN_INLINE_LAMBDA {
        const bool is_safe = is_within(twos[part], safe_reach(255));
        append(ends[0][kTwos], word + part, is_safe != joins);  // what joins is safe alone too
        append(ends[0][kWidened], word + part, !is_safe);
        append(ends[1][kTwos], word + part, !joins_if_small);
      });
    }
    append(ends[0][kWidened], depth - 1, depth % 2 != 0);
    append(ends[1][kTwos], depth - 1, depth % 2 != 0);
    unrolled<2 * kWays>([&](int index) CORTEN_INLINE_LAMBDA {
      append(ends[index / kWays][index % kWays], kSegmentEnd, true);
    });
  }
}

struct SortedWords {
  using Sums = Ints;
  static constexpr int kTaken = 0;

  template <int kRows, int kVectors>
  static HWY_INLINE void accumulate(const GemmArgs& args, const Tile& tile,
                                    Int (&sums)[kRows][kVectors]) {
    const BytePairLists lists(args);
    bool is_small = true;
    unrolled<kRows>([&](int row)
                        CORTEN_INLINE_LAMBDA { is_small &= lists.is_small_row()[tile.row + row]; });
    std::array<const int32_t*, kWays> next = {
        lists.list(is_small, kFours), lists.list(is_small, kTwos), lists.list(is_small, kWidened)};
    const float* b = args.b + panel_offset(tile.col, args.panel_stride);
    Fetcher fetcher = *tile.fetcher;
    for (int64_t segment = 0; segment < args.segments; ++segment, b += args.depth * kPanelCols) {
      std::array<const float*, kRows> a;
      unrolled<kRows>([&](int row) CORTEN_INLINE_LAMBDA {
        a[row] = args.a[segment * args.a_stride + tile.row + row] + args.a_offset;
      });
      for_constants<kWays>([&](auto way) CORTEN_INLINE_LAMBDA {
        for (int64_t word = *next[way]++; word != kSegmentEnd; word = *next[way]++) {
          fetcher.fetch<1>();
          add_words<way>(sums, a, word, b + word * kPanelCols);
        }
      });
    }
    tile.fetcher->next = fetcher.next;
  }

  template <int kWay, int kRows, int kVectors>
  static HWY_INLINE void add_words(Int (&sums)[kRows][kVectors],
                                   const std::array<const float*, size_t{kRows}>& a, int64_t word,
                                   const float* b) {
    for_each_sum(sums, [&](Int& sum, int row, int vector) CORTEN_INLINE_LAMBDA {
      const Float x = splat_word(a[row] + word);
      const Float weights = hn::LoadU(kTag, b + vector * kLanes);
      if constexpr (kWay == kWidened) {
        sum = WidenedBytes::add(x, weights, sum);
        asm("" : "+x"(sum.raw));  // or GCC gathers the additions, and runs out of registers
      } else {
        Halves pairs = SmallBytes::pairs(x, weights);
        if constexpr (kWay == kFours) {
          pairs =
              hn::Add(pairs, SmallBytes::pairs(splat_word(a[row] + word + 1),
                                               hn::LoadU(kTag, b + kPanelCols + vector * kLanes)));
        }
        sum = SmallBytes::add(pairs, sum);
      }
    });
  }
};

struct SortedTiles {
  static constexpr int kRows = 4;
  static constexpr int kWidest = kTileVectors;
  static constexpr int kFetchesPerStep = 1;

  template <int kHeight, int kVectors>
  static void multiply(const GemmArgs& args, const Tile& tile) {
    if (tile.row == 0) sort_words<kVectors>(args, tile.col);
    multiply_tiles<SortedWords, kHeight, kVectors>(args, tile);
  }
  // There are too many rows for lower tiles.
  template <int kHeight, int kVectors>
  static constexpr TileFn* kTile = multiply<HWY_MAX(kHeight, kRows - 1), kVectors>;
};

void multiply(const GemmArgs& args) {
  find_small_rows(args);
  run_tiles<SortedTiles>(args);
}

}  // namespace
}  // namespace corten::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

void corten::kernels::multiply_byte_pairs(const GemmArgs& args) { N_AVX2::multiply(args); }
#endif
