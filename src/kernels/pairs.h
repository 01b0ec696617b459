// Float32 products with a quarter fewer multiplications, for CPUs whose adders work beside their
// multipliers. Two of every four steps of a sum are paired, by Winograd's inner product:
//
//   a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1
//
// The last two terms are summed once per row and once per column. Every other pair uses
// -(a0 - b1)(a1 - b0) instead, so that they cancel and do not grow with the depth.
//
// The additions are only accurate between numbers of like size. So each row and column is scaled to
// one size by a power of two, and whatever that does not even out runs on the plain core. The
// choice is made row by row, so a row's bits do not depend on the others.
//
// Convolutions are not paired. Their inputs are often mostly zeros, which a plain sum adds exactly
// and pairs do not; that doubled the error of a real ResNet.
#pragma once

#include "kernels/gemm.h"

namespace corten::kernels {

// The depth is a multiple of this.
inline constexpr int64_t kPairPeriod = 8;

// Scaled rows are stored a pass at a time, always this far apart, so that a tile needs one pointer
// for all of its rows. The added line spreads them over the sets of the cache.
inline constexpr int64_t kPairedRowStride = kPassDepth + kPanelCols;

// The root mean square to which rows and columns are scaled. It is small, so that scaling a column
// does not make a sum overflow.
inline constexpr float kPairedSize = 0x1p-8F;

// In place of a scale, for a row that must run on the plain core.
inline constexpr float kUnpaired = -1;

// What is known of a packed B. It lies before the first panel, where the step before fetches it.
template <class Float>
struct PairedColumns {
  PairedColumns(Float* terms, int64_t panels)
      : may_pair(terms),
        scales(terms + kPanelCols),
        offsets(scales + panels * kPanelCols),
        weights(offsets + panels * kPanelCols) {}
  static int64_t floats(int64_t panels, int64_t depth) {
    return (panels * 2 + 1) * kPanelCols + round_up(depth, kPanelCols);
  }

  Float* may_pair;  // 0 or 1
  Float* scales;    // by column: what undoes its scaling
  Float* offsets;   // by column: minus the sum of its b0 b1
  Float* weights;   // by step: the mean square of B there, over that of all of B
};

// Writes PairedColumns at `terms`, and scales the columns of the packed B that follows them.
void pair_columns(int64_t panels, int64_t depth, float* terms);

// Rows of A are scaled into [passes, rows, kPairedRowStride].
struct PairRowsArgs {
  int64_t rows;
  const float* const* a;
  int64_t depth;
  const float* weights;
  int64_t pass_depth;  // a multiple of kPanelCols
  float* scaled;
  float* scales;  // as for columns; kUnpaired for a row that must not be paired
  float* offsets;
};

// Each starts at the first row or column of the GemmArgs.
struct PairTerms {
  const float* rows;
  const float* row_scales;  // null unless the sums end here
  const float* row_offsets;
  const float* column_offsets;
};

struct PairedCore {
  void (*pair_rows)(const PairRowsArgs&);
  GemmFn* gemm;  // reads A from the terms
};

// Null where there are too few registers for it to gain.
extern const Variants<const PairedCore> kPairedCore;

}  // namespace corten::kernels
