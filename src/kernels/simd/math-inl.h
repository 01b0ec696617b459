// Float32 functions over their whole range, infinities and NaN included. Included once per target.
#if defined(CORTEN_KERNELS_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CORTEN_KERNELS_MATH_INL_H
#undef CORTEN_KERNELS_MATH_INL_H
#else
#define CORTEN_KERNELS_MATH_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>
#include <array>
#include <cmath>
#include <numbers>

#include "base/operations.h"
#include "kernels/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace corten::kernels::HWY_NAMESPACE {

inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

HWY_INLINE Float exp(Float x) {
  const Float bounded = at_most(at_least(x, splat(-105)), splat(100));
  const Float rounded = hn::MulAdd(bounded, splat(1.44269504F), splat(kRounder));
  const Float n = hn::Sub(rounded, splat(kRounder));
  const Float fraction = exp_remainder(bounded, n);
  if constexpr (HWY_TARGET == HWY_AVX3) {  // which scales by any power of two in one instruction
    return hn::MulByFloorPow2(fraction, n);
  } else {  // in two parts, since 2^n itself may be out of range
    const Float half = hn::MulAdd(n, splat(0.5F), splat(kRounder));
    const Float rest = hn::Add(hn::Sub(rounded, half), splat(kRounder));
    return hn::Mul(hn::Mul(fraction, power_of_two(half)), power_of_two(rest));
  }
}

HWY_INLINE Float log(Float x) {
  const auto ordinary = hn::And(hn::Gt(x, splat(0)), hn::Lt(x, splat(kInfinity)));
  const Float special = hn::IfThenElse(hn::Eq(x, splat(0)), splat(-kInfinity),
                                       hn::IfThenElse(hn::Lt(x, splat(0)), splat(kNan), x));
  return hn::IfThenElse(ordinary, hn::Log(Floats(), x), special);
}

using Doubles = hn::ScalableTag<double>;
using Double = hn::Vec<Doubles>;

// An angle within about a quarter turn of zero, whose sine is the sine or cosine of x. Pi comes in
// parts of 10 bits, so that their products are exact up to this limit.
inline constexpr float kLargestReduced = 0x1p42F;
template <bool kIsCosine>
HWY_INLINE Double reduce_angle(Double x) {
  constexpr Doubles d;
  const Double rounder = hn::Set(d, 0x1.8p52);
  const Double shift = hn::Set(d, kIsCosine ? 0.5 : 0);
  const Double rounded = hn::Add(hn::MulAdd(x, hn::Set(d, std::numbers::inv_pi), shift), rounder);
  const Double half_turns = hn::Sub(hn::Sub(rounded, rounder), shift);
  for (const double part : {0x1.92p+1, 0x1.fbp-11, 0x1.51p-21, 0x1.0b4611a626331p-33}) {
    x = hn::NegMulAdd(half_turns, hn::Set(d, part), x);
  }
  const auto is_odd = hn::ShiftLeft<63>(hn::BitCast(hn::RebindToUnsigned<Doubles>(), rounded));
  return hn::Xor(x, hn::BitCast(d, is_odd));
}

template <bool kIsCosine>
HWY_NOINLINE Float far_sine(Float x) {
  const hn::Half<Floats> half;
  const Double lower = reduce_angle<kIsCosine>(hn::PromoteLowerTo(Doubles(), x));
  const Double upper = reduce_angle<kIsCosine>(hn::PromoteUpperTo(Doubles(), x));
  const Float reduced = hn::Sin(
      Floats(), hn::Combine(Floats(), hn::DemoteTo(half, upper), hn::DemoteTo(half, lower)));
  const auto is_reduced = hn::Lt(hn::Abs(x), splat(kLargestReduced));
  if (hn::AllTrue(Floats(), is_reduced)) return reduced;
  HWY_ALIGN std::array<float, kLanes> lanes;
  hn::Store(x, Floats(), lanes.data());
  for (float& lane : lanes) lane = kIsCosine ? std::cos(lane) : std::sin(lane);
  return hn::IfThenElse(is_reduced, reduced, hn::Load(Floats(), lanes.data()));
}

// Highway reduces the angle well enough only up to a few thousand.
template <bool kIsCosine>
HWY_INLINE Float sine(Float x) {
  const Float near = kIsCosine
                         ? hn::Cos(Floats(), x)
                         : hn::IfThenElse(hn::Eq(x, splat(0)), x, hn::Sin(Floats(), x));  // -0
  const auto is_near = hn::Lt(hn::Abs(x), splat(1000));
  if (HWY_LIKELY(hn::AllTrue(Floats(), is_near))) return near;
  return hn::IfThenElse(is_near, near, far_sine<kIsCosine>(x));
}

