// Loops and functions that the vector routines share. Included once per target.
#if defined(CORTEN_KERNELS_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CORTEN_KERNELS_VECTORS_INL_H
#undef CORTEN_KERNELS_VECTORS_INL_H
#else
#define CORTEN_KERNELS_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <limits>
#include <utility>

HWY_BEFORE_NAMESPACE();
namespace corten::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Float = hn::Vec<Floats>;
using Ints = hn::ScalableTag<int32_t>;
using Int = hn::Vec<Ints>;
inline constexpr int64_t kLanes = hn::MaxLanes(Floats());
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE Float splat(float value) { return hn::Set(Floats(), value); }

// The body of a loop is written once against these two, and never touches memory past the end.
struct WholeVector {
  template <class D>
  HWY_INLINE hn::Vec<D> load(D d, const hn::TFromD<D>* from) const {
    return hn::LoadU(d, from);
  }
  template <class D>
  HWY_INLINE void store(hn::Vec<D> v, D d, hn::TFromD<D>* to) const {
    hn::StoreU(v, d, to);
  }
  HWY_INLINE Float keep_or(Float v, Float /*other*/) const { return v; }
};

// The first `lanes` lanes, in pieces that halve in size.
template <class D>
HWY_INLINE void store_in_pieces(hn::Vec<D> v, D d, hn::TFromD<D>* to, size_t lanes) {
  constexpr size_t kHalf = HWY_MAX_LANES_D(D) / 2;
  if constexpr (kHalf == 0) {
    if (lanes > 0) hn::StoreU(v, d, to);
  } else {
    constexpr hn::Half<D> kHalfTag;
    auto rest = hn::LowerHalf(kHalfTag, v);
    if (lanes >= kHalf) {
      hn::StoreU(rest, kHalfTag, to);
      rest = hn::UpperHalf(kHalfTag, v);
      to += kHalf;
      lanes -= kHalf;
    }
    store_in_pieces(rest, kHalfTag, to, lanes);
  }
}

struct PartVector {
  size_t lanes;

  template <class D>
  HWY_INLINE hn::Vec<D> load(D d, const hn::TFromD<D>* from) const {
    return hn::LoadN(d, from, lanes);
  }
  template <class D>
  HWY_INLINE void store(hn::Vec<D> v, D d, hn::TFromD<D>* to) const {
    if constexpr (HWY_TARGET == HWY_AVX2) {  // whose masked store takes 30 cycles on Zen 3
      store_in_pieces(v, d, to, lanes);
    } else {
      hn::StoreN(v, d, to, lanes);
    }
  }
  // Replaces the lanes past the end.
  HWY_INLINE Float keep_or(Float v, Float other) const {
    return hn::IfThenElse(hn::FirstN(Floats(), lanes), v, other);
  }
};

// Calls `body(index, access)` for each vector in [first, end).
template <int64_t kStep = kLanes, class Body>
HWY_INLINE void for_vectors(int64_t first, int64_t end, const Body& body) {
  int64_t at = first;
  for (; at + kStep <= end; at += kStep) body(at, WholeVector());
  if (at < end) body(at, PartVector{static_cast<size_t>(end - at)});
}

// Calls `body(index)` with each index below kCount, so that arrays become registers.
template <int kCount, class Body>
HWY_INLINE void unrolled(const Body& body) {
#pragma GCC unroll 64
  for (int index = 0; index < kCount; ++index) body(index);
}

// The same with each index as a constant expression, which takes several times as long to compile.
template <int kCount, class Body>
HWY_INLINE void for_constants(const Body& body) {
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) CORTEN_INLINE_LAMBDA {
    (body(std::integral_constant<int, kIndex>()), ...);
  }(std::make_integer_sequence<int, kCount>());
}

#if HWY_TARGET == HWY_AVX3
// Adds a * b, or takes it away, in the sum's own register and in the order written. Left to itself,
// the compiler reorders a full tile's sums until it runs out of registers, or copies them around.
template <bool kIsNegated = false>
HWY_INLINE void add_in_place(Float& sum, Float a, Float b) {
  Float own = sum;
  if constexpr (kIsNegated) {
    asm volatile("vfnmadd231ps %2, %1, %0" : "+v"(own.raw) : "v"(a.raw), "v"(b.raw));
  } else {
    asm volatile("vfmadd231ps %2, %1, %0" : "+v"(own.raw) : "v"(a.raw), "v"(b.raw));
  }
  sum = own;
}
#endif

// Elements of any type that float32 holds, or int32.
template <class T, class Access>
HWY_INLINE Float load_floats(const T* from, Access access) {
  const auto v = access.load(hn::Rebind<T, Floats>(), from);
  if constexpr (std::is_same_v<T, float>) {
    return v;
  } else if constexpr (std::is_same_v<T, int32_t>) {
    return hn::ConvertTo(Floats(), v);
  } else if constexpr (sizeof(T) == 1) {
    return hn::ConvertTo(Floats(), hn::PromoteTo(Ints(), v));
  } else {
    return hn::PromoteTo(Floats(), v);
  }
}

