// clang-format off
#include "kernels/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/few_outputs.cc"
#include <hwy/foreach_target.h>
// clang-format on

#include "kernels/few_outputs.h"
#include "kernels/simd/finish-inl.h"

HWY_BEFORE_NAMESPACE();
namespace corten::kernels::HWY_NAMESPACE {
namespace {

constexpr Floats kTag;
constexpr int kMostTogether = 3;

// Fills results[pixel * kOutputs + output], in whole tiles. Past the last pixel, that one is
// repeated.
template <int kPixels, int kOutputs>
void sum_pixels(const WindowArgs& args, const float* weights, const float* zeros, float* results) {
  const int64_t channels = args.channels;
  const int64_t depth = args.taps * channels;
  for (int64_t first = 0; first < args.pixels; first += kPixels) {
    const int64_t last = HWY_MIN(kPixels, args.pixels - first) - 1;
    Float sums[kPixels][kOutputs];
    for_each_sum(sums, [](Float& sum, int, int) CORTEN_INLINE_LAMBDA { sum = splat(0); });
    const float* const* entry = args.table + first;
    for (const float* tap = weights; tap != weights + depth; tap += channels) {
      std::array<const float*, kPixels> pixels;
      unrolled<kPixels>([&](int pixel) CORTEN_INLINE_LAMBDA {
        pixels[pixel] =
            HWY_LIKELY(last == kPixels - 1) ? entry[pixel] : entry[HWY_MIN(int64_t{pixel}, last)];
      });
      entry += args.pixels;
      if (HWY_UNLIKELY(pixels[0] == zeros) && std::ranges::count(pixels, zeros) == kPixels) {
        continue;
      }
      for_vectors(0, channels, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
        Float factors[kOutputs];
        unrolled<kOutputs>([&](int output) CORTEN_INLINE_LAMBDA {
          factors[output] = access.load(kTag, tap + output * depth + at);
        });
        unrolled<kPixels>([&](int pixel) CORTEN_INLINE_LAMBDA {
          Float x = access.load(kTag, pixels[pixel] + at);
#if HWY_ARCH_X86
          if constexpr (kOutputs > 1) asm("" : "+v"(x.raw));  // or GCC loads it for each output
#endif
          unrolled<kOutputs>([&](int output) CORTEN_INLINE_LAMBDA {
            sums[pixel][output] = hn::MulAdd(x, factors[output], sums[pixel][output]);
          });
        });
      });
    }
    unrolled<kPixels * kOutputs / 4>([&](int group) CORTEN_INLINE_LAMBDA {
      Float four[4];
      unrolled<4>([&](int part) CORTEN_INLINE_LAMBDA {
        four[part] = sums[(4 * group + part) / kOutputs][(4 * group + part) % kOutputs];
      });
      hn::StoreU(sum_each(four), hn::Full128<float>(), results + first * kOutputs + 4 * group);
    });
  }
}

void few_outputs(const WindowArgs& shared_args, int64_t outputs, const float* zeros) {
  static constexpr std::array kByOutputs = {sum_pixels<8, 1>, sum_pixels<6, 2>, sum_pixels<4, 3>};
  const WindowArgs args = shared_args;
  std::array<float, kFewOutputsPixels * kMostTogether + kLanes> results{};
  for (int64_t first = 0, count = 0; first < outputs; first += count) {
    count = ceil_div(outputs - first, ceil_div(outputs - first, kMostTogether));
    kByOutputs[count - 1](args, args.weights + first * args.taps * args.channels, zeros,
                          results.data());
    Patch<PartVector> patch{0, first, 1, {static_cast<size_t>(count)}};
    const FloatEnding<1> ending(args.finish, patch, args.out, args.out_stride);
    for (; patch.row < args.pixels; ++patch.row) {
      Float pixel[1][1] = {{hn::LoadU(kTag, &results[patch.row * count])}};
      ending.end(pixel, patch);
    }
  }
}

}  // namespace
}  // namespace corten::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace corten::kernels {

const Variants<FewOutputsFn> kFewOutputs = CORTEN_VARIANTS(few_outputs_plain, few_outputs);

}  // namespace corten::kernels
#endif
