// clang-format off
#include "kernels/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/map.cc"
#include <hwy/foreach_target.h>
// clang-format on

#include "kernels/affine.h"
#include "kernels/catalog.h"
#include "kernels/map_routine.h"
#include "kernels/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace corten::kernels::HWY_NAMESPACE {
namespace {

using enum MapOp;

// Squares and multiplies until every lane has used up its exponent.
template <class V>
HWY_INLINE V integer_power(V base, V exponent) {
  const hn::DFromV<V> d;
  const V one = hn::Set(d, 1);
  const auto negative = hn::Lt(exponent, hn::Zero(d));
  V result = hn::IfThenZeroElse(hn::And(negative, hn::Ne(hn::Abs(base), one)), one);
  V left = hn::IfThenElse(negative, hn::And(exponent, one), exponent);
  do {
    result = hn::IfThenElse(hn::TestBit(left, one), hn::Mul(result, base), result);
    base = hn::Mul(base, base);
    left = hn::ShiftRight<1>(left);
  } while (!hn::AllTrue(d, hn::Eq(left, hn::Zero(d))));
  return result;
}

template <MapOp kOp, class V>
HWY_INLINE auto apply(V a, V b) {
  if constexpr (kOp == kNeg) return hn::Neg(a);
  if constexpr (kOp == kAbs) return hn::Abs(a);
  if constexpr (kOp == kFloor) return hn::Floor(a);
  if constexpr (kOp == kCeil) return hn::Ceil(a);
  if constexpr (kOp == kRound) return hn::Round(a);
  if constexpr (kOp == kSqrt) return hn::Sqrt(a);
  if constexpr (kOp == kExp) return exp(a);
  if constexpr (kOp == kLog) return log(a);
  if constexpr (kOp == kSin || kOp == kCos) return sine<kOp == kCos>(a);
  if constexpr (kOp == kAtan) return hn::Atan(Floats(), a);
  if constexpr (kOp == kTanh) return tanh(a);
  if constexpr (kOp == kSigmoid) return over_logistic(splat(1), a);
  if constexpr (kOp == kErf) return erf(a);
  if constexpr (kOp == kGelu) return gelu(a);
  if constexpr (kOp == kElu) return elu(a);
  if constexpr (kOp == kSilu) return over_logistic(a, a);
  if constexpr (kOp == kTanhGelu) return tanh_gelu(a);
  if constexpr (kOp == kHardSwish) return hard_swish(a);
  if constexpr (kOp == kLeaky) return hn::IfThenElse(hn::Lt(a, splat(0)), hn::Mul(a, b), a);
  if constexpr (kOp == kAdd) return hn::Add(a, b);
  if constexpr (kOp == kSub) return hn::Sub(a, b);
  if constexpr (kOp == kMul) return hn::Mul(a, b);
  if constexpr (kOp == kDiv) return hn::Div(a, b);
  if constexpr (kOp == kMin) return min_or_nan(a, b);
  if constexpr (kOp == kMax) return max_or_nan(a, b);
  if constexpr (kOp == kEqual) return hn::Eq(a, b);
  if constexpr (kOp == kLess) return hn::Lt(a, b);
  if constexpr (kOp == kLessEqual) return hn::Le(a, b);
  if constexpr (kOp == kPow && hwy::IsFloat<hn::TFromV<V>>()) return pow(a, b);
  if constexpr (kOp == kPow && !hwy::IsFloat<hn::TFromV<V>>()) return integer_power(a, b);
}

template <MapOp kOp, class T>
void map_vectors(const MapArgs& shared_args) {
  const MapArgs args = shared_args;
  constexpr hn::ScalableTag<T> kTag;
  constexpr hn::RebindToUnsigned<decltype(kTag)> kBits;
  constexpr hn::Rebind<uint8_t, decltype(kTag)> kFlags;
  for (int64_t row = 0; row < args.rows; ++row) {
    const std::byte* first = args.in[0] + row * args.in_stride[0];
    const auto* a = reinterpret_cast<const T*>(first);
    const auto* b = reinterpret_cast<const T*>(args.in[1] + row * args.in_stride[1]);
    const auto* c = reinterpret_cast<const T*>(args.in[2] + row * args.in_stride[2]);
    std::byte* out = args.out + row * args.out_stride;
    for_vectors<hn::MaxLanes(kTag)>(
        0, args.cols, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
          if constexpr (kOp == kSelect) {
            const auto flags = access.load(kFlags, reinterpret_cast<const uint8_t*>(first) + at);
            const auto is_false =
                hn::RebindMask(kTag, hn::Eq(hn::PromoteTo(kBits, flags), hn::Zero(kBits)));
            access.store(
                hn::IfThenElse(is_false, access.load(kTag, c + at), access.load(kTag, b + at)),
                kTag, as<T>(out) + at);
          } else if constexpr (kOp == kQuantize) {
            // What is too large to be rounded this way saturates. So does a NaN, to 0.
            const Float steps =
                hn::Add(round_small(hn::Div(access.load(kTag, a + at), access.load(kTag, b + at))),
                        access.load(kTag, c + at));
            const Float within =
                hn::IfThenElseZero(hn::Gt(steps, splat(0)), hn::Min(steps, splat(255)));
            store_bytes(hn::ConvertInRangeTo(Ints(), within), as<uint8_t>(out) + at, access);
          } else {
            const auto result =
                apply<kOp>(access.load(kTag, a + at),
                           access.load(kTag, (traits_of(kOp).operands > 1 ? b : a) + at));
            if constexpr (is_comparison(kOp)) {
              const auto ones =
                  hn::IfThenElseZero(hn::RebindMask(kBits, result), hn::Set(kBits, 1));
              access.store(hn::TruncateTo(kFlags, ones), kFlags, as<uint8_t>(out) + at);
            } else {
              access.store(result, kTag, as<T>(out) + at);
            }
          }
        });
  }
}

