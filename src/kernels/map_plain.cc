// The meaning of each elementwise operation, as plain loops.
#include <cmath>
#include <numbers>
#include <utility>

#include "base/elements.h"
#include "kernels/map_routine.h"

namespace corten::kernels {
namespace {

using enum MapOp;

template <class T>
constexpr bool kIsComputed =
    std::is_floating_point_v<T> || std::is_same_v<T, bool> || std::is_same_v<T, int32_t> ||
    (std::is_integral_v<T> && sizeof(T) == 8);

template <MapOp kOp, class T>
T apply_float(T a, T b) {
  if constexpr (kOp == kNeg) return -a;
  if constexpr (kOp == kAbs) return std::abs(a);
  if constexpr (kOp == kFloor) return std::floor(a);
  if constexpr (kOp == kCeil) return std::ceil(a);
  if constexpr (kOp == kRound) return std::nearbyint(a);
  if constexpr (kOp == kSqrt) return std::sqrt(a);
  if constexpr (kOp == kExp) return std::exp(a);
  if constexpr (kOp == kLog) return std::log(a);
  if constexpr (kOp == kSin) return std::sin(a);
  if constexpr (kOp == kCos) return std::cos(a);
  if constexpr (kOp == kTan) return std::tan(a);
  if constexpr (kOp == kAsin) return std::asin(a);
  if constexpr (kOp == kAcos) return std::acos(a);
  if constexpr (kOp == kAtan) return std::atan(a);
  if constexpr (kOp == kSinh) return std::sinh(a);
  if constexpr (kOp == kCosh) return std::cosh(a);
  if constexpr (kOp == kAsinh) return std::asinh(a);
  if constexpr (kOp == kAcosh) return std::acosh(a);
  if constexpr (kOp == kAtanh) return std::atanh(a);
  if constexpr (kOp == kTanh) return std::tanh(a);
  if constexpr (kOp == kSigmoid) {
    return a < 0 ? std::exp(a) / (1 + std::exp(a)) : 1 / (1 + std::exp(-a));
  }
  if constexpr (kOp == kErf) return std::erf(a);
  if constexpr (kOp == kGelu) return a * (std::erfc(-a / std::numbers::sqrt2_v<T>) / 2);
  if constexpr (kOp == kElu) return a < 0 ? std::expm1(a) : a;
  if constexpr (kOp == kSilu) return a * apply_float<kSigmoid>(a, a);
  if constexpr (kOp == kTanhGelu) {
    return a * apply_float<kSigmoid>(a * (a * a * T{kTanhGeluCubic} + T{kTanhGeluLinear}), a);
  }
  if constexpr (kOp == kHardSwish) return a * std::clamp<T>(a * (T{1} / 6) + T{0.5}, 0, 1);
  if constexpr (kOp == kLeaky) return a < 0 ? a * b : a;
  if constexpr (kOp == kAdd) return a + b;
  if constexpr (kOp == kSub) return a - b;
  if constexpr (kOp == kMul) return a * b;
  if constexpr (kOp == kDiv) return a / b;
  if constexpr (kOp == kRem) return std::fmod(a, b);
  if constexpr (kOp == kPow) return std::pow(a, b);
  if constexpr (kOp == kMin) return a < b || std::isnan(a) ? a : b;
  if constexpr (kOp == kMax) return a > b || std::isnan(a) ? a : b;
}

template <class T>
T integer_power(T base, T exponent) {
  using Bits = std::make_unsigned_t<T>;
  if constexpr (std::is_signed_v<T>) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
  }
  // A negative exponent's bits have its parity, which is all that matters to 1 and -1.
  Bits result = 1;
  auto square = static_cast<Bits>(base);
  for (auto left = static_cast<Bits>(exponent); left != 0; left >>= 1, square *= square) {
    if ((left & 1) != 0) result *= square;
  }
  return static_cast<T>(result);
}

// Overflow wraps.
template <MapOp kOp, class T>
T apply_integer(T a, T b) {
  using Bits = std::make_unsigned_t<T>;
  const auto negated = static_cast<T>(Bits{0} - static_cast<Bits>(a));
  if constexpr (kOp == kNeg) return negated;
  if constexpr (kOp == kAbs) return std::cmp_less(a, 0) ? negated : a;
  if constexpr (kOp == kAdd) return static_cast<T>(static_cast<Bits>(a) + static_cast<Bits>(b));
  if constexpr (kOp == kSub) return static_cast<T>(static_cast<Bits>(a) - static_cast<Bits>(b));
  if constexpr (kOp == kMul) return static_cast<T>(static_cast<Bits>(a) * static_cast<Bits>(b));
  if constexpr (kOp == kPow) return integer_power(a, b);
  if constexpr (kOp == kMin) return std::min(a, b);
  if constexpr (kOp == kMax) return std::max(a, b);
  if constexpr (kOp == kShiftLeft || kOp == kShiftRight) {
    if (static_cast<Bits>(b) >= 8 * sizeof(T)) return 0;
    return kOp == kShiftLeft ? static_cast<T>(static_cast<Bits>(a) << b) : a >> b;
  }
  if constexpr (kOp == kDiv || kOp == kRem) {
    if (b == 0) throw Failure{ErrorKind::kInvalidArgument, "integer division by zero"};
    if (std::cmp_equal(b, -1)) return kOp == kDiv ? negated : 0;
    return kOp == kDiv ? a / b : a % b;
  }
}

template <MapOp kOp, class T>
auto apply(T a, T b) {
  if constexpr (is_comparison(kOp)) {
    return kOp == kEqual ? a == b : kOp == kLess ? a < b : a <= b;
  } else if constexpr (is_logical(kOp)) {
    return static_cast<T>(kOp == kAnd ? a & b : kOp == kOr ? a | b : a ^ b);
  } else if constexpr (std::is_floating_point_v<T>) {
    return apply_float<kOp>(a, b);
  } else {
    return apply_integer<kOp>(a, b);
  }
}

// Reads element `col` of a row. A caller's bool may be any byte, so it is not read as a bool.
template <class T>
T element(const std::byte* row, int64_t col) {
  if constexpr (std::is_same_v<T, bool>) return row[col] != std::byte{0};
  return reinterpret_cast<const T*>(row)[col];
}

template <class Compute>
void for_elements(const MapArgs args, const Compute& compute) {
  for (int64_t row = 0; row < args.rows; ++row) {
    const std::byte* a = args.in[0] + row * args.in_stride[0];
    const std::byte* b = args.in[1] + row * args.in_stride[1];
    const std::byte* c = args.in[2] + row * args.in_stride[2];
    auto* out = as<decltype(compute(a, b, c, 0))>(args.out + row * args.out_stride);
    for (int64_t col = 0; col < args.cols; ++col) out[col] = compute(a, b, c, col);
  }
}

template <MapOp kOp, class T>
void map_plain(const MapArgs& args) {
  for_elements(args, [](auto* a, [[maybe_unused]] auto* b, [[maybe_unused]] auto* c, int64_t col) {
    if constexpr (kOp == kSelect) {
      const T if_true = element<T>(b, col);
      const T if_false = element<T>(c, col);
      return element<bool>(a, col) ? if_true : if_false;
    } else if constexpr (kOp == kQuantize) {
      const float steps =
          std::nearbyint(element<T>(a, col) / element<T>(b, col)) + element<T>(c, col);
      return static_cast<uint8_t>(steps > 0 ? std::min(steps, 255.0F) : 0);
    } else if constexpr (kOp == kDequantize) {
      return (static_cast<float>(element<T>(c, col)) - element<float>(b, col)) *
             element<float>(a, col);
    } else if constexpr (kOp == kRecenter) {
      return static_cast<uint8_t>(element<uint8_t>(a, col) ^ 0x80);
    } else {
      return apply<kOp>(element<T>(a, col), element<T>(traits_of(kOp).operands > 1 ? b : a, col));
    }
  });
}

template <class From, class To>
void cast_plain(const MapArgs& args) {
  for_elements(
      args, [](auto* a, auto*, auto*, int64_t col) { return convert<To>(element<From>(a, col)); });
}

}  // namespace

template <MapOp kOp>
MapFn* find_plain_map(DType operand, DType result) {
  return visit_type(operand, [&]<class T>(T) -> MapFn* {
    if constexpr (kOp == kCast) {
      // The compiler takes a cast between two narrow types through a computed one.
      return visit_type(result, []<class To>(To) -> MapFn* {
        if constexpr (kIsComputed<T> || kIsComputed<To>) return cast_plain<T, To>;
        return nullptr;
      });
    } else if constexpr ((kIsComputed<T> || kOp > kQuantize) && takes(kOp, dtype_of<T>())) {
      return map_plain<kOp, T>;
    }
    return nullptr;
  });
}

#define CORTEN_INSTANTIATE(enumerator, name, operands, smooth) \
  template MapFn* find_plain_map<MapOp::enumerator>(DType, DType);
CORTEN_MAP_OPS(CORTEN_INSTANTIATE)
#undef CORTEN_INSTANTIATE

}  // namespace corten::kernels
