// Exact integer sums on AVX2 without a dot product.
//
// Its quick multiplication of bytes gives 16-bit sums, which overflow. But a sum can only reach
// that far where large weights of one sign meet large activations. So the largest activation of
// each channel in a block of rows bounds the sums of a panel, and its words are cut into the
// longest runs that stay within 16 bits. Only the total of a run is widened.
//
// Activations around a zero of about 128 would make the runs short. So a matrix of them is first
// lowered: each channel loses its least value, and the sums get that part back. Where the runs are
// short all the same, as between rows with scales of their own, each word is widened alone.
#pragma once

#include "kernels/gemm.h"

namespace corten::kernels {

// The core's scratch, for which a program has room on any CPU, since it may move to another.
struct BytePairRuns {
  static int64_t bytes(int64_t rows, int64_t segments, int64_t depth) {
    const int64_t words = checked_add(checked_mul(segments, depth + 1),
                                      checked_mul(segments == 1 ? rows + 2 : 2, depth));
    return checked_add(checked_mul(words, sizeof(float)), sizeof(Head) + rows * sizeof(float*));
  }

  struct alignas(8) Head {
    std::array<int32_t, kPanelCols> taken;  // from each sum of the panel, by the lowering
    bool is_lowered;
    bool has_long_runs;
  };

  explicit BytePairRuns(const GemmArgs& args)
      : head(as<Head>(args.scratch)),
        rows(as<const float*>(args.scratch + sizeof(Head))),
        least(reinterpret_cast<float*>(rows + args.rows)),
        largest(least + args.depth),
        plan(reinterpret_cast<int32_t*>(largest + args.depth)),
        lowered(largest + args.depth + args.segments * (args.depth + 1)) {}

  Head* head;
  const float** rows;  // in `lowered`
  float* least;        // a row of each channel's least byte
  float* largest;      // likewise, after any lowering
  int32_t* plan;       // of the panel, as Runs or Singles makes it
  float* lowered;
};

// Whether there are enough rows to pay for finding the runs.
inline bool suits_byte_pairs(const GemmArgs& args) {
  return args.rows >= 8 && args.depth <= INT32_MAX;
}

// It exists on x86-64 alone, and needs AVX2.
GemmFn multiply_byte_pairs;

}  // namespace corten::kernels
