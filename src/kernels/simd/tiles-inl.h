// The GEMM core's tiles, for any arithmetic on 32-bit words. Included once per target.
//
// An Arithmetic has the tag of its `Sums`, the `kRows` of its tallest tile, and `multiply_add` for
// a word of A in every lane and a vector of B. `kTaken` is as in IntegerEnding, and `kIsNarrow`
// says that a word holds several steps.
#if defined(CORTEN_KERNELS_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CORTEN_KERNELS_TILES_INL_H
#undef CORTEN_KERNELS_TILES_INL_H
#else
#define CORTEN_KERNELS_TILES_INL_H
#endif

#include "kernels/gemm.h"
#include "kernels/simd/finish-inl.h"

HWY_BEFORE_NAMESPACE();
namespace corten::kernels::HWY_NAMESPACE {

inline constexpr Floats kTag;

// Six rows of sums, one row of B and a broadcast fill 29 of 32 registers, or 15 of 16.
inline constexpr int kTileVectors = HWY_REGISTERS >= 32 ? 4 : 2;
inline constexpr int64_t kTileCols = kTileVectors * kLanes;
inline constexpr bool kIsWide = kTileCols > kPanelCols;

// The word at any alignment, in every lane.
HWY_INLINE Float splat_word(const float* from) {
  float word = 0;
  hwy::CopyBytes<sizeof(word)>(reinterpret_cast<const std::byte*>(from), &word);
  return splat(word);
}

// How far a column's words lie from those of a column that starts a panel.
constexpr int64_t panel_offset(int64_t col, int64_t panel_stride) {
  return col / kPanelCols * panel_stride + col % kPanelCols;
}

// The first of `count` tiles below each other, and its share of the fetching ahead.
struct Tile {
  int64_t count;
  int64_t row;
  int64_t col;
  int64_t cols;
  uintptr_t ahead;
  int64_t ahead_step;
};

// Where a part of a vector is dear to reach, a tile at the right edge goes through memory.
inline constexpr bool kHasMasks = HWY_TARGET == HWY_AVX3;

HWY_NOINLINE inline void load_edge(const GemmArgs& args, const Tile& tile, int rows, float* sums) {
  hwy::ZeroBytes(sums, rows * kTileCols * sizeof(float));
  for (int row = 0; row < rows; ++row) {
    hwy::CopyBytes(args.c + (tile.row + row) * args.c_stride + tile.col, sums + row * kTileCols,
                   tile.cols * sizeof(float));
  }
}

template <class Sum, int kVectors, class Access>
HWY_INLINE auto ending_of(const GemmArgs& args, const Patch<Access>& columns, int taken) {
  if constexpr (std::is_same_v<Sum, Int>) {
    return IntegerEnding<kVectors>(*args.integers, columns, taken);
  } else {
    return FloatEnding<kVectors>(args.finish, columns, args.c, args.c_stride);
  }
}

template <class T>
HWY_NOINLINE void store_edge(const GemmArgs& args, const Tile& tile, int rows, const T* stored,
                             int taken = 0) {
  using Sum = hn::Vec<hn::ScalableTag<T>>;
  for_vectors(0, tile.cols, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
    Patch<decltype(access)> patch{tile.row, tile.col + at, 1, access};
    const auto ending = ending_of<Sum, 1>(args, patch, taken);
    for (int row = 0; row < rows; ++row, ++patch.row) {
      Sum sum[1][1] = {{hn::Load(hn::ScalableTag<T>(), stored + row * kTileCols + at)}};
      ending.end(sum, patch);
    }
  });
}

