// The GEMM core's tiles, for any arithmetic on 32-bit words. Included once per target.
//
// An Arithmetic has the tag of its `Sums`, the `kRows` of its tallest tile, and `multiply_add` for
// a word of A in every lane and a vector of B. `kTaken` is as in IntegerEnding, and `kIsNarrow`
// says that a word holds several steps. It may have its own `accumulate` instead.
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

// A tile of one or two rows has this width everywhere, so that enough of its sums overlap.
inline constexpr int kLowTileVectors = 4;

// Between the rows of a tile that is kept in memory.
inline constexpr int64_t kStoredCols = kLowTileVectors * kLanes;

// The word at any alignment, in every lane.
HWY_INLINE Float splat_word(const float* from) {
  float word = 0;
  hwy::CopyBytes<sizeof(word)>(reinterpret_cast<const std::byte*>(from), &word);
  return splat(word);
}

// Walks through the weights that come next, a run in each panel. It makes one stream, which the
// hardware then follows too: several streams at once reach only two thirds of the bandwidth.
struct Fetcher {
  uintptr_t next;
  uintptr_t run_end;
  int64_t step;  // all in bytes
  int64_t run;
  int64_t panel;

  template <int kCount>
  HWY_INLINE void fetch() {
    unrolled<kCount>([&](int) CORTEN_INLINE_LAMBDA {
      __builtin_prefetch(reinterpret_cast<const void*>(next), 0, 2);
      next += step;
    });
    if (kIsWide && kCount > 0 && HWY_UNLIKELY(next >= run_end)) {
      asm volatile("");  // or GCC does this at every step, by conditional moves
      run_end += panel;
      next = run_end - run;
    }
  }
};

// For each step of a tall tile of the full width. A narrower one has less time to spare.
inline constexpr int kFetches = kIsWide ? 2 : 1;

// The first of `count` tiles below each other.
struct Tile {
  int64_t count;
  int64_t row;
  int64_t col;
  int64_t cols;
  Fetcher* fetcher;
};

// Where a part of a vector is dear to reach, a tile at the right edge goes through memory.
inline constexpr bool kHasMasks = HWY_TARGET == HWY_AVX3;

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
      Sum sum[1][1] = {{hn::Load(hn::ScalableTag<T>(), stored + row * kStoredCols + at)}};
      if constexpr (std::is_same_v<Sum, Float>) {
        if (args.resume) add_matrix(args.c, args.c_stride, sum, patch);
      }
      ending.end(sum, patch);
    }
  });
}

// Stores that miss wait for each other, so a tile asks for its part of the next call's output. A
// row that starts inside a line shares that line with the tile before it.
HWY_NOINLINE inline void fetch_outputs(const GemmArgs& args, const Tile& tile, int rows) {
  const auto fetch = [&](const float* corner, int64_t stride) CORTEN_INLINE_LAMBDA {
    const float* row = corner + tile.row * stride + tile.col + kPanelCols - 1;
    for (int left = rows; left > 0; --left, row += stride) fetch_run(row, kTileCols);
  };
  fetch(args.upcoming_c, args.c_stride);
  if (args.upcoming_addend != nullptr) fetch(args.upcoming_addend, args.finish.addend_stride);
}

// A segment of each of a tile's rows, from the word `offset` on.
template <int kRows>
HWY_INLINE auto rows_of(const GemmArgs& args, const Tile& tile, int64_t segment,
                        int64_t offset = 0) {
  std::array<const float*, kRows> a;
  unrolled<kRows>([&](int row) CORTEN_INLINE_LAMBDA {
    a[row] = args.a[segment * args.a_stride + tile.row + row] + args.a_offset + offset;
  });
  return a;
}