// The numerator times the sigmoid of x.
HWY_INLINE Float over_logistic(Float numerator, Float x) {
  // At the upper bound the power of two is infinite, where the sigmoid would be subnormal.
  const Float bounded = at_most(at_least(hn::Neg(x), splat(-87)), splat(88.5F));
  const Float rounded = hn::MulAdd(bounded, splat(1.44269504F), splat(kRounder));
  const Float fraction = exp_remainder(bounded, hn::Sub(rounded, splat(kRounder)));
  return hn::Div(numerator, hn::MulAdd(fraction, power_of_two(rounded), splat(1)));
}

HWY_INLINE Float tanh_gelu(Float x) {
  return over_logistic(x, hn::Mul(x, polynomial(hn::Mul(x, x), kTanhGeluLinear, kTanhGeluCubic)));
}

// A NaN is lost in the clamp, and comes back in the product.
HWY_INLINE Float hard_swish(Float x) {
  return hn::Mul(x, hn::Clamp(hn::MulAdd(x, splat(1.0F / 6), splat(0.5F)), splat(0), splat(1)));
}

// e^2x - 1 for x within 10 of zero, without cancelling near zero.
HWY_INLINE Float expm1_of_twice(Float x) {
  const Float rounded = hn::MulAdd(x, splat(2.88539008F), splat(kRounder));
  const Float r = hn::NegMulAdd(hn::Sub(rounded, splat(kRounder)), splat(0.346573590F), x);
  const Float excess = hn::Mul(
      r, polynomial(r, 2, 1.999999926, 1.33332349, 0.6666751978, 0.2677286588, 0.08884813639));
  const Float power = power_of_two(rounded);
  return hn::MulAdd(power, excess, hn::Sub(power, splat(1)));
}

HWY_INLINE Float tanh(Float x) {
  const Float t = expm1_of_twice(at_most(hn::Abs(x), splat(10)));
  return hn::CopySignToAbs(hn::Div(t, hn::Add(t, splat(2))), x);
}

HWY_INLINE Float elu(Float x) {
  const Float half = hn::Clamp(hn::Mul(x, splat(0.5F)), splat(-10), splat(0));
  return hn::IfThenElse(hn::Lt(x, splat(0)), expm1_of_twice(half), x);
}

// The chance that a standard normal value exceeds a / kTailDensity, as a Taylor series at each
// whole a. The last is 0, for all that lies beyond.
inline constexpr double kTailDensity = 5.25;
HWY_ALIGN inline constexpr auto kTailSeries = [] {
  std::array<std::array<float, 32>, 5> terms{};
  for (int place = 0; place < 31; ++place) {
    const double a = place / kTailDensity;
    double growth = 0;    // e^(a^2 / 2)
    double integral = 0;  // of the density from 0 to a, over the density at a
    double even = 1;
    double odd = a;
    for (int power = 2; power < 200; power += 2) {
      growth += std::exchange(even, even * a * a / power);
      integral += std::exchange(odd, odd * a * a / (power + 1));
    }
    double factor = std::numbers::inv_sqrtpi / std::numbers::sqrt2 / growth;
    terms[0][place] = static_cast<float>(0.5 - factor * integral);
    const std::array<double, 4> hermite = {1, a, a * a - 1, (a * a - 3) * a};
    for (int degree = 1; degree < 5; ++degree) {
      factor /= -degree * kTailDensity;
      terms[degree][place] = static_cast<float>(factor * hermite[degree - 1]);
    }
  }
  return terms;
}();

// The chance that a standard normal value exceeds a >= 0, within 3e-7.
HWY_INLINE Float normal_tail(Float a) {
  if constexpr (kLanes == 16) {  // a table then fits two registers, and a lookup is one instruction
    const Float place = at_most(hn::Mul(a, splat(kTailDensity)), splat(31));
    const Float rounded = hn::Add(place, splat(0x1.8p23F));
    const Float offset = hn::Sub(place, hn::Sub(rounded, splat(0x1.8p23F)));
    const auto index =
        hn::IndicesFromVec(Floats(), hn::And(hn::BitCast(Ints(), rounded), hn::Set(Ints(), 31)));
    Float sum;
    unrolled<5>([&](int turn) CORTEN_INLINE_LAMBDA {
      const float* terms = kTailSeries[4 - turn].data();
      const Float term = hn::TwoTablesLookupLanes(Floats(), hn::Load(Floats(), terms),
                                                  hn::Load(Floats(), terms + kLanes), index);
      sum = turn == 0 ? term : hn::MulAdd(sum, offset, term);
    });
    return sum;
  } else {
    // Its square root, as a quotient that is 0 at the bound, takes half the time of an exponential.
    const Float bounded = at_most(a, splat(6));
    const Float root = hn::Div(
        hn::Mul(hn::Sub(splat(6), bounded),
                polynomial(bounded, -310.9155647, -28.9748938, 67.81002885, -15.06428405, 1)),
        polynomial(bounded, -2638.206223, -858.6420543, 63.80214919, -174.7673786, 23.14655384,
                   -7.268680394));
    return hn::Mul(root, root);
  }
}

