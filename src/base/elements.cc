#include "base/elements.h"

#include <algorithm>

namespace corten {
namespace {

// Rounds once, straight from the double, to a 16-bit format with `kFraction` stored bits.
template <int kFraction>
uint16_t round_to_16_bits(double value) {
  constexpr int kBias = (1 << (14 - kFraction)) - 1;
  constexpr uint64_t kInfinity = uint64_t{2 * kBias + 1} << kFraction;
  const auto bits = std::bit_cast<uint64_t>(value);
  const uint64_t sign = bits >> 63 << 15;
  if (std::isnan(value)) return sign | kInfinity | (1U << (kFraction - 1));

  const int exponent = static_cast<int>(bits >> 52 & 0x7FF) - 1023 + kBias;
  const int dropped = 52 - kFraction + std::max(0, 1 - exponent);
  if (dropped > 53) return sign;
  const uint64_t significand = (bits & ((uint64_t{1} << 52) - 1)) | uint64_t{1} << 52;
  const uint64_t odd = significand >> dropped & 1;
  const uint64_t rounded = (significand + (uint64_t{1} << (dropped - 1)) - 1 + odd) >> dropped;
  // The leading one of `rounded`, and any carry, add to the exponent field.
  const uint64_t magnitude =
      (static_cast<uint64_t>(std::max(0, exponent - 1)) << kFraction) + rounded;
  return sign | std::min(magnitude, kInfinity);
}

}  // namespace

std::string_view name_of(DType type) {
  switch (type) {
    case DType::kFloat32: return "float32";
    case DType::kFloat64: return "float64";
    case DType::kFloat16: return "float16";
    case DType::kBFloat16: return "bfloat16";
    case DType::kBool: return "bool";
    case DType::kInt8: return "int8";
    case DType::kInt16: return "int16";
    case DType::kInt32: return "int32";
    case DType::kInt64: return "int64";
    case DType::kUInt8: return "uint8";
    case DType::kUInt16: return "uint16";
    case DType::kUInt32: return "uint32";
    case DType::kUInt64: return "uint64";
    case DType::kFloat8E4M3FN: return "float8_e4m3fn";
    case DType::kFloat8E4M3FNUZ: return "float8_e4m3fnuz";
    case DType::kFloat8E5M2: return "float8_e5m2";
    case DType::kFloat8E5M2FNUZ: return "float8_e5m2fnuz";
    case DType::kUInt4: return "uint4";
    case DType::kInt4: return "int4";
    case DType::kFloat4E2M1: return "float4_e2m1fn";
    case DType::kFloat8E8M0: return "float8_e8m0fnu";
    case DType::kUInt2: return "uint2";
    case DType::kInt2: return "int2";
  }
  return "unknown";
}

float widen(Float16 value) {
  const uint32_t exponent = value.bits >> 10 & 0x1F;
  const uint32_t fraction = value.bits & 0x3FF;
  const uint32_t wide_exponent = exponent == 0x1F ? 0xFF : exponent + 127 - 15;
  const float magnitude = exponent == 0
                              ? static_cast<float>(fraction) * 0x1p-24F
                              : std::bit_cast<float>(wide_exponent << 23 | fraction << 13);
  return (value.bits & 0x8000) != 0 ? -magnitude : magnitude;
}

Float16 to_float16(double value) { return {round_to_16_bits<10>(value)}; }
BFloat16 to_bfloat16(double value) { return {round_to_16_bits<7>(value)}; }

}  // namespace corten