// Calls `step(sum, x, weights)` for each sum, with a word of its row and its vector of the step at
// `b`.
template <class Sum, int kRows, int kVectors, class Step>
HWY_INLINE void take_word(Sum (&sums)[kRows][kVectors],
                          const std::array<const float*, size_t{kRows}>& a, int64_t word,
                          const float* b, int64_t panel_stride, const Step& step) {
  Float weights[kVectors];
  unrolled<kVectors>([&](int vector) CORTEN_INLINE_LAMBDA {
    weights[vector] = hn::LoadU(kTag, b + panel_offset(vector * kLanes, panel_stride));
  });
  unrolled<kRows>([&](int row) CORTEN_INLINE_LAMBDA {
    const Float x = splat_word(a[row] + word);
    unrolled<kVectors>([&](int vector)
                           CORTEN_INLINE_LAMBDA { step(sums[row][vector], x, weights[vector]); });
  });
}

template <class Arithmetic, int kRows, int kVectors, class Sum>
HWY_INLINE void accumulate(const GemmArgs& args, const Tile& tile, Sum (&sums)[kRows][kVectors]) {
  const int64_t depth = args.depth;
  const int64_t panel_stride = args.panel_stride;
  const int64_t b_step = args.b_step;
  const float* b = args.b + panel_offset(tile.col, panel_stride);
  Fetcher fetcher = *tile.fetcher;
  for (int64_t segment = 0; segment < args.segments; ++segment) {
    const float* const* starts = args.a + segment * args.a_stride + tile.row;
    bool all_zero = std::is_same_v<Sum, Float>;
    unrolled<kRows>([&](int row)
                        CORTEN_INLINE_LAMBDA { all_zero = all_zero && starts[row] == args.zeros; });
    if (all_zero) {
      b += depth * b_step;
      continue;
    }
    const auto a = rows_of<kRows>(args, tile, segment, depth);

    // Counting up to 0 spares a register, of which x86 has none left here.
    for (int64_t k = -depth; k != 0; ++k, b += b_step) {
      // With few rows the loads have no time to spare, but narrow panels are too short for the
      // hardware to fetch ahead.
      if constexpr (kRows >= 3) {
        fetcher.fetch<kFetches * kVectors / kTileVectors>();
      } else if constexpr (Arithmetic::kIsNarrow) {
        fetcher.fetch<(kVectors * kLanes + kPanelCols - 1) / kPanelCols>();
      }
      asm("" : "+r"(b), "+r"(fetcher.next));  // or GCC works out their last values for each tile
      take_word(sums, a, k, b, panel_stride,
                [](Sum& sum, Float x, Float weights)
                    CORTEN_INLINE_LAMBDA { sum = Arithmetic::multiply_add(x, weights, sum); });
    }
  }
  tile.fetcher->next = fetcher.next;
  tile.fetcher->run_end = fetcher.run_end;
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

  // Several tiles at the edge are ended at once, which shares the set-up.
  constexpr int kEdgeRows = kHasMasks ? 0 : 8 * kRows;
  HWY_ALIGN std::array<hn::TFromV<Sum>, kEdgeRows * kStoredCols> edge;
  int stored = 0;

  for (int64_t left = tile.count; left > 0; --left, tile.row += kRows) {
    const Patch<Last> patch{tile.row, tile.col, kRows, last};
    if (kRows >= 3 && HWY_UNLIKELY(args.upcoming_c != nullptr)) fetch_outputs(args, tile, kRows);
    Sum sums[kRows][kVectors];
    ending.start(sums);

    if constexpr (requires { Arithmetic::accumulate(args, tile, sums); }) {
      Arithmetic::accumulate(args, tile, sums);
    } else {
      accumulate<Arithmetic>(args, tile, sums);
    }

    if constexpr (std::is_same_v<Sum, Float>) {
      if (args.resume && is_direct) add_matrix(args.c, args.c_stride, sums, patch);
    }
    if (HWY_LIKELY(is_direct)) {
      ending.end(sums, patch);
    } else {
      for_each_sum(sums, [&](Sum sum, int row, int vector) CORTEN_INLINE_LAMBDA {
        hn::Store(sum, kSums, &edge[(stored + row) * kStoredCols + vector * kLanes]);
      });
      stored += kRows;
      if (stored < kEdgeRows && left > 1) continue;
      store_edge(args, {1, tile.row + kRows - stored, tile.col, tile.cols, nullptr}, stored,
                 edge.data(), Arithmetic::kTaken);
      stored = 0;
    }
  }
}