template <class Arithmetic, int kRows, int kVectors, class Sum>
HWY_INLINE void accumulate(const GemmArgs& args, const Tile& tile, Sum (&sums)[kRows][kVectors]) {
  const int64_t depth = args.depth;
  const int64_t panel_stride = args.panel_stride;
  const int64_t b_step = args.b_step;
  const float* b = args.b + panel_offset(tile.col, panel_stride);
  const int64_t panel_bytes = panel_stride * int64_t{sizeof(float)};
  const int64_t two_steps = 2 * tile.ahead_step;
  for (int64_t segment = 0; segment < args.segments; ++segment) {
    const float* const* starts = args.a + segment * args.a_stride + tile.row;
    bool all_zero = std::is_same_v<Sum, Float>;
    unrolled<kRows>([&](auto row)
                        CORTEN_INLINE_LAMBDA { all_zero = all_zero && starts[row] == args.zeros; });
    if (all_zero) {
      b += depth * b_step;
      continue;
    }
    std::array<const float*, kRows> a;
    unrolled<kRows>([&](auto row) CORTEN_INLINE_LAMBDA { a[row] = starts[row] + args.a_offset; });
    // A wide tile fetches from two pairs of panels in turn.
    uintptr_t ahead = tile.ahead + segment * depth * tile.ahead_step;
    int64_t hop = kIsWide ? 2 * panel_bytes : tile.ahead_step;
    for (int64_t k = 0; k < depth; ++k, b += b_step) {
      Float weights[kVectors];
      unrolled<kVectors>([&](auto vector) CORTEN_INLINE_LAMBDA {
        weights[vector] = hn::LoadU(kTag, b + panel_offset(vector * kLanes, panel_stride));
      });
      if constexpr (kRows >= 3) {  // with fewer rows, the loads have no time to spare
        __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
        if constexpr (kIsWide) {
          __builtin_prefetch(reinterpret_cast<const void*>(ahead + panel_bytes), 0, 2);
        }
        ahead += hop;
        if constexpr (kIsWide) hop = two_steps - hop;
      } else if constexpr (Arithmetic::kIsNarrow) {  // its panels are too short for the hardware to
                                                     // fetch ahead
        unrolled<(kVectors * kLanes + kPanelCols - 1) / kPanelCols>(
            [&](auto panel) CORTEN_INLINE_LAMBDA {
              __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(b) +
                                                               (4 + panel) * panel_bytes),
                                 0, 2);
            });
      }
      unrolled<kRows>([&](auto row) CORTEN_INLINE_LAMBDA {
        const Float x = splat_word(a[row] + k);
        unrolled<kVectors>([&](auto vector) CORTEN_INLINE_LAMBDA {
          sums[row][vector] = Arithmetic::multiply_add(x, weights[vector], sums[row][vector]);
        });
      });
    }
  }
}

template <class Arithmetic, int kRows, int kVectors>
void multiply_tiles(const GemmArgs& args, const Tile& first) {
  constexpr typename Arithmetic::Sums kSums;
  using Sum = hn::Vec<typename Arithmetic::Sums>;
  Tile tile = first;
  const Patch<PartVector> columns{
      0, tile.col, kRows, {static_cast<size_t>(tile.cols - (kVectors - 1) * kLanes)}};
  const auto ending = ending_of<Sum, kVectors>(args, columns, Arithmetic::kTaken);
  asm volatile(""
               :
               : "r"(&ending)
               : "memory");  // it stays in memory, and leaves the sums the registers
  const bool is_direct = kHasMasks || columns.last.lanes == kLanes;
  const auto last = std::get<kHasMasks ? 0 : 1>(std::pair(columns.last, WholeVector()));
  using Last = std::remove_const_t<decltype(last)>;
  const int64_t ahead_per_tile = args.segments * args.depth * tile.ahead_step;
  HWY_ALIGN std::array<hn::TFromV<Sum>, kRows * kTileCols> edge;

  for (int64_t left = tile.count; left > 0;
       --left, tile.row += kRows, tile.ahead += ahead_per_tile) {
    const Patch<Last> patch{tile.row, tile.col, kRows, last};
    Sum sums[kRows][kVectors];
    ending.start(sums);
    if constexpr (std::is_same_v<Sum, Float>) {
      if (args.resume && is_direct) {
        for_each_in(args.c, args.c_stride, sums, patch,
                    [](Float& sum, const float* from, auto access)
                        CORTEN_INLINE_LAMBDA { sum = access.load(kTag, from); });
      } else if (args.resume) {
        load_edge(args, Tile(tile), kRows, edge.data());
        for_each_sum(sums, [&](Float& sum, int row, int vector) CORTEN_INLINE_LAMBDA {
          sum = hn::Load(kTag, &edge[row * kTileCols + vector * kLanes]);
        });
      }
    }

    accumulate<Arithmetic>(args, tile, sums);

    if (HWY_LIKELY(is_direct)) {
      ending.end(sums, patch);
    } else {
      for_each_sum(sums, [&](Sum sum, int row, int vector) CORTEN_INLINE_LAMBDA {
        hn::Store(sum, kSums, &edge[row * kTileCols + vector * kLanes]);
      });
      store_edge(args, Tile(tile), kRows, edge.data(), Arithmetic::kTaken);
    }
  }
}