// A long chain of operations waits on itself, so several vectors go at once: one from each of as
// many rows, or else neighbours.
template <MapOp kOp>
void map_long_chains(const MapArgs& shared_args) {
  constexpr int kAtOnce = HWY_REGISTERS / 4;
  const MapArgs args = shared_args;
  for (MapArgs part = args; part.rows > 0;) {
    const bool is_tall = part.rows >= kAtOnce;
    const int64_t height = is_tall ? kAtOnce : 1;
    const int64_t width = kLanes * kAtOnce / height;
    const int64_t in_step = is_tall ? args.in_stride[0] / int64_t{sizeof(float)} : kLanes;
    const int64_t out_step = is_tall ? args.out_stride / int64_t{sizeof(float)} : kLanes;
    int64_t done = 0;
    for (; done + width <= args.cols; done += width) {
      const float* in = reinterpret_cast<const float*>(part.in[0]) + done;
      float* out = as<float>(part.out) + done;
      Float results[kAtOnce];
      unrolled<kAtOnce>([&](int index) CORTEN_INLINE_LAMBDA {
        results[index] = apply<kOp>(hn::LoadU(Floats(), in + index * in_step), Float());
      });
      unrolled<kAtOnce>([&](int index) CORTEN_INLINE_LAMBDA {
        hn::StoreU(results[index], Floats(), out + index * out_step);
      });
    }
    if (done < args.cols) {
      MapArgs rest = part;
      rest.in[0] += done * sizeof(float);
      rest.out += done * sizeof(float);
      rest.rows = height;
      rest.cols -= done;
      map_vectors<kOp, float>(rest);
    }
    part.rows -= height;
    part.in[0] += height * args.in_stride[0];
    part.out += height * args.out_stride;
  }
}

// A term that is one number is read from a vector of it, by an index that a mask keeps at 0.
template <int kTerms>
void map_terms(const AffineArgs args) {
  constexpr std::array kNeutral = {0.0F, 1.0F, -0.0F, -kInfinity};
  HWY_ALIGN float repeated[kTerms][kLanes];
  std::array<const float*, kTerms> starts;
  std::array<int64_t, kTerms> masks;
  unrolled<kTerms>([&](int term) CORTEN_INLINE_LAMBDA {
    hn::Store(splat(kNeutral[term]), Floats(), repeated[term]);
    starts[term] = repeated[term];
    masks[term] = args.terms[term].data == nullptr || args.terms[term].is_by_row ? 0 : -1;
  });
  for (int64_t row = 0; row < args.rows; ++row) {
    unrolled<kTerms>([&](int term) CORTEN_INLINE_LAMBDA {
      const auto& [data, stride, is_by_row] = args.terms[term];
      if (data == nullptr) return;
      const auto* first = reinterpret_cast<const float*>(data + row * stride);
      if (is_by_row) {
        hn::Store(splat(*first), Floats(), repeated[term]);
      } else {
        starts[term] = first;
      }
    });
    const auto* in = reinterpret_cast<const float*>(args.in + row * args.in_stride);
    float* out = as<float>(args.out + row * args.out_stride);
    for_vectors(0, args.cols, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
      Float x = access.load(Floats(), in + at);
      for_constants<kTerms>([&](auto term) CORTEN_INLINE_LAMBDA {
        x = apply<kAffineOps[decltype(term)::value]>(
            x, access.load(Floats(), starts[term] + (at & masks[term])));
      });
      access.store(x, Floats(), out + at);
    });
  }
}