// Of values from 0 to 255.
template <class Access>
HWY_INLINE void store_bytes(Int v, uint8_t* to, Access access) {
  constexpr hn::Rebind<uint8_t, Ints> kBytes;
  access.store(hn::TruncateTo(kBytes, hn::BitCast(hn::RebindToUnsigned<Ints>(), v)), kBytes, to);
}

// To the nearest integer, ties to even, for values below 2^22.
HWY_INLINE Float round_small(Float x) {
  return hn::Sub(hn::Add(x, splat(0x1.8p23F)), splat(0x1.8p23F));
}

// Both leave a NaN as it is. On x86 the instruction gives its second operand unless the first wins.
HWY_INLINE Float at_least(Float x, Float low) {
  return HWY_ARCH_X86 ? hn::Max(low, x) : hn::IfThenElse(hn::Lt(x, low), low, x);
}
HWY_INLINE Float at_most(Float x, Float high) {
  return HWY_ARCH_X86 ? hn::Min(high, x) : hn::IfThenElse(hn::Lt(high, x), high, x);
}

// `otherwise`, or a NaN where `x` is one. All bits set make a NaN, which is quicker than choosing.
HWY_INLINE Float or_nan_of(Float x, Float otherwise) {
  return HWY_TARGET == HWY_AVX3 ? hn::IfThenElse(hn::Eq(x, x), otherwise, x)
                                : hn::Or(otherwise, hn::VecFromMask(Floats(), hn::IsNaN(x)));
}

// Highway's Min and Max leave NaN to the target; these return it from either side.
template <class V>
HWY_INLINE V max_or_nan(V a, V b) {
  if constexpr (std::is_same_v<V, Float>) {
    return or_nan_of(a, at_least(b, a));
  } else {
    return hn::Max(a, b);
  }
}
template <class V>
HWY_INLINE V min_or_nan(V a, V b) {
  if constexpr (std::is_same_v<V, Float>) {
    return or_nan_of(a, at_most(b, a));
  } else {
    return hn::Min(a, b);
  }
}

// Adds up the 128-bit blocks of a vector.
template <class V>
HWY_INLINE auto sum_blocks(V v) {
  if constexpr (HWY_MAX_LANES_V(V) == 4) {
    return v;
  } else {
    constexpr hn::Half<hn::DFromV<V>> kHalf;
    return sum_blocks(hn::Add(hn::LowerHalf(kHalf, v), hn::UpperHalf(kHalf, v)));
  }
}

// The sums of four vectors' lanes, for little more than the cost of one.
HWY_INLINE auto sum_each(const Float (&sums)[4]) {
  const auto fold = [](Float a, Float b) CORTEN_INLINE_LAMBDA {
    return hn::Add(hn::InterleaveLower(Floats(), a, b), hn::InterleaveUpper(Floats(), a, b));
  };
  return sum_blocks(fold(fold(sums[0], sums[2]), fold(sums[1], sums[3])));
}

// Coefficients from the constant term up.
template <class V, class... Rest>
HWY_INLINE V polynomial(V x, double first, Rest... rest) {
  const V constant = hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(first));
  if constexpr (sizeof...(rest) == 0) {
    return constant;
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, constant);
  }
}

// Adding this to a small float rounds it to an integer n, and leaves n + 127 in the low bits.
inline constexpr float kRounder = 0x1.8p23F + 127;

HWY_INLINE Float power_of_two(Float rounded) {
  return hn::BitCast(Floats(),
                     hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), rounded)));
}

// e^x / 2^n within 2 ulp, for the n nearest to x / ln 2. The polynomials in these files are minimax
// fits on the reduced ranges.
HWY_INLINE Float exp_remainder(Float x, Float n) {
  // ln 2 in two parts, the first so short that its product with n is exact.
  const Float r =
      hn::NegMulAdd(n, splat(-2.12194440e-4F), hn::NegMulAdd(n, splat(0.693359375F), x));
  return polynomial(r, 1, 0.9999997065, 0.4999914829, 0.1666763761, 0.04189809805, 0.008290283649);
}

// e^x for x <= 0; 0 where the result would be subnormal.
HWY_INLINE Float exp_nonpositive(Float x) {
  const Float rounded = hn::MulAdd(x, splat(1.44269504F), splat(kRounder));
  const Float fraction = exp_remainder(x, hn::Sub(rounded, splat(kRounder)));
  return hn::IfThenZeroElse(hn::Lt(x, splat(-87.3F)), hn::Mul(fraction, power_of_two(rounded)));
}

}  // namespace corten::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
