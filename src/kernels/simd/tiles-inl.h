// The GEMM core's tiles, for any arithmetic on 32-bit words. Included once per target.
//
// An Arithmetic has the tag of its `Sums`, the `kRows` of its tallest tile, and `multiply_add` for
// a word of A in every lane and a vector of B. One with integer sums has `finish` as well.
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

// A tile's place in the block, and its share of the fetching ahead.
struct Tile {
  int64_t row;
  int64_t col;
  int64_t cols;
  uintptr_t ahead;
  int64_t ahead_step;
};

// A tile at the right edge goes through memory, where its rows may be read and written whole.
HWY_NOINLINE inline void load_edge(const GemmArgs& args, const Tile& tile, int rows, float* sums) {
  hwy::ZeroBytes(sums, rows * kTileCols * sizeof(float));
  for (int row = 0; row < rows; ++row) {
    hwy::CopyBytes(args.c + (tile.row + row) * args.c_stride + tile.col, sums + row * kTileCols,
                   tile.cols * sizeof(float));
  }
}

HWY_NOINLINE inline void store_edge(const GemmArgs& args, const Tile& tile, int rows,
                                    const float* sums) {
  const Finish finish = args.finish;
  const Tile place = tile;
  float* const c = args.c + place.col;
  const int64_t c_stride = args.c_stride;
  for_vectors(0, place.cols, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
    for (int64_t row = 0; row < rows; ++row) {
      const Float sum = hn::Load(kTag, sums + row * kTileCols + at);
      access.store(finish_vector(finish, sum, place.row + row, place.col + at, access), kTag,
                   c + (place.row + row) * c_stride + at);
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

// Calls `body(sum, row, col)` for each vector of a tile.
template <class Sum, int kRows, int kVectors, class Body>
HWY_INLINE void for_each_sum(Sum (&sums)[kRows][kVectors], const Body& body) {
  unrolled<kRows * kVectors>([&](auto index) CORTEN_INLINE_LAMBDA {
    body(sums[index / kVectors][index % kVectors], index / kVectors, index % kVectors * kLanes);
  });
}

template <class Arithmetic, int kRows, int kVectors>
  requires std::is_same_v<typename Arithmetic::Sums, Ints>
void multiply_tile(const GemmArgs& args, const Tile& tile) {
  Int sums[kRows][kVectors];
  HWY_ALIGN std::array<int32_t, kRows * kTileCols> stored;
  for_each_sum(sums, [](Int& sum, int, int64_t) CORTEN_INLINE_LAMBDA { sum = hn::Zero(Ints()); });
  accumulate<Arithmetic>(args, tile, sums);
  for_each_sum(sums, [&](Int& sum, int row, int64_t col) CORTEN_INLINE_LAMBDA {
    hn::Store(sum, Ints(), stored.data() + row * kTileCols + col);
  });
  Arithmetic::finish(args, tile, kRows, stored.data());
}

template <class Arithmetic, int kRows, int kVectors>
  requires std::is_same_v<typename Arithmetic::Sums, Floats>
void multiply_tile(const GemmArgs& args, const Tile& tile) {
  Float sums[kRows][kVectors];
  const auto each_sum = [&](const auto& body) CORTEN_INLINE_LAMBDA { for_each_sum(sums, body); };
  const bool whole = tile.cols == kVectors * kLanes;
  HWY_ALIGN std::array<float, kRows * kTileCols> edge;
  float* const c = args.c + tile.row * args.c_stride + tile.col;
  const int64_t c_stride = args.c_stride;

  if (args.resume) {
    if (!whole) load_edge(args, tile, kRows, edge.data());
    const float* from = whole ? c : edge.data();
    const int64_t stride = whole ? c_stride : kTileCols;
    each_sum([&](Float& sum, int row, int64_t col)
                 CORTEN_INLINE_LAMBDA { sum = hn::LoadU(kTag, from + row * stride + col); });
  } else {
    each_sum([](Float& sum, int, int64_t) CORTEN_INLINE_LAMBDA { sum = splat(0); });
  }
  accumulate<Arithmetic>(args, tile, sums);

  if (HWY_UNLIKELY(!whole)) {
    each_sum([&](Float& sum, int row, int64_t col) CORTEN_INLINE_LAMBDA {
      hn::Store(sum, kTag, edge.data() + row * kTileCols + col);
    });
    store_edge(args, tile, kRows, edge.data());
    return;
  }
  const Finish finish = args.finish;
  if (finish.scale != nullptr) {
    each_sum([&](Float& sum, int, int64_t col) CORTEN_INLINE_LAMBDA {
      sum = hn::Mul(sum, hn::LoadU(kTag, finish.scale + tile.col + col));
    });
  }
  if (finish.bias != nullptr) {
    each_sum([&](Float& sum, int, int64_t col) CORTEN_INLINE_LAMBDA {
      sum = hn::Add(sum, hn::LoadU(kTag, finish.bias + tile.col + col));
    });
  }
  if (finish.addend != nullptr) {
    const float* addend = finish.addend + tile.row * finish.addend_stride + tile.col;
    each_sum([&](Float& sum, int row, int64_t col) CORTEN_INLINE_LAMBDA {
      sum = hn::Add(sum, hn::LoadU(kTag, addend + row * finish.addend_stride + col));
    });
  }
  if (finish.low != -kInfinity) {
    each_sum([&](Float& sum, int, int64_t)
                 CORTEN_INLINE_LAMBDA { sum = at_least(sum, splat(finish.low)); });
  }
  if (finish.high != kInfinity) {
    each_sum([&](Float& sum, int, int64_t)
                 CORTEN_INLINE_LAMBDA { sum = at_most(sum, splat(finish.high)); });
  }
  each_sum([&](Float& sum, int row, int64_t col)
               CORTEN_INLINE_LAMBDA { hn::StoreU(sum, kTag, c + row * c_stride + col); });
}

using TileFn = void(const GemmArgs&, const Tile&);

// What run_tiles needs of its tiles; a product with other tiles has a struct like it.
template <class Arithmetic>
struct WordTiles {
  static constexpr int kRows = Arithmetic::kRows;
  template <int kHeight, int kVectors>
  static constexpr TileFn* kTile = multiply_tile<Arithmetic, kHeight, kVectors>;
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
    Tile tile{.row = 0,
              .col = col,
              .cols = HWY_MIN(kTileCols, args.cols - col),
              .ahead = 0,
              .ahead_step = ahead_step};
    const int64_t vectors = (tile.cols + kLanes - 1) / kLanes;
    tile.ahead = reinterpret_cast<uintptr_t>(args.upcoming) +
                 col / kPanelCols * args.panel_stride * sizeof(float);
    for (int64_t index = 0; index < row_tiles; ++index) {
      const int64_t rows = short_rows + (index < tall_tiles ? 1 : 0);
      kTiles[(rows - 1) * kTileVectors + vectors - 1](args, tile);
      tile.row += rows;
      tile.ahead += steps * tile.ahead_step;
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
