// Element types.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#pragma GCC visibility push(default)
namespace corten {

// The numbers are those of ONNX's TensorProto.DataType.
enum class DType : uint8_t {
  kFloat32 = 1,
  kUInt8 = 2,
  kInt8 = 3,
  kUInt16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUInt32 = 12,
  kUInt64 = 13,
  kBFloat16 = 16,
  // Each of these takes one byte, in its low bits, as in the ml_dtypes package.
  kFloat8E4M3FN = 17,
  kFloat8E4M3FNUZ = 18,
  kFloat8E5M2 = 19,
  kFloat8E5M2FNUZ = 20,
  kUInt4 = 21,
  kInt4 = 22,
  kFloat4E2M1 = 23,
  kFloat8E8M0 = 24,
  kUInt2 = 25,
  kInt2 = 26,
};

// Storage for the two 16-bit float formats, which not every target of the compiler has.
struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

// Bytes per element; 0 for a number that is no DType.
constexpr int size_of(DType type) {
  switch (type) {
    case DType::kBool:
    case DType::kInt8:
    case DType::kUInt8: return 1;
    case DType::kInt16:
    case DType::kUInt16:
    case DType::kFloat16:
    case DType::kBFloat16: return 2;
    case DType::kInt32:
    case DType::kUInt32:
    case DType::kFloat32: return 4;
    case DType::kInt64:
    case DType::kUInt64:
    case DType::kFloat64: return 8;
    default: return type >= DType::kFloat8E4M3FN && type <= DType::kInt2 ? 1 : 0;
  }
}

constexpr bool is_float(DType type) {
  return type == DType::kFloat32 || type == DType::kFloat64 || type == DType::kFloat16 ||
         (type >= DType::kBFloat16 && type <= DType::kFloat8E5M2FNUZ) ||
         type == DType::kFloat4E2M1 || type == DType::kFloat8E8M0;
}

// NumPy's or ml_dtypes' name for the type, such as "float32".
std::string_view name_of(DType type);

template <class T>
constexpr DType dtype_of() {
  using U = std::remove_cv_t<T>;
  if constexpr (std::is_same_v<U, float>) {
    return DType::kFloat32;
  } else if constexpr (std::is_same_v<U, double>) {
    return DType::kFloat64;
  } else if constexpr (std::is_same_v<U, Float16>) {
    return DType::kFloat16;
  } else if constexpr (std::is_same_v<U, BFloat16>) {
    return DType::kBFloat16;
  } else if constexpr (std::is_same_v<U, bool>) {
    return DType::kBool;
  } else {
    static_assert(std::is_integral_v<U> && sizeof(U) <= 8, "not a tensor element type");
    constexpr bool kSigned = std::is_signed_v<U>;
    if (sizeof(U) == 1) return kSigned ? DType::kInt8 : DType::kUInt8;
    if (sizeof(U) == 2) return kSigned ? DType::kInt16 : DType::kUInt16;
    if (sizeof(U) == 4) return kSigned ? DType::kInt32 : DType::kUInt32;
    return kSigned ? DType::kInt64 : DType::kUInt64;
  }
}

}  // namespace corten
#pragma GCC visibility pop
