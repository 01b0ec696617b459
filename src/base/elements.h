// Converting single elements, and turning a DType into a C++ type.
#pragma once

#include <bit>
#include <cmath>
#include <limits>
#include <optional>

#include "base/fail.h"
#include "corten/dtype.h"

namespace corten {

// The DType with ONNX's number `code`, if Corten has one.
inline std::optional<DType> dtype_from_code(int64_t code) {
  if (code < 0 || code > 255 || size_of(static_cast<DType>(code)) == 0) return std::nullopt;
  return static_cast<DType>(code);
}

// Calls `function(T{})`, where T stores `type`, which is not one of the small types.
template <class Function>
decltype(auto) visit_type(DType type, const Function& function) {
  switch (type) {
    case DType::kFloat32: return function(float{});
    case DType::kFloat64: return function(double{});
    case DType::kFloat16: return function(Float16{});
    case DType::kBFloat16: return function(BFloat16{});
    case DType::kBool: return function(bool{});
    case DType::kInt8: return function(int8_t{});
    case DType::kInt16: return function(int16_t{});
    case DType::kInt32: return function(int32_t{});
    case DType::kInt64: return function(int64_t{});
    case DType::kUInt8: return function(uint8_t{});
    case DType::kUInt16: return function(uint16_t{});
    case DType::kUInt32: return function(uint32_t{});
    case DType::kUInt64: return function(uint64_t{});
    default: fail(ErrorKind::kUnsupported, "elements of ", type, " are not supported here");
  }
}

float widen(Float16 value);
inline float widen(BFloat16 value) { return std::bit_cast<float>(uint32_t{value.bits} << 16); }

// Both round to the nearest value, ties to even.
Float16 to_float16(double value);
BFloat16 to_bfloat16(double value);

// ONNX's Cast. Where that leaves a float too large for an integer undefined, this saturates at
// 32 or 64 bits and then wraps; NaN gives 0.
template <class To, class From>
To convert(From value) {
  if constexpr (std::is_class_v<From>) {
    return convert<To>(widen(value));
  } else if constexpr (std::is_same_v<To, Float16>) {
    return to_float16(static_cast<double>(value));
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return to_bfloat16(static_cast<double>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != From{0};
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Wide = std::conditional_t<(sizeof(To) < 4), int32_t, To>;
    using Limits = std::numeric_limits<Wide>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return static_cast<To>(Limits::min());
    if (value >= static_cast<From>(Limits::max())) return static_cast<To>(Limits::max());
    return static_cast<To>(static_cast<Wide>(value));
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace corten
