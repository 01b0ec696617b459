// The element types of 8 bits or fewer that C++ has no arithmetic for. No kernel knows them: the
// builder converts them with tables and formulas.
#pragma once

#include <cstdint>

#include "corten/dtype.h"

namespace corten {

constexpr bool is_small(DType type) { return type >= DType::kFloat8E4M3FN; }

// The bits that an element takes in an ONNX file.
constexpr int bits_of(DType type) {
  if (type == DType::kInt2 || type == DType::kUInt2) return 2;
  if (type == DType::kInt4 || type == DType::kUInt4 || type == DType::kFloat4E2M1) return 4;
  return 8 * size_of(type);
}

// Of an integer type or bool.
constexpr bool is_signed(DType type) {
  return type == DType::kInt2 || type == DType::kInt4 || type == DType::kInt8 ||
         type == DType::kInt16 || type == DType::kInt32 || type == DType::kInt64;
}

// Of an integer type of at most 32 bits, or bool.
constexpr double highest_of(DType type) {
  const int bits = type == DType::kBool ? 1 : bits_of(type) - (is_signed(type) ? 1 : 0);
  return static_cast<double>((int64_t{1} << bits) - 1);
}
constexpr double lowest_of(DType type) { return is_signed(type) ? -highest_of(type) - 1 : 0; }

// A small float with a sign, subnormals and a zero. Codes are given without their sign.
struct SmallFloat {
  int fraction_bits;
  int bias;
  int sign;      // the bit
  int largest;   // finite
  int infinity;  // the code of what is too large, which is NaN or the largest if there is none
  int nan;       // equal to `sign` where it takes the place of minus zero
};

constexpr SmallFloat format_of(DType type) {
  switch (type) {
    case DType::kFloat8E4M3FN: return {3, 7, 0x80, 0x7E, 0x7F, 0x7F};
    case DType::kFloat8E4M3FNUZ: return {3, 8, 0x80, 0x7F, 0x80, 0x80};
    case DType::kFloat8E5M2: return {2, 15, 0x80, 0x7B, 0x7C, 0x7E};
    case DType::kFloat8E5M2FNUZ: return {2, 16, 0x80, 0x7F, 0x80, 0x80};
    default: return {1, 1, 0x8, 0x7, 0x7, 0};  // float4, which has no NaN
  }
}

// The value of a byte that holds an element of a small type in its low bits.
double small_value(DType type, uint8_t byte);

}  // namespace corten