void map_affine(const AffineArgs& args) {
  args.terms.back().data != nullptr ? map_terms<4>(args) : map_terms<3>(args);
}

// To or from float32. With kDequantize, the scale and the zero come first.
template <MapOp kOp, class From, class To = float>
void convert_vectors(const MapArgs& shared_args) {
  const MapArgs args = shared_args;
  for (int64_t row = 0; row < args.rows; ++row) {
    const auto* scale = reinterpret_cast<const float*>(args.in[0] + row * args.in_stride[0]);
    const auto* zero = reinterpret_cast<const float*>(args.in[1] + row * args.in_stride[1]);
    const auto* in = reinterpret_cast<const From*>(args.in[2] + row * args.in_stride[2]);
    To* out = as<To>(args.out + row * args.out_stride);
    for_vectors(0, args.cols, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
      constexpr hn::Rebind<To, Floats> kTo;
      Float x = load_floats(in + at, access);
      if constexpr (kOp == kDequantize) {
        x = hn::Mul(hn::Sub(x, load_floats(zero + at, access)), load_floats(scale + at, access));
      }
      if constexpr (std::is_same_v<To, float>) {
        access.store(x, kTo, out + at);
      } else {
        access.store(hn::DemoteTo(kTo, x), kTo, out + at);
      }
    });
  }
}

MapFn* find_cast(DType from, DType to) {
  // Highway's stand-in for the float16 instructions does not keep infinities.
  constexpr bool kHasFloat16 = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;
  if (from == DType::kFloat32 && to == DType::kBFloat16) {
    return convert_vectors<kCast, float, hwy::bfloat16_t>;
  }
  if constexpr (kHasFloat16) {
    if (from == DType::kFloat32 && to == DType::kFloat16) {
      return convert_vectors<kCast, float, hwy::float16_t>;
    }
    if (from == DType::kFloat16 && to == DType::kFloat32) {
      return convert_vectors<kCast, hwy::float16_t>;
    }
  }
  if (to != DType::kFloat32) return nullptr;
  switch (from) {
    case DType::kBFloat16: return convert_vectors<kCast, hwy::bfloat16_t>;
    case DType::kUInt8: return convert_vectors<kCast, uint8_t>;
    case DType::kInt32: return convert_vectors<kCast, int32_t>;
    default: return nullptr;
  }
}

template <MapOp kOp>
MapFn* find_map(DType operand, DType result) {
  if constexpr (kOp == kCast) return find_cast(operand, result);
  if constexpr (kOp == kDequantize) {
    if (operand == DType::kUInt8) return convert_vectors<kOp, uint8_t>;
    if (operand == DType::kInt8) return convert_vectors<kOp, int8_t>;
  }
  constexpr bool kPlainOnly = kOp == kCast || is_scalar_only(kOp) || !takes(kOp, DType::kFloat32);
  if constexpr (kOp == kExp || (kOp >= kTanh && kOp <= kGelu)) {
    if (operand == DType::kFloat32) return map_long_chains<kOp>;
  } else if constexpr (!kPlainOnly) {
    if (operand == DType::kFloat32) return map_vectors<kOp, float>;
  }
  // Compilers vectorise the other integer loops well enough for the baseline.
  if constexpr (kOp == kMul || kOp == kPow || kOp == kMin || kOp == kMax) {
    if (operand == DType::kInt32) return map_vectors<kOp, int32_t>;
    if (operand == DType::kInt64) return map_vectors<kOp, int64_t>;
  }
  return nullptr;
}

}  // namespace
}  // namespace corten::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace corten::kernels {
namespace {

template <MapOp kOp>
constexpr MapRoutine kRoutine = {CORTEN_VARIANTS(find_plain_map<kOp>, find_map<kOp>)};

}  // namespace

const Variants<AffineFn> kAffine = CORTEN_VARIANTS(nullptr, map_affine);

}  // namespace corten::kernels

#define CORTEN_DEFINE(enumerator, name, operands, smooth) \
  const corten::kernels::MapRoutine corten_map_##name =   \
      corten::kernels::kRoutine<corten::MapOp::enumerator>;
CORTEN_MAP_OPS(CORTEN_DEFINE)
#undef CORTEN_DEFINE
#endif
