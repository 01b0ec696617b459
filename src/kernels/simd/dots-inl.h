// Four products of bytes or two of bfloat16, added to each 32-bit lane. Included once per target.
//
// The instructions for this are written out, since a Highway target that has them would ask for
// much else of the CPU, and would build every routine once more.
#if defined(CORTEN_KERNELS_DOTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CORTEN_KERNELS_DOTS_INL_H
#undef CORTEN_KERNELS_DOTS_INL_H
#else
#define CORTEN_KERNELS_DOTS_INL_H
#endif

#include "kernels/gemm.h"
#include "kernels/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace corten::kernels::HWY_NAMESPACE {

// The first operand of `add` is unsigned and has kTaken taken from it; the second is signed. This
// one widens both to 16 bits, so that no pair of products can saturate.
struct WidenedBytes {
  static constexpr int kTaken = 0;
  static constexpr bool kIsOneInstruction = false;

  template <class V>
  static HWY_INLINE Int add(V first, V second, Int sum) {
    return hn::SumOfMulQuadAccumulate(Ints(), hn::BitCast(hn::ScalableTag<uint8_t>(), first),
                                      hn::BitCast(hn::ScalableTag<int8_t>(), second), sum);
  }
};

// x86 multiplies bytes and adds neighbours in 16 bits, which saturate. So these are only for
// operands that are known to be small enough.
struct SmallBytes {
  static constexpr hn::ScalableTag<int16_t> kHalves{};
  using Halves = hn::Vec<hn::ScalableTag<int16_t>>;

  template <class V>
  static HWY_INLINE Halves pairs(V first, V second) {
    return hn::SatWidenMulPairwiseAdd(kHalves, hn::BitCast(hn::ScalableTag<uint8_t>(), first),
                                      hn::BitCast(hn::ScalableTag<int8_t>(), second));
  }
  static HWY_INLINE Halves add(Halves pairs, Halves sum) {
#if HWY_TARGET == HWY_AVX2
    // In place and in order, or GCC runs out of registers.
    asm volatile("vpaddw %1, %0, %0" : "+x"(sum.raw) : "x"(pairs.raw));
    return sum;
#else
    return hn::Add(sum, pairs);
#endif
  }
  static HWY_INLINE Int add(Halves pairs, Int sum) {
    const Int fours = hn::WidenMulPairwiseAdd(Ints(), pairs, hn::Set(kHalves, 1));
#if HWY_TARGET == HWY_AVX2
    asm("vpaddd %1, %0, %0" : "+x"(sum.raw) : "x"(fours.raw));  // GCC would copy each sum
    return sum;
#else
    return hn::Add(sum, fours);
#endif
  }
};

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_ARCH_ARM_A64
struct DottedBytes {
  static constexpr int kTaken = HWY_ARCH_ARM_A64 ? 128 : 0;  // there, both operands are signed
  static constexpr bool kIsOneInstruction = true;

  template <class V>
  static HWY_INLINE Int add(V first, V second, Int sum) {
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(first.raw), "v"(second.raw));
#elif HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(first.raw), "x"(second.raw));
#else
    const hn::ScalableTag<uint8_t> bytes;
    const auto centred = hn::Xor(hn::BitCast(bytes, first), hn::Set(bytes, 0x80));
    asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(centred.raw), "w"(second.raw));
#endif
    return sum;
  }
};
#else
using DottedBytes = WidenedBytes;
#endif

// Only for a program that was compiled for a CPU with the instruction below.
struct WidenedPairs {
  using Sums = Floats;
  static constexpr bool kIsNarrow = true;
  static constexpr int kTaken = 0;
  static constexpr int kRows = 2;
  static HWY_INLINE Float multiply_add(Float a, Float b, Float sum) {
    const auto high = [](Float pair) CORTEN_INLINE_LAMBDA {
      return hn::BitCast(Floats(), hn::And(hn::BitCast(Ints(), pair), hn::Set(Ints(), -0x10000)));
    };
    const auto low = [](Float pair) CORTEN_INLINE_LAMBDA {
      return hn::BitCast(Floats(), hn::ShiftLeft<16>(hn::BitCast(Ints(), pair)));
    };
    return hn::MulAdd(low(a), low(b), hn::MulAdd(high(a), high(b), sum));
  }
};

#if HWY_TARGET == HWY_AVX3
struct DottedPairs {
  using Sums = Floats;
  static constexpr bool kIsNarrow = true;
  static constexpr int kTaken = 0;
  static constexpr int kRows = kTileRows;
  static HWY_INLINE Float multiply_add(Float a, Float b, Float sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
};
#else
using DottedPairs = WidenedPairs;
#endif

}  // namespace corten::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
