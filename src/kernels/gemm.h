// The GEMM core: rows of A, reached through pointers, against packed B.
//
// Packed B is [panels, depth, 16]: panels of 16 columns, one cache line per step of the sum. Every
// instruction set reads this one layout. Each output is a chain of multiply-adds in depth order, so
// its bits do not depend on how rows and columns are divided. A long sum is cut into passes by its
// depth alone, and their chains are added, which also loses less than one chain would.
//
// Narrower types travel in the same 32-bit words, two or four steps of the sum to a word, so all
// that surrounds the core is the same for them. See narrow.h.
#pragma once

#include <limits>

#include "kernels/kernel.h"

namespace corten::kernels {

inline constexpr int64_t kPanelCols = 16;
inline constexpr int64_t kTileRows = 6;

// How far a column's words lie from those of a column that starts a panel.
constexpr int64_t panel_offset(int64_t col, int64_t panel_stride) {
  const auto place = static_cast<uint64_t>(col);  // which divides by a shift
  return static_cast<int64_t>(place / kPanelCols * panel_stride + place % kPanelCols);
}

// The most steps of a float32 sum that one pass over the rows takes: a strip of B and the strip
// being fetched then leave half of L2 to A.
inline constexpr int64_t kPassDepth = 768;

// Asks for a run of floats to be brought into L2.
inline void fetch_run(const float* run, int64_t floats) {
  for (int64_t at = 0; at < floats; at += kPanelCols) {
    __builtin_prefetch(run + at, 0, 2);
    asm volatile("");  // GCC drops a function that only prefetches
  }
}

// The same for runs that start `stride` apart.
inline void fetch_runs(const float* first, int64_t count, int64_t stride, int64_t floats) {
  if (stride <= floats) return fetch_run(first, (count - 1) * stride + floats);
  for (int64_t index = 0; index < count; ++index) fetch_run(first + index * stride, floats);
}

// What is done to a sum while it is still in a register, in this order.
struct Finish {
  const float* scale = nullptr;  // one per column
  const float* bias = nullptr;   // likewise
  const float* addend = nullptr;
  int64_t addend_stride = 0;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();

  Finish from_column(int64_t col) const {
    const auto moved = [&](const float* row) { return row != nullptr ? row + col : nullptr; };
    return {moved(scale), moved(bias), moved(addend), addend_stride, low, high};
  }

  float operator()(float sum, int64_t row, int64_t col) const {
    if (scale != nullptr) sum *= scale[col];
    if (bias != nullptr) sum += bias[col];
    if (addend != nullptr) sum += addend[row * addend_stride + col];
    if (sum < low) sum = low;
    return high < sum ? high : sum;
  }
};

struct IntegerFinish;
struct PairTerms;
struct WeightBlocks;

struct GemmArgs {
  int64_t rows;
  int64_t cols;
  // A row of A is `segments` runs of `depth` elements: run s of row r starts at
  // a[s * a_stride + r] + a_offset. A convolution has a segment per tap of its window.
  const float* const* a;
  int64_t a_stride;
  int64_t a_offset;
  int64_t segments;
  int64_t depth;
  const float* zeros;  // runs that start here hold only zeros, and may be skipped
  const float* b;
  int64_t panel_stride;
  float* c;
  int64_t c_stride;
  bool resume;  // the values in C are added to the sums, before the finish
  Finish finish;
  // The weights that come next, to be fetched under this arithmetic: runs of `upcoming_floats` at
  // the same panel stride. They need not exist.
  const float* upcoming;
  int64_t upcoming_floats;
  int64_t b_step = kPanelCols;  // another lets a matrix of whole panels be read where it is
  const IntegerFinish* integers = nullptr;  // for integer sums, in place of C and `finish`
  const WeightBlocks* blocks = nullptr;
  const PairTerms* pairs = nullptr;
  std::byte* scratch = nullptr;  // for integer sums; see BytePairRuns
  bool has_same_rows = false;    // as the last call with this scratch
  // The next call's C and addend, or null. They need not exist.
  const float* upcoming_c = nullptr;
  const float* upcoming_addend = nullptr;
};

using GemmFn = void(const GemmArgs&);
GemmFn gemm_plain;
extern const Variants<GemmFn> kGemm;

// The same bits for one segment and a few rows, against whole panels that lie side by side. It
// walks along a few rows of B at a time, because the hardware cannot follow a stream for each.
inline constexpr int64_t kMaxStreamingRows = 3;
extern const Variants<GemmFn> kStreamingGemm;

// The same bits for one segment of a few steps, which cost less than writing their sums does. It
// writes a few rows from end to end.
inline constexpr int64_t kMaxShallowDepth = 8;
extern const Variants<GemmFn> kShallowGemm;

}  // namespace corten::kernels
