// clang-format off
#include "kernels/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/channelwise.cc"
#include <hwy/foreach_target.h>
// clang-format on

#include "kernels/simd/finish-inl.h"
#include "kernels/window.h"

HWY_BEFORE_NAMESPACE();
namespace corten::kernels::HWY_NAMESPACE {
namespace {

constexpr Floats kTag;

template <class T, class Access>
HWY_INLINE Float load_channels(const float* pixel, int64_t at, Access access) {
  return load_floats(reinterpret_cast<const T*>(pixel) + at, access);
}

// Folds `step(total, x, tap, channel, access)` over the taps, and stores `end(total, pixel,
// channel, access)`. Four pixels go together, so that their chains overlap and share each weight;
// past the last pixel, that one is repeated.
template <class T = float, class Step, class End>
HWY_INLINE void fold_taps(const WindowArgs& args, float start, const Step& step, const End& end) {
  const int64_t last = args.pixels - 1;
  for (int64_t p0 = 0; p0 <= last; p0 += 4) {
    const int64_t p1 = HWY_MIN(p0 + 1, last);
    const int64_t p2 = HWY_MIN(p0 + 2, last);
    const int64_t p3 = HWY_MIN(p0 + 3, last);
    for_vectors(0, args.channels, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
      Float t0 = splat(start);
      Float t1 = t0;
      Float t2 = t0;
      Float t3 = t0;
      const float* const* row = args.table;
      for (int64_t tap = 0; tap < args.taps; ++tap, row += args.pixels) {
        t0 = step(t0, load_channels<T>(row[p0], at, access), tap, at, access);
        t1 = step(t1, load_channels<T>(row[p1], at, access), tap, at, access);
        t2 = step(t2, load_channels<T>(row[p2], at, access), tap, at, access);
        t3 = step(t3, load_channels<T>(row[p3], at, access), tap, at, access);
      }
      access.store(end(t0, p0, at, access), kTag, args.out + p0 * args.out_stride + at);
      access.store(end(t1, p1, at, access), kTag, args.out + p1 * args.out_stride + at);
      access.store(end(t2, p2, at, access), kTag, args.out + p2 * args.out_stride + at);
      access.store(end(t3, p3, at, access), kTag, args.out + p3 * args.out_stride + at);
    });
  }
}

template <class T, class Access>
HWY_INLINE Float finish_sum(const WindowArgs& args, Float sum, int64_t pixel, int64_t at,
                            Access access) {
  if constexpr (sizeof(T) == 1) return hn::BitCast(kTag, hn::ConvertInRangeTo(Ints(), sum));
  return finish_vector(args.finish, sum, pixel, at, access);
}

template <class T>
void convolve(const WindowArgs args) {
  fold_taps<T>(
      args, 0,
      [&](Float sum, Float x, int64_t tap, int64_t at, auto access) CORTEN_INLINE_LAMBDA {
        return hn::MulAdd(x, access.load(kTag, args.weights + tap * args.channels + at), sum);
      },
      [&](Float sum, int64_t pixel, int64_t at, auto access)
          CORTEN_INLINE_LAMBDA { return finish_sum<T>(args, sum, pixel, at, access); });
}

void depthwise(const WindowArgs& args) {
  args.has_bytes ? convolve<uint8_t>(args) : convolve<float>(args);
}

// Each sum takes its taps in the same order as above.
template <class T, int kTaps, int kStride>
void slide(const WindowArgs& shared_args) {
  constexpr int kSpan = (kGroupPixels - 1) * kStride + kTaps;
  const WindowArgs args = shared_args;
  const int64_t rows = args.taps / kSpan;
  for (int64_t group = 0, x = args.first_x, pixel = 0; group < args.pixels; ++group) {
    const int64_t count = HWY_MIN(kGroupPixels, args.width - x);
    for_vectors(0, args.channels, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
      Float sums[kGroupPixels];
      unrolled<kGroupPixels>([&](auto index) CORTEN_INLINE_LAMBDA { sums[index] = splat(0); });
      const float* const* entry = args.table + group;
      const float* next_weight = args.weights + at;
      for (int64_t row = 0; row < rows; ++row) {
        Float weights[kTaps];
        unrolled<kTaps>([&](auto tap) CORTEN_INLINE_LAMBDA {
          weights[tap] = access.load(kTag, std::exchange(next_weight, next_weight + args.channels));
        });
        unrolled<kSpan>([&](auto place) CORTEN_INLINE_LAMBDA {
          const Float input =
              load_channels<T>(*std::exchange(entry, entry + args.pixels), at, access);
          unrolled<kGroupPixels>([&](auto index) CORTEN_INLINE_LAMBDA {
            constexpr int kTap = decltype(place)::value - decltype(index)::value * kStride;
            if constexpr (kTap >= 0 && kTap < kTaps) {
              sums[index] = hn::MulAdd(input, weights[kTap], sums[index]);
            }
          });
        });
      }
      unrolled<kGroupPixels>([&](auto index) CORTEN_INLINE_LAMBDA {
        if (index >= count) return;
        access.store(finish_sum<T>(args, sums[index], pixel + index, at, access), kTag,
                     args.out + (pixel + index) * args.out_stride + at);
      });
    });
    pixel += count;
    x = x + count < args.width ? x + count : 0;
  }
}