using TileFn = void(const GemmArgs&, const Tile&);

// What run_tiles needs of its tiles; a product with other tiles has a struct like it.
template <class Arithmetic, int kTallest = Arithmetic::kRows, int kVectors = kTileVectors>
struct WordTiles {
  static constexpr int kRows = kTallest;
  static constexpr int kWidest = kVectors;
  static constexpr int kFetchesPerStep = kFetches;
  template <int kHeight, int kWidth>
  static constexpr TileFn* kTile = multiply_tiles<Arithmetic, kHeight, kWidth>;
};

// By (rows - 1) * Tiles::kWidest + vectors - 1.
template <class Tiles, int... kIndex>
constexpr std::array<TileFn*, sizeof...(kIndex)> list_tiles(
    std::integer_sequence<int, kIndex...> /*all*/) {
  return {Tiles::template kTile<kIndex / Tiles::kWidest + 1, kIndex % Tiles::kWidest + 1>...};
}

// Computes the columns from `first_col`, which starts a panel, to `end_col`.
template <class Tiles>
HWY_INLINE void run_tiles(const GemmArgs& args, int64_t first_col, int64_t end_col) {
  static constexpr auto kTiles =
      list_tiles<Tiles>(std::make_integer_sequence<int, Tiles::kRows * Tiles::kWidest>());
  // Rows are shared out evenly, because a tile of one or two rows waits on its loads.
  const int64_t row_tiles = (args.rows + Tiles::kRows - 1) / Tiles::kRows;
  const int64_t short_rows = row_tiles == 1 ? args.rows : args.rows / row_tiles;
  const int64_t tall_tiles = args.rows - short_rows * row_tiles;

  // The tiles of a column fetch the panels that will take its place, evenly over all their steps,
  // which asks the least of the memory. A step leaves out no line.
  constexpr int64_t kCols = Tiles::kWidest * kLanes;
  constexpr int64_t kLine = kPanelCols * sizeof(float);
  const int64_t run = args.upcoming_floats * int64_t{sizeof(float)};
  const int64_t panel = args.panel_stride * int64_t{sizeof(float)};
  const int64_t fetches =
      row_tiles * HWY_MAX(args.segments * args.depth, 1) * Tiles::kFetchesPerStep;
  const int64_t step =
      args.rows < 3
          ? kLine
          : HWY_MIN(kLine, (HWY_MAX(kCols / kPanelCols, 1) * run + fetches - 1) / fetches);

  for (int64_t col = first_col; col < end_col; col += kCols) {
    const int64_t next = HWY_MAX(col + kCols, col + kPanelCols);
    auto first = reinterpret_cast<uintptr_t>(
        next < args.cols ? args.b + panel_offset(next & -kPanelCols, args.panel_stride)
                         : args.upcoming);
    // A lone tile of one panel already reads B as one stream, and only needs to keep ahead of it.
    if (kCols == kPanelCols && row_tiles == 1 && run == panel) {
      first =
          reinterpret_cast<uintptr_t>(args.b + panel_offset(col, args.panel_stride)) + 16 * kLine;
    }
    Fetcher fetcher{first, run > 0 ? first + run : UINTPTR_MAX, step, run, panel};
    Tile tile{0, 0, col, HWY_MIN(kCols, args.cols - col), &fetcher};
    const int64_t vectors = (tile.cols + kLanes - 1) / kLanes;
    for (const int64_t rows : {short_rows + 1, short_rows}) {
      tile.count = rows > short_rows ? tall_tiles : row_tiles - tall_tiles;
      if (tile.count == 0) continue;
      kTiles[(rows - 1) * Tiles::kWidest + vectors - 1](args, tile);
      tile.row += tile.count * rows;
    }
  }
}

template <class Tiles>
HWY_INLINE void run_tiles(const GemmArgs& args) {
  run_tiles<Tiles>(args, 0, args.cols);
}

template <class Arithmetic>
void gemm(const GemmArgs& args) {
  run_tiles<WordTiles<Arithmetic>>(args);
}

}  // namespace corten::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
