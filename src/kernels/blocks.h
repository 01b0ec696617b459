// The GEMM core on weights of 4 or 8 bits that have a scale for each block of a column.
//
// A weight is (code - zero) * scale. Codes fill the bytes of a word in order, low bits first. They
// are multiplied by float32, as exactly as the float32 weights would be, or by rows that
// have been quantized to int8 in the same blocks.
#pragma once

#include "kernels/gemm.h"

namespace corten::kernels {

struct WeightBlocks {
  int64_t bits = 0;
  int64_t size = 0;
  int64_t count = 0;       // in a column
  bool has_zeros = false;  // else a zero is the middle code
  // [panels, count, 16]
  const float* scales = nullptr;
  const uint8_t* zeros = nullptr;

  bool is_valid() const {
    return (bits == 4 || bits == 8) && size > 0 && size <= INT32_MAX && size * bits % 32 == 0;
  }
  int64_t block_words() const { return size * bits / 32; }
  int64_t words() const { return checked_mul(count, block_words()); }

  // A block of a quantized row has its scale and the sum of its elements, both float32, and then
  // the elements. Against 4 bits, each eight of them have the even ones first.
  static constexpr int64_t kHeadWords = 2;
  int64_t quantized_words() const { return kHeadWords + size / 4; }

  // From a column that starts a panel.
  WeightBlocks at(int64_t col, std::byte* all_scales, std::byte* all_zeros) const {
    return {bits,
            size,
            count,
            has_zeros,
            as<float>(all_scales) + col * count,
            has_zeros ? as<uint8_t>(all_zeros) + col * count : nullptr};
  }
};

// Quantizes `blocks.count` blocks that follow each other. Their size is a multiple of 8.
using QuantizeBlocksFn = void(const WeightBlocks& blocks, const float* in, float* out);
QuantizeBlocksFn quantize_blocks_plain;
extern const Variants<QuantizeBlocksFn> kQuantizeBlocks;

// Each takes one segment, in one pass. The last needs host::DotProducts.
GemmFn block_gemm_plain;
GemmFn quantized_block_gemm_plain;
extern const Variants<GemmFn> kBlockGemm;
extern const Variants<GemmFn> kQuantizedBlockGemm;
extern const Variants<GemmFn> kQuantizedBlockDotGemm;

}  // namespace corten::kernels
