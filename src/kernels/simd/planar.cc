// clang-format off
#include "kernels/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/planar.cc"
#include <hwy/foreach_target.h>
// clang-format on

#include "kernels/planar.h"
#include "kernels/simd/finish-inl.h"

HWY_BEFORE_NAMESPACE();
namespace corten::kernels::HWY_NAMESPACE {
namespace {

constexpr Floats kTag;
static_assert(kLineMultiple % kLanes == 0);

// Folds `step(total, x, step, output)` over the steps, and calls `end(totals, output, patch)`.
template <int kOutputs, class Step, class End>
HWY_INLINE void fold_steps(const LineArgs& args, float start, const Step& step, const End& end) {
  const auto fold_tile = [&](auto vectors, int64_t at, auto access) CORTEN_INLINE_LAMBDA {
    constexpr int kVectors = decltype(vectors)::value;
    Float totals[kOutputs][kVectors];
    for_each_sum(totals,
                 [&](Float& total, int, int) CORTEN_INLINE_LAMBDA { total = splat(start); });
    const float* first = args.in + at * args.stride;
    for (int64_t index = 0; index < args.steps; ++index) {
      const float* in = first + args.offsets[index];
      Float inputs[kVectors];
      unrolled<kVectors>([&](int vector) CORTEN_INLINE_LAMBDA {
        inputs[vector] = args.stride == 1
                             ? hn::LoadU(kTag, in + vector * kLanes)
                             : hn::ConcatEven(kTag, hn::LoadU(kTag, in + (2 * vector + 1) * kLanes),
                                              hn::LoadU(kTag, in + 2 * vector * kLanes));
      });
      for_each_sum(totals, [&](Float& total, int output, int vector) CORTEN_INLINE_LAMBDA {
        total = step(total, inputs[vector], index, output);
      });
    }
    unrolled<kOutputs>([&](int output) CORTEN_INLINE_LAMBDA {
      Float own[1][kVectors];
      unrolled<kVectors>([&](int vector)
                             CORTEN_INLINE_LAMBDA { own[0][vector] = totals[output][vector]; });
      end(own, output, Patch<decltype(access)>{0, at, 1, access});
    });
  };
  constexpr int kWidest = HWY_REGISTERS >= 32 || kOutputs < 3 ? 4 : 2;
  int64_t at = 0;
  for (; at + kWidest * kLanes <= args.width; at += kWidest * kLanes) {
    fold_tile(std::integral_constant<int, kWidest>(), at, WholeVector());
  }
  for (; at < args.width; at += kLanes) {
    fold_tile(std::integral_constant<int, 1>(), at,
              PartVector{static_cast<size_t>(HWY_MIN(kLanes, args.width - at))});
  }
}

template <int kOutputs>
void convolve(const LineArgs& args) {
  fold_steps<kOutputs>(
      args, 0,
      [&](Float sum, Float x, int64_t step, int output) CORTEN_INLINE_LAMBDA {
        return hn::MulAdd(x, splat(args.weights[step * args.weight_stride + output]), sum);
      },
      [&](auto& sums, int output, const auto& patch) CORTEN_INLINE_LAMBDA {
        finish_floats(args.finish[output], sums, patch, args.out[output], 0);
      });
}

void take_largest(const LineArgs& args) {
  fold_steps<1>(
      args, -kInfinity,
      [](Float best, Float x, int64_t, int) CORTEN_INLINE_LAMBDA { return max_or_nan(x, best); },
      [&](auto& best, int, const auto& patch)
          CORTEN_INLINE_LAMBDA { finish_floats({}, best, patch, args.out[0], 0); });
}

void average(const LineArgs& args) {
  fold_steps<1>(
      args, 0,
      [](Float sum, Float x, int64_t, int) CORTEN_INLINE_LAMBDA { return hn::Add(sum, x); },
      [&](auto& sums, int, const auto& patch) CORTEN_INLINE_LAMBDA {
        for_each_in(args.divisors, 0, sums, patch,
                    [](Float& sum, const float* from, auto access)
                        CORTEN_INLINE_LAMBDA { sum = hn::Div(sum, access.load(kTag, from)); });
        finish_floats({}, sums, patch, args.out[0], 0);
      });
}

void line(const LineArgs& args) {
  static constexpr std::array<LineFn*, kMaxLineOutputs> kByOutputs = {convolve<1>, convolve<2>,
                                                                      convolve<3>, convolve<4>};
  args.weights != nullptr    ? kByOutputs[args.outputs - 1](args)
  : args.divisors != nullptr ? average(args)
                             : take_largest(args);
}

}  // namespace
}  // namespace corten::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace corten::kernels {

const Variants<LineFn> kPlanarLine = CORTEN_VARIANTS(line_plain, line);

}  // namespace corten::kernels
#endif