template <class T>
WindowFn* find_slide_of(int64_t taps, int64_t stride) {
  if (stride == 1 && taps == 7) return slide<T, 7, 1>;
  if (stride > 2 || (taps != 3 && taps != 5)) return nullptr;
  if (taps == 3) return stride == 1 ? slide<T, 3, 1> : slide<T, 3, 2>;
  return stride == 1 ? slide<T, 5, 1> : slide<T, 5, 2>;
}

WindowFn* find_slide(int64_t taps, int64_t stride, bool has_bytes) {
  return has_bytes ? find_slide_of<uint8_t>(taps, stride) : find_slide_of<float>(taps, stride);
}

void pool_bytes(const WindowArgs args) {
  constexpr hn::ScalableTag<uint8_t> kBytes;
  for (int64_t pixel = 0; pixel < args.pixels; ++pixel) {
    for_vectors<4 * kLanes>(0, args.channels, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
      auto best = hn::Zero(kBytes);
      for (int64_t tap = 0; tap < args.taps; ++tap) {
        const auto* channels =
            reinterpret_cast<const uint8_t*>(args.table[tap * args.pixels + pixel]);
        best = hn::Max(best, access.load(kBytes, channels + at));
      }
      access.store(best, kBytes,
                   reinterpret_cast<uint8_t*>(args.out) + pixel * args.out_stride + at);
    });
  }
}

void pool(const WindowArgs& shared_args) {
  const WindowArgs args = shared_args;
  if (args.has_bytes) {
    pool_bytes(args);
  } else if (args.divisors == nullptr) {
    fold_taps(
        args, -kInfinity,
        [](Float best, Float x, int64_t, int64_t, auto)
            CORTEN_INLINE_LAMBDA { return max_or_nan(x, best); },
        [](Float best, int64_t, int64_t, auto) CORTEN_INLINE_LAMBDA { return best; });
  } else {
    fold_taps(
        args, 0,
        [](Float sum, Float x, int64_t, int64_t, auto)
            CORTEN_INLINE_LAMBDA { return hn::Add(sum, x); },
        [&](Float sum, int64_t pixel, int64_t, auto)
            CORTEN_INLINE_LAMBDA { return hn::Div(sum, splat(args.divisors[pixel])); });
  }
}

}  // namespace
}  // namespace corten::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace corten::kernels {

const Variants<WindowFn> kDepthwise = CORTEN_VARIANTS(depthwise_plain, depthwise);
const Variants<SlideLookup> kFindSlide = CORTEN_VARIANTS(nullptr, find_slide);
const Variants<WindowFn> kPool = CORTEN_VARIANTS(pool_plain, pool);

}  // namespace corten::kernels
#endif
