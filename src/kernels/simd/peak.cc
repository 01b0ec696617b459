// clang-format off
#include "kernels/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/peak.cc"
#include <hwy/foreach_target.h>
// clang-format on

#include "kernels/peak.h"

#include "kernels/simd/dots-inl.h"

HWY_BEFORE_NAMESPACE();
namespace corten::kernels::HWY_NAMESPACE {
namespace {

// Twelve chains cover a latency of six on two pipes. Each step takes its own result, so that no
// part of it can be done once.
template <class D = Floats, class Step>
HWY_INLINE double repeat(int products_per_lane, const Step& step) {
  constexpr int kChains = 12;
  constexpr int kTurns = 40'000;
  volatile hn::TFromD<D> opaque = 0;
  hn::Vec<D> sums[kChains];
  unrolled<kChains>([&](int chain) CORTEN_INLINE_LAMBDA { sums[chain] = hn::Set(D(), opaque); });
  const auto factor = hn::Set(D(), opaque);
  for (int turn = 0; turn < kTurns; ++turn) {
    unrolled<kChains>([&](int chain)
                          CORTEN_INLINE_LAMBDA { sums[chain] = step(sums[chain], factor); });
  }
  unrolled<kChains>([&](int chain)
                        CORTEN_INLINE_LAMBDA { opaque = hn::ReduceSum(D(), sums[chain]); });
  return 2.0 * products_per_lane * kChains * kTurns * kLanes;
}

template <class Bytes>
HWY_INLINE double repeat_bytes() {
  return repeat<Ints>(
      4, [](Int sum, Int factor) CORTEN_INLINE_LAMBDA { return Bytes::add(sum, factor, sum); });
}

double spin(Precision precision, host::DotProducts dots) {
  if (precision == Precision::kInt8 && !dots.int8 && HWY_TARGET == HWY_AVX2) {  // see byte_pairs.h
    using Halves = SmallBytes::Halves;
    return repeat<hn::DFromV<Halves>>(4, [](Halves sum, Halves factor) CORTEN_INLINE_LAMBDA {
      return SmallBytes::add(SmallBytes::pairs(sum, factor), sum);
    });
  }
  if (precision == Precision::kInt8) {
    // NOLINTNEXTLINE(misc-redundant-expression): the two differ only where there is a dot product
    return dots.int8 ? repeat_bytes<DottedBytes>() : repeat_bytes<WidenedBytes>();
  }
  if (precision == Precision::kBFloat16 && dots.bfloat16) {
    return repeat(2, [](Float sum, Float factor) CORTEN_INLINE_LAMBDA {
      return DottedPairs::multiply_add(sum, factor, sum);
    });
  }
  return repeat(1, [](Float sum, Float factor)
                       CORTEN_INLINE_LAMBDA { return hn::MulAdd(sum, factor, factor); });
}

// Four streams, as the GEMM core reads its panels.
void read(const std::byte* from, int64_t bytes) {
  const auto* words = reinterpret_cast<const int32_t*>(from);
  const int64_t quarter = bytes / 16;
  Int seen[4];
  unrolled<4>([&](int part) CORTEN_INLINE_LAMBDA { seen[part] = hn::Zero(Ints()); });
  for (int64_t at = 0; at < quarter; at += kLanes) {
    unrolled<4>([&](int part) CORTEN_INLINE_LAMBDA {
      seen[part] = hn::Add(seen[part], hn::Load(Ints(), words + part * quarter + at));
    });
  }
  [[maybe_unused]] volatile int32_t opaque =
      hn::ReduceSum(Ints(), hn::Add(hn::Add(seen[0], seen[1]), hn::Add(seen[2], seen[3])));
}

}  // namespace
}  // namespace corten::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace corten::kernels {
const Variants<SpinFn> kSpin = CORTEN_VARIANTS(spin_plain, spin);
const Variants<ReadFn> kRead = CORTEN_VARIANTS(read_plain, read);
}  // namespace corten::kernels
#endif