using TileFn = void(const GemmArgs&, const Tile&);

// What run_tiles needs of its tiles; a product with other tiles has a struct like it.
template <class Arithmetic>
struct WordTiles {
  static constexpr int kRows = Arithmetic::kRows;
  template <int kHeight, int kVectors>
  static constexpr TileFn* kTile = multiply_tiles<Arithmetic, kHeight, kVectors>;
};

// By (rows - 1) * kTileVectors + vectors - 1.
template <class Tiles, int... kIndex>
constexpr std::array<TileFn*, sizeof...(kIndex)> list_tiles(
    std::integer_sequence<int, kIndex...> /*all*/) {
  return {Tiles::template kTile<kIndex / kTileVectors + 1, kIndex % kTileVectors + 1>...};
}

template <class Tiles>
HWY_INLINE void run_tiles(const GemmArgs& args) {
  static constexpr auto kTiles =
      list_tiles<Tiles>(std::make_integer_sequence<int, Tiles::kRows * kTileVectors>());
  // Rows are shared out evenly, because a tile of one or two rows waits on its loads.
  const int64_t row_tiles = (args.rows + Tiles::kRows - 1) / Tiles::kRows;
  const int64_t short_rows = row_tiles == 1 ? args.rows : args.rows / row_tiles;
  const int64_t tall_tiles = args.rows - short_rows * row_tiles;

  // The tiles of a column fetch the panels that will take its place, evenly over all their steps,
  // which asks the least of the memory. A step is in bytes per panel, and leaves out no line.
  const int64_t steps = HWY_MAX(args.segments * args.depth, 1);
  constexpr int64_t kLongestStep = kPanelCols * int64_t{sizeof(float)} / (kIsWide ? 2 : 1);
  const int64_t ahead_step =
      row_tiles == 1
          ? kLongestStep
          : HWY_MIN(kLongestStep,
                    (args.upcoming_floats * int64_t{sizeof(float)} - 1) / (row_tiles * steps) + 1);

  for (int64_t col = 0; col < args.cols; col += kTileCols) {
    Tile tile{.count = 0,
              .row = 0,
              .col = col,
              .cols = HWY_MIN(kTileCols, args.cols - col),
              .ahead = 0,
              .ahead_step = ahead_step};
    const int64_t vectors = (tile.cols + kLanes - 1) / kLanes;
    tile.ahead = reinterpret_cast<uintptr_t>(args.upcoming) +
                 col / kPanelCols * args.panel_stride * sizeof(float);
    for (const int64_t rows : {short_rows + 1, short_rows}) {
      tile.count = rows > short_rows ? tall_tiles : row_tiles - tall_tiles;
      if (tile.count == 0) continue;
      kTiles[(rows - 1) * kTileVectors + vectors - 1](args, tile);
      tile.row += tile.count * rows;
      tile.ahead += tile.count * steps * tile.ahead_step;
    }
  }
}

template <class Arithmetic>
void gemm(const GemmArgs& args) {
  run_tiles<WordTiles<Arithmetic>>(args);
}

}  // namespace corten::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
