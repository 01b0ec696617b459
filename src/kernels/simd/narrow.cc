// clang-format off
#include "kernels/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/narrow.cc"
#include <hwy/foreach_target.h>
// clang-format on

#include "kernels/narrow.h"
#include "kernels/simd/dots-inl.h"
#include "kernels/simd/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace corten::kernels::HWY_NAMESPACE {
namespace {

// Goes down one vector of columns at a time, so that what belongs to those stays in registers.
// `store(sum, scale, bias, row, col, access)` ends the work on a vector.
template <class Store>
HWY_INLINE void for_each_total(const IntegerFinish& finish, const IntegerSums& block,
                               const Store& store) {
  const Finish& floats = finish.floats;
  for_vectors(
      block.col, block.col + block.cols, [&](int64_t col, auto access) CORTEN_INLINE_LAMBDA {
        const Float scale =
            floats.scale != nullptr ? access.load(kTag, floats.scale + col) : splat(1);
        const Float bias =
            floats.bias != nullptr ? access.load(kTag, floats.bias + col) : splat(-0.0F);
        const Int offset = finish.offsets != nullptr ? access.load(Ints(), finish.offsets + col)
                                                     : hn::Zero(Ints());
        const Int column_sum = finish.zeros != nullptr
                                   ? access.load(Ints(), finish.column_sums + col)
                                   : hn::Zero(Ints());
        const auto correction_of = [&](int64_t row) CORTEN_INLINE_LAMBDA {
          const Int zero =
              hn::ConvertInRangeTo(Ints(), splat(finish.zeros[row * finish.zero_step]));
          return hn::Sub(offset, hn::Mul(hn::Sub(zero, hn::Set(Ints(), block.taken)), column_sum));
        };
        const Int shared = finish.zeros != nullptr ? correction_of(0) : offset;
        const bool is_shared = finish.zeros == nullptr || finish.zero_step == 0;
        const int32_t* sums = block.sums + col - block.col;
        for (int64_t row = block.row; row < block.row + block.rows; ++row, sums += block.stride) {
          store(hn::Add(access.load(Ints(), sums), is_shared ? shared : correction_of(row)), scale,
                bias, row, col, access);
        }
      });
}

HWY_INLINE Float scaled(const IntegerFinish& finish, Int sum, Float scale, Float bias,
                        int64_t row) {
  Float value = hn::ConvertTo(kTag, sum);
  if (finish.row_scales != nullptr) {
    value = hn::Mul(value, splat(finish.row_scales[row * finish.row_scale_step]));
  }
  return hn::Add(hn::Mul(value, scale), bias);
}

template <bool kHasAddend>
void finish_bytes(const IntegerFinish& shared_finish, const IntegerSums block) {
  const IntegerFinish finish = shared_finish;
  const Requantization how = *finish.requantization;
  const auto* addend = reinterpret_cast<const uint8_t*>(finish.floats.addend);
  // Adding 1.5 * 2^23 rounds, and leaves the integer in the low bits.
  const Float rounder = splat(0x1.8p23F);
  const Int zero = hn::ConvertInRangeTo(Ints(), splat(how.zero));
  for_each_total(finish, block,
                 [&](Int sum, Float scale, Float bias, int64_t row, int64_t col, auto access)
                     CORTEN_INLINE_LAMBDA {
                       Float value = hn::Clamp(scaled(finish, sum, scale, bias, row),
                                               splat(finish.floats.low), splat(finish.floats.high));
                       if constexpr (kHasAddend) {
                         const Float other = hn::Sub(
                             load_floats(addend + row * finish.floats.addend_stride + col, access),
                             splat(how.addend_zero));
                         value = hn::Add(hn::Mul(round_small(value), splat(how.own_factor)),
                                         hn::Mul(other, splat(how.addend_factor)));
                         value = hn::Clamp(value, splat(how.low), splat(how.high));
                       }
                       store_bytes(hn::Add(hn::BitCast(Ints(), hn::Add(value, rounder)), zero),
                                   as<uint8_t>(finish.out) + row * finish.out_stride + col, access);
                     });
}

void finish_words(const IntegerFinish& shared_finish, const IntegerSums block) {
  const IntegerFinish finish = shared_finish;
  const Finish& floats = finish.floats;
  const bool is_bounded = floats.low != -kInfinity || floats.high != kInfinity;
  for_each_total(
      finish, block,
      [&](Int sum, Float scale, Float bias, int64_t row, int64_t col, auto access)
          CORTEN_INLINE_LAMBDA {
            Float value = finish.type == DType::kInt32 ? hn::BitCast(kTag, sum)
                                                       : scaled(finish, sum, scale, bias, row);
            if (floats.addend != nullptr) {
              value = hn::Add(value,
                              access.load(kTag, floats.addend + row * floats.addend_stride + col));
            }
            if (is_bounded) value = at_most(at_least(value, splat(floats.low)), splat(floats.high));
            access.store(value, kTag, as<float>(finish.out) + row * finish.out_stride + col);
          });
}

HWY_NOINLINE void finish_integers(const IntegerFinish& finish, const IntegerSums& block) {
  if (finish.type != DType::kUInt8) {
    finish_words(finish, block);
  } else {
    finish.floats.addend != nullptr ? finish_bytes<true>(finish, block)
                                    : finish_bytes<false>(finish, block);
  }
}

// Widened operands take twice the registers, so their tiles are lower.
template <class Bytes>
struct Int8 {
  using Sums = Ints;
  static constexpr int kRows = Bytes::kIsOneInstruction ? kTileRows : 4;
  static HWY_INLINE Int multiply_add(Float a, Float b, Int sum) { return Bytes::add(a, b, sum); }
  static HWY_INLINE void finish(const GemmArgs& args, const Tile& tile, int rows,
                                const int32_t* sums) {
    finish_integers(*args.integers,
                    {sums, kTileCols, tile.row, tile.col, rows, tile.cols, Bytes::kTaken});
  }
};

void widen_bytes(const GemmArgs& args) { gemm<Int8<WidenedBytes>>(args); }
// What is taken from A can be given back only through the column sums.
void dot_bytes(const GemmArgs& args) {
  DottedBytes::kTaken != 0 && args.integers->zeros == nullptr ? widen_bytes(args)
                                                              : gemm<Int8<DottedBytes>>(args);
}
void dot_pairs(const GemmArgs& args) { gemm<DottedPairs>(args); }
void widen_pairs(const GemmArgs& args) { gemm<WidenedPairs>(args); }

}  // namespace
}  // namespace corten::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace corten::kernels {

const Variants<IntegerFinishFn> kFinishIntegers =
    CORTEN_VARIANTS(finish_integers_plain, finish_integers);
const Variants<GemmFn> kInt8DotGemm = CORTEN_VARIANTS(int8_gemm_plain, dot_bytes);
const Variants<GemmFn> kInt8Gemm = CORTEN_VARIANTS(int8_gemm_plain, widen_bytes);
const Variants<GemmFn> kBFloat16DotGemm = CORTEN_VARIANTS(bfloat16_gemm_plain, dot_pairs);
const Variants<GemmFn> kBFloat16Gemm = CORTEN_VARIANTS(bfloat16_gemm_plain, widen_pairs);

}  // namespace corten::kernels
#endif