HWY_INLINE Float gelu(Float x) {
  const Float tail = normal_tail(hn::Abs(x));
  return hn::Mul(x, hn::IfNegativeThenElse(x, tail, hn::Sub(splat(1), tail)));
}

HWY_INLINE Float erf(Float x) {
  const Float square = hn::Mul(x, x);
  const Float near_zero = hn::Mul(x, polynomial(square, 1.128379166, -0.3761260934, 0.1128283803,
                                                -0.02675815527, 0.004719927285));
  const Float tail = normal_tail(hn::Mul(hn::Abs(x), splat(1.41421356F)));
  const Float far = hn::CopySign(hn::NegMulAdd(tail, splat(2), splat(1)), x);
  return hn::IfThenElse(hn::Lt(square, splat(0.25F)), near_zero, far);
}

// 2^(y log2 x) for a positive finite x. In double, because y multiplies the logarithm's error.
HWY_INLINE Double positive_power(Double x, Double y) {
  const Doubles d;
  const hn::RebindToUnsigned<Doubles> bits;
  // x = 2^e m, with m in [sqrt(1/2), sqrt(2)).
  constexpr uint64_t kOne = 0x3FF0000000000000;
  constexpr uint64_t kRootHalf = 0x3FE6A09E667F3BCD;
  constexpr uint64_t kTwoTo52 = 0x4330000000000000;
  const auto shifted = hn::Add(hn::BitCast(bits, x), hn::Set(bits, kOne - kRootHalf));
  const Double e =
      hn::Sub(hn::BitCast(d, hn::Or(hn::ShiftRight<52>(shifted), hn::Set(bits, kTwoTo52))),
              hn::Set(d, 0x1p52 + 1023));
  const Double m = hn::BitCast(d, hn::Add(hn::And(shifted, hn::Set(bits, (uint64_t{1} << 52) - 1)),
                                          hn::Set(bits, kRootHalf)));
  const Double t = hn::Div(hn::Sub(m, hn::Set(d, 1)), hn::Add(m, hn::Set(d, 1)));
  const Double log2 = hn::MulAdd(t,
                                 polynomial(hn::Mul(t, t), 2.885390081790, 0.9617966731,
                                            0.5770836311, 0.4116699036, 0.3407831825),
                                 e);

  const Double z = hn::Clamp(hn::Mul(y, log2), hn::Set(d, -200), hn::Set(d, 200));
  const Double rounder = hn::Set(d, 0x1.8p52 + 1023);
  const Double rounded = hn::Add(z, rounder);
  const Double fraction =
      polynomial(hn::Sub(z, hn::Sub(rounded, rounder)), 1, 0.6931472029, 0.2402264791,
                 0.05550332471, 0.009618437359, 0.001339887459, 0.0001535336206);
  return hn::Mul(fraction, hn::BitCast(d, hn::ShiftLeft<52>(hn::BitCast(bits, rounded))));
}

HWY_INLINE Float pow(Float x, Float y) {
  const Doubles d;
  const hn::Half<Floats> half;
  const Float size = hn::Abs(x);
  const Double lower = positive_power(hn::PromoteLowerTo(d, size), hn::PromoteLowerTo(d, y));
  const Double upper = positive_power(hn::PromoteUpperTo(d, size), hn::PromoteUpperTo(d, y));
  Float result = hn::Combine(Floats(), hn::DemoteTo(half, upper), hn::DemoteTo(half, lower));
  const auto finite = hn::And(hn::IsFinite(x), hn::IsFinite(y));
  if (HWY_LIKELY(hn::AllTrue(Floats(), hn::And(hn::Gt(x, splat(0)), finite)))) return result;

  // C's rules for the rest.
  const auto huge = hn::IsInf(x);
  result = hn::IfThenElse(hn::Or(huge, hn::Eq(x, splat(0))),
                          hn::IfThenElseZero(hn::Xor(hn::Lt(y, splat(0)), huge), splat(kInfinity)),
                          result);
  const Float half_y = hn::Mul(y, splat(0.5F));
  const auto whole = hn::Eq(hn::Floor(y), y);
  result = hn::IfThenElse(hn::And(whole, hn::Ne(hn::Floor(half_y), half_y)),
                          hn::CopySign(result, x), result);
  const auto complex = hn::AndNot(hn::Or(whole, huge), hn::Lt(x, splat(0)));
  result = hn::IfThenElse(hn::Or(complex, hn::IsEitherNaN(x, y)), splat(kNan), result);
  const auto one = hn::Or(hn::Or(hn::Eq(y, splat(0)), hn::Eq(x, splat(1))),
                          hn::And(hn::Eq(size, splat(1)), hn::IsInf(y)));
  return hn::IfThenElse(one, splat(1), result);
}

}  // namespace corten::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
