// The elementwise and reducing operations, named once for the graph and the kernels.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "corten/dtype.h"

namespace corten {

// X(enumerator, name, operands, smooth). A smooth operation may run with subnormals flushed to
// zero: it does not magnify the difference, as a logarithm, a quotient or a comparison would.
//
// quantize(x, scale, zero) gives uint8, and dequantize(scale, zero, x) takes either 8-bit type; all
// else about them is float32. recenter turns int8 into uint8 by adding 128, and back.
#define CORTEN_MAP_OPS(X)              \
  X(kCast, cast, 1, false)             \
  X(kNeg, neg, 1, true)                \
  X(kAbs, abs, 1, true)                \
  X(kFloor, floor, 1, false)           \
  X(kCeil, ceil, 1, false)             \
  X(kRound, round, 1, false)           \
  X(kSqrt, sqrt, 1, false)             \
  X(kExp, exp, 1, false)               \
  X(kLog, log, 1, false)               \
  X(kSin, sin, 1, true)                \
  X(kCos, cos, 1, true)                \
  X(kTan, tan, 1, false)               \
  X(kAsin, asin, 1, false)             \
  X(kAcos, acos, 1, false)             \
  X(kAtan, atan, 1, false)             \
  X(kSinh, sinh, 1, false)             \
  X(kCosh, cosh, 1, false)             \
  X(kAsinh, asinh, 1, false)           \
  X(kAcosh, acosh, 1, false)           \
  X(kAtanh, atanh, 1, false)           \
  X(kTanh, tanh, 1, true)              \
  X(kSigmoid, sigmoid, 1, true)        \
  X(kErf, erf, 1, true)                \
  X(kSilu, silu, 1, true)              \
  X(kTanhGelu, tanh_gelu, 1, true)     \
  X(kElu, elu, 1, true)                \
  X(kGelu, gelu, 1, true)              \
  X(kHardSwish, hard_swish, 1, true)   \
  X(kLeaky, leaky, 2, true)            \
  X(kAdd, add, 2, true)                \
  X(kSub, sub, 2, true)                \
  X(kMul, mul, 2, true)                \
  X(kDiv, div, 2, false)               \
  X(kRem, rem, 2, false)               \
  X(kPow, pow, 2, false)               \
  X(kMin, min, 2, true)                \
  X(kMax, max, 2, true)                \
  X(kEqual, equal, 2, false)           \
  X(kLess, less, 2, false)             \
  X(kLessEqual, less_equal, 2, false)  \
  X(kAnd, bit_and, 2, true)            \
  X(kOr, bit_or, 2, true)              \
  X(kXor, bit_xor, 2, true)            \
  X(kShiftLeft, shift_left, 2, true)   \
  X(kShiftRight, shift_right, 2, true) \
  X(kSelect, select, 3, true)          \
  X(kQuantize, quantize, 3, false)     \
  X(kDequantize, dequantize, 3, false) \
  X(kRecenter, recenter, 1, false)

enum class MapOp : uint8_t {
#define CORTEN_ENUMERATOR(enumerator, name, operands, smooth) enumerator,
  CORTEN_MAP_OPS(CORTEN_ENUMERATOR)
#undef CORTEN_ENUMERATOR
};

struct MapOpTraits {
  std::string_view name;
  int operands;
  bool smooth;
};

inline constexpr std::array kMapOps = {
#define CORTEN_TRAITS(enumerator, name, operands, smooth) MapOpTraits{#name, operands, smooth},
    CORTEN_MAP_OPS(CORTEN_TRAITS)
#undef CORTEN_TRAITS
};

constexpr const MapOpTraits& traits_of(MapOp op) { return kMapOps[static_cast<size_t>(op)]; }

constexpr bool is_comparison(MapOp op) {
  return op == MapOp::kEqual || op == MapOp::kLess || op == MapOp::kLessEqual;
}

constexpr bool is_logical(MapOp op) { return op >= MapOp::kAnd && op <= MapOp::kXor; }

constexpr bool is_byte(DType type) { return type == DType::kUInt8 || type == DType::kInt8; }

// The types that go with a last operand of `type`. A cast may have any result.
constexpr DType operand_type(MapOp op, int operand, DType type) {
  if (op == MapOp::kDequantize && operand < 2) return DType::kFloat32;
  return op == MapOp::kSelect && operand == 0 ? DType::kBool : type;
}
constexpr DType result_type(MapOp op, DType type) {
  if (op == MapOp::kDequantize) return DType::kFloat32;
  if (op == MapOp::kRecenter && type == DType::kUInt8) return DType::kInt8;
  if (op == MapOp::kRecenter || op == MapOp::kQuantize) return DType::kUInt8;
  return is_comparison(op) ? DType::kBool : type;
}

// Whether `op` is defined for a last operand of `type`.
constexpr bool takes(MapOp op, DType type) {
  if (op == MapOp::kCast || op == MapOp::kSelect || op == MapOp::kEqual) return true;
  if (op == MapOp::kQuantize || op == MapOp::kLeaky) return type == DType::kFloat32;
  if (op == MapOp::kDequantize || op == MapOp::kRecenter) return is_byte(type);
  if (type == DType::kBool) return is_logical(op);
  if (is_float(type)) return !is_logical(op) && op != MapOp::kShiftLeft && op != MapOp::kShiftRight;
  return op == MapOp::kNeg || op == MapOp::kAbs || traits_of(op).operands == 2;
}

// Those that call the C library for each element.
constexpr bool is_scalar_only(MapOp op) {
  return (op >= MapOp::kTan && op <= MapOp::kAtanh && op != MapOp::kAtan) || op == MapOp::kRem;
}

// A map is a short list of these. Its values are numbered: first the inputs, then one result per
// instruction. The last result is the output.
struct MapInstruction {
  MapOp op;
  DType result;
  std::array<uint8_t, 3> args;

  int64_t encode() const {
    return static_cast<int64_t>(op) | static_cast<int64_t>(result) << 8 | int64_t{args[0]} << 16 |
           int64_t{args[1]} << 24 | int64_t{args[2]} << 32;
  }
  static MapInstruction decode(int64_t word) {
    const auto byte = [&](int index) { return static_cast<uint8_t>(word >> (8 * index)); };
    return {static_cast<MapOp>(byte(0)), static_cast<DType>(byte(1)), {byte(2), byte(3), byte(4)}};
  }
};

// Long enough for any activation function; short enough that a block's values stay in L1.
inline constexpr int kMaxMapInputs = 10;
inline constexpr int kMaxMapInstructions = 24;

// tanh_gelu(x) is x sigmoid(x (kTanhGeluLinear + kTanhGeluCubic x^2)).
inline constexpr double kTanhGeluLinear = 1.5957691216057308;  // 2 sqrt(2 / pi)
inline constexpr double kTanhGeluCubic = 0.044715 * kTanhGeluLinear;

enum class ReduceOp : uint8_t { kSum, kMean, kProduct, kMin, kMax, kArgMin, kArgMax };

inline constexpr std::array<std::string_view, 7> kReduceOpNames = {
    "sum", "mean", "product", "min", "max", "argmin", "argmax"};

enum class PoolOp : uint8_t { kMax, kAverage, kAverageWithPadding, kSum };

}  // namespace corten
