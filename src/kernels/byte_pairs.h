// Exact integer sums on AVX2 without a dot product.
//
// Its quick multiplication of bytes adds neighbours in 16 bits, which saturate. But a sum can only
// reach that far where large weights of one sign meet large activations, and the order of an
// integer sum is free. So the words of a panel are sorted by how they can safely be multiplied,
// once for any rows and once for rows that stay under 128, as most do after a ReLU.
#pragma once

#include "kernels/gemm.h"

namespace corten::kernels {

// The core's scratch, for which a program has room on any CPU, since it may move to another.
struct BytePairLists {
  enum Way : uint8_t {
    kFours,    // the word and the next share their 16-bit sums
    kTwos,     // the word has 16-bit sums of its own
    kWidened,  // its bytes are widened first
    kWays
  };
  static constexpr int32_t kSegmentEnd = -1;

  static int64_t bytes(int64_t rows, int64_t segments, int64_t depth) {
    return checked_add(checked_mul(checked_mul(segments, depth + 1), 2 * kWays * sizeof(int32_t)),
                       rows);
  }

  explicit BytePairLists(const GemmArgs& args)
      : words_(as<int32_t>(args.scratch)), length_(args.segments * (args.depth + 1)) {}

  // Words, counted from the start of their segment. kSegmentEnd follows those of each segment.
  int32_t* list(bool for_small_rows, int way) const {
    return words_ + ((for_small_rows ? kWays : 0) + way) * length_;
  }
  bool* is_small_row() const { return reinterpret_cast<bool*>(words_ + 2 * kWays * length_); }

 private:
  int32_t* words_;
  int64_t length_;
};

// Whether there are enough rows to pay for the sorting.
inline bool suits_byte_pairs(const GemmArgs& args) {
  return args.rows >= 8 && args.depth <= INT32_MAX;
}

// It exists on x86-64 alone, and needs AVX2.
GemmFn multiply_byte_pairs;

}  // namespace corten::kernels
