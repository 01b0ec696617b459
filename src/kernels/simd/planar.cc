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

// Every other element. A whole vector of them reads one more, so a line's last is always a part.
HWY_INLINE Float load_even(const float* in, WholeVector /*access*/) {
  return hn::ConcatEven(kTag, hn::LoadU(kTag, in + kLanes), hn::LoadU(kTag, in));
}
HWY_INLINE Float load_even(const float* in, PartVector access) {
  const size_t count = 2 * access.lanes - 1;
  const size_t lower = HWY_MIN(count, size_t{kLanes});
  return hn::ConcatEven(kTag, hn::LoadN(kTag, in + lower, count - lower),
                        hn::LoadN(kTag, in, lower));
}

// Folds `step(total, x, step, output)` over the steps, and calls `end(totals, output, patch)`. A
// tile runs along a line; what is left of several lines goes in tiles across them, since one vector
// alone would wait on its own chain.
template <int kOutputs, class Step, class End>
HWY_INLINE void fold_steps(const LineArgs& args, float start, const Step& step, const End& end) {
  const auto fold_tile = [&]<int kLines, int kVectors>(const auto& patch) CORTEN_INLINE_LAMBDA {
    Float totals[kOutputs][kLines][kVectors];
    unrolled<kOutputs>([&](int output) CORTEN_INLINE_LAMBDA {
      for_each_sum(totals[output],
                   [&](Float& total, int, int) CORTEN_INLINE_LAMBDA { total = splat(start); });
    });
    std::array<const float*, kLines> starts;  // past the last line, that one is repeated
    unrolled<kLines>([&](int line) CORTEN_INLINE_LAMBDA {
      starts[line] = args.in + (patch.row + HWY_MIN(line, patch.rows - 1)) * args.in_stride +
                     patch.col * args.stride;
    });
    const auto fold = [&](const auto& load) CORTEN_INLINE_LAMBDA {
      for (int64_t index = 0; index < args.steps; ++index) {
        Float inputs[kLines][kVectors];
        for_each_sum(inputs, [&](Float& input, int line, int vector) CORTEN_INLINE_LAMBDA {
          input = load(starts[line] + args.offsets[index], vector * kLanes);
        });
        unrolled<kOutputs>([&](int output) CORTEN_INLINE_LAMBDA {
          for_each_sum(totals[output],
                       [&](Float& total, int line, int vector) CORTEN_INLINE_LAMBDA {
                         total = step(total, inputs[line][vector], index, output);
                       });
        });
      }
    };
    if (args.stride == 1) {
      fold([&](const float* in, int64_t x)
               CORTEN_INLINE_LAMBDA { return patch.last.load(kTag, in + x); });
    } else {
      fold([&](const float* in, int64_t x)
               CORTEN_INLINE_LAMBDA { return load_even(in + 2 * x, patch.last); });
    }
    unrolled<kOutputs>([&](int output)
                           CORTEN_INLINE_LAMBDA { end(totals[output], output, patch); });
  };
  constexpr int kTile = HWY_REGISTERS >= 32 || kOutputs < 3 ? 4 : 2;
  const int64_t whole = (args.width + 1 - args.stride) / kLanes * kLanes;
  const int64_t tiled = whole / (kTile * kLanes) * kTile * kLanes;
  for (int64_t line = 0; line < args.lines; ++line) {
    for (int64_t at = 0; at < tiled; at += kTile * kLanes) {
      fold_tile.template operator()<1, kTile>(Patch<WholeVector>{line, at, 1, {}});
    }
  }
  const auto fold_column = [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
    for (int64_t line = 0; line < args.lines; line += kTile) {
      fold_tile.template operator()<kTile, 1>(
          Patch<decltype(access)>{line, at, HWY_MIN(kTile, args.lines - line), access});
    }
  };
  for (int64_t at = tiled; at < whole; at += kLanes) fold_column(at, WholeVector());
  if (whole < args.width) fold_column(whole, PartVector{static_cast<size_t>(args.width - whole)});
}

// Shared by all the outputs, at the ends of lines.
template <int kLines, class Access>
HWY_NOINLINE void end_column(const LineArgs& args, int output, Float (&sums)[kLines][1],
                             const Patch<Access>& patch) {
  finish_floats(args.finish[output], sums, patch, args.out[output], args.out_stride);
}

template <int kOutputs>
void convolve(const LineArgs& shared_args) {
  const LineArgs args = shared_args;
  fold_steps<kOutputs>(
      args, 0,
      [&](Float sum, Float x, int64_t step, int output) CORTEN_INLINE_LAMBDA {
        return hn::MulAdd(x, splat(args.weights[step * args.weight_stride + output]), sum);
      },
      [&](auto& sums, int output, const auto& patch) CORTEN_INLINE_LAMBDA {
        if constexpr (std::extent_v<std::remove_reference_t<decltype(sums)>> > 1) {
          end_column(shared_args, output, sums, patch);
        } else {
          finish_floats(args.finish[output], sums, patch, args.out[output], args.out_stride);
        }
      });
}

void take_largest(const LineArgs& args) {
  fold_steps<1>(
      args, -kInfinity,
      [](Float best, Float x, int64_t, int) CORTEN_INLINE_LAMBDA { return max_or_nan(x, best); },
      [&](auto& best, int, const auto& patch)
          CORTEN_INLINE_LAMBDA { finish_floats({}, best, patch, args.out[0], args.out_stride); });
}

void average(const LineArgs& args) {
  fold_steps<1>(
      args, 0,
      [](Float sum, Float x, int64_t, int) CORTEN_INLINE_LAMBDA { return hn::Add(sum, x); },
      [&](auto& sums, int, const auto& patch) CORTEN_INLINE_LAMBDA {
        for_each_in(args.divisors, args.width, sums, patch,
                    [](Float& sum, const float* from, auto access)
                        CORTEN_INLINE_LAMBDA { sum = hn::Div(sum, access.load(kTag, from)); });
        finish_floats({}, sums, patch, args.out[0], args.out_stride);
      });
}

void lines(const LineArgs& args) {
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

const Variants<LineFn> kPlanarLine = CORTEN_VARIANTS(line_plain, lines);

}  // namespace corten::kernels
#endif
