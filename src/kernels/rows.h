// Routines that each look at a whole row: softmax, normalisation and reduction.
#pragma once

#include "base/operations.h"
#include "kernels/copy.h"

namespace corten::kernels {

// out = softmax(in * scale + mask). `in` and `out` are dense, and may be the same.
struct SoftmaxArgs {
  float* out;
  const float* in;
  int64_t rows;
  int64_t cols;
  float scale = 1;
  const float* mask = nullptr;
  int64_t mask_stride = 0;
  int64_t mask_step = 1;         // along a row: 0 or 1
  bool nan_to_zero = false;      // for rows in which everything is masked
  bool mask_replaces = false;    // where it is not 0, it takes the place of the scaled input
  bool gives_logarithm = false;  // only with none of the above, and `out` apart from `in`
  CopyFn* copy = nullptr;        // likewise; with it, short rows are turned into lanes
};

// out = (in - mean) / sqrt(variance + epsilon) * scale + bias, over dense rows. Unless `centred`,
// the mean counts as zero. `scale` and `bias` may be null. They have an element for each column, or
// else are by row and repeat after `period` rows.
struct NormArgs {
  float* out;
  const float* in;
  int64_t rows;
  int64_t cols;
  const float* scale;
  const float* bias;
  float epsilon;
  bool centred;
  int64_t period;  // or 0
  int64_t first_row;

  int64_t place_of(int64_t row, int64_t col) const {
    return period > 0 ? (first_row + row) % period : col;
  }
};

// out[i] = op over r < length of in[i * length + r], or, if `across` is not 0, of
// in[r * across + i]. Float sums are kept in double.
struct ReduceArgs {
  ReduceOp op;
  DType type;
  std::byte* out;
  const std::byte* in;
  int64_t count;
  int64_t length;
  int64_t across;
  bool of_squares = false;  // for a float32 sum or mean; each is rounded to float32
};

// out[row] = the dot product of `vector` and that row of `matrix`.
struct DotArgs {
  float* out;
  const float* vector;
  const float* matrix;
  int64_t row_stride;
  int64_t rows;
  int64_t depth;
};

// The largest element of a matrix with contiguous rows, or the largest magnitude; NaN if it has
// one.
struct LargestArgs {
  const float* matrix;
  int64_t row_stride;
  int64_t rows;
  int64_t cols;
  bool is_magnitude;
};

// For each dense row, out[row] is a pair: the least and the greatest of 0 and its elements, or NaNs
// if it has one.
struct RangeArgs {
  float* out;
  const float* in;
  int64_t rows;
  int64_t cols;
};

// The largest `count` of a reduction across rows.
inline constexpr int64_t kMaxReducedAcross = 256;

using SoftmaxFn = void(const SoftmaxArgs&);
using NormFn = void(const NormArgs&);
using ReduceFn = void(const ReduceArgs&);

using RangeFn = void(const RangeArgs&);
using DotFn = void(const DotArgs&);
using LargestFn = float(const LargestArgs&);
SoftmaxFn softmax_plain;
NormFn norm_plain;
ReduceFn reduce_plain;
RangeFn range_plain;

extern const Variants<SoftmaxFn> kSoftmaxRows;
extern const Variants<DotFn> kDotRows;      // it has no plain build
extern const Variants<LargestFn> kLargest;  // nor has this
extern const Variants<NormFn> kNormRows;
extern const Variants<ReduceFn> kReduce;
extern const Variants<RangeFn> kRangeRows;

}  // namespace corten::kernels
