// Routines that reduce rows or columns to a number or two.
// clang-format off
#include "kernels/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/reduce.cc"
#include <hwy/foreach_target.h>
// clang-format on

#include <algorithm>
#include <cmath>

#include "kernels/moments.h"
#include "kernels/rows.h"
#include "kernels/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace corten::kernels::HWY_NAMESPACE {
namespace {

constexpr Floats kTag;
constexpr hn::ScalableTag<double> kWide;

// Four rows at a time; past the last row, that one is repeated.
void dot_rows(const DotArgs& shared_args) {
  const DotArgs args = shared_args;
  for_vectors<4>(0, args.rows, [&](int64_t first, auto rows) CORTEN_INLINE_LAMBDA {
    std::array<const float*, 4> in;
    Float sums[4];
    unrolled<4>([&](int row) CORTEN_INLINE_LAMBDA {
      in[row] = args.matrix + HWY_MIN(first + row, args.rows - 1) * args.row_stride;
      sums[row] = splat(0);
    });
    for_vectors(0, args.depth, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
      const Float x = access.load(kTag, args.vector + at);
      unrolled<4>([&](int row) CORTEN_INLINE_LAMBDA {
        sums[row] = hn::MulAdd(access.load(kTag, in[row] + at), x, sums[row]);
      });
    });
    rows.store(sum_each(sums), hn::Full128<float>(), args.out + first);
  });
}

struct Extremes {
  float least;
  float greatest;
};

// Of a matrix with contiguous rows; NaNs if it has one.
HWY_INLINE Extremes extremes_of(const float* in, int64_t row_stride, int64_t rows, int64_t cols) {
  Float least = splat(kInfinity);
  Float greatest = splat(-kInfinity);
  auto nans = hn::MaskFalse(kTag);
  const auto take = [&](Float a, Float b) CORTEN_INLINE_LAMBDA {
    nans = hn::Or(nans, hn::IsEitherNaN(a, b));
    least = hn::Min(least, hn::Min(a, b));
    greatest = hn::Max(greatest, hn::Max(a, b));
  };
  for (int64_t row = 0; row < rows; ++row, in += row_stride) {
    int64_t done = 0;
    for (; done + 2 * kLanes <= cols; done += 2 * kLanes) {
      take(hn::LoadU(kTag, in + done), hn::LoadU(kTag, in + done + kLanes));
    }
    for_vectors(done, cols, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
      const Float x = access.keep_or(access.load(kTag, in + at), splat(*in));
      take(x, x);
    });
  }
  if (!hn::AllFalse(kTag, nans)) return {NAN, NAN};
  return {hn::ReduceMin(kTag, least), hn::ReduceMax(kTag, greatest)};
}

float largest(const LargestArgs& args) {
  const auto [least, greatest] = extremes_of(args.matrix, args.row_stride, args.rows, args.cols);
  return args.is_magnitude ? HWY_MAX(-least, greatest) : greatest;
}

void range_rows(const RangeArgs& shared_args) {
  const RangeArgs args = shared_args;
  for (int64_t row = 0; row < args.rows; ++row) {
    const auto [least, greatest] = extremes_of(args.in + row * args.cols, 0, 1, args.cols);
    args.out[2 * row] = least > 0 ? 0 : least;
    args.out[2 * row + 1] = greatest < 0 ? 0 : greatest;
  }
}

// Adds the halves of a vector to two sums. They are widened straight from memory where they can be.
template <bool kOfSquares, class Sum, class Access>
HWY_INLINE void add_widened(Sum& lower, Sum& upper, const float* from, Access access) {
  if constexpr (std::is_same_v<Access, WholeVector> && !kOfSquares) {
    constexpr hn::Half<Floats> kHalf;
    lower = hn::Add(lower, hn::PromoteTo(kWide, hn::LoadU(kHalf, from)));
    upper = hn::Add(upper, hn::PromoteTo(kWide, hn::LoadU(kHalf, from + kLanes / 2)));
  } else {
    Float x = access.load(kTag, from);
    if constexpr (kOfSquares) x = hn::Mul(x, x);
    lower = hn::Add(lower, hn::PromoteLowerTo(kWide, x));
    upper = hn::Add(upper, hn::PromoteUpperTo(kWide, x));
  }
}

template <bool kOfSquares>
void sum_along(const float* in, float* out, const ReduceArgs& args, double divisor) {
  for (int64_t row = 0; row < args.count; ++row, in += args.length) {
    auto lower = hn::Zero(kWide);
    auto upper = hn::Zero(kWide);
    for_vectors(0, args.length, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
      add_widened<kOfSquares>(lower, upper, in + at, access);
    });
    out[row] = static_cast<float>(hn::ReduceSum(kWide, hn::Add(lower, upper)) / divisor);
  }
}

// Calls `body(first_row, end_row, at, access)` for a few rows of each vector of columns. The totals
// stay in registers over those rows, or a narrow matrix would wait for each one's store.
template <class Body>
HWY_INLINE void for_runs_across(const ReduceArgs& args, const Body& body) {
  const int64_t rows = args.count <= kLanes ? 1024 : 8;
  for (int64_t first = 0; first < args.length; first += rows) {
    const int64_t end = HWY_MIN(args.length, first + rows);
    for_vectors(0, args.count, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
      body(first, end, at, access);
    });
  }
}

template <bool kOfSquares>
void sum_across(const float* in, float* out, const ReduceArgs& args, double divisor) {
  constexpr hn::Rebind<float, decltype(kWide)> kNarrow;
  HWY_ALIGN std::array<double, kMaxReducedAcross> sums;
  std::fill_n(sums.begin(), round_up(args.count, kLanes), 0);
  for_runs_across(args,
                  [&](int64_t row, int64_t end, int64_t at, auto access) CORTEN_INLINE_LAMBDA {
                    auto lower = hn::Load(kWide, &sums[at]);
                    auto upper = hn::Load(kWide, &sums[at + kLanes / 2]);
                    for (; row < end; ++row) {
                      add_widened<kOfSquares>(lower, upper, in + row * args.across + at, access);
                    }
                    hn::Store(lower, kWide, &sums[at]);
                    hn::Store(upper, kWide, &sums[at + kLanes / 2]);
                  });
  for_vectors<kLanes / 2>(0, args.count, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
    const auto mean = hn::Div(hn::Load(kWide, &sums[at]), hn::Set(kWide, divisor));
    access.store(hn::DemoteTo(kNarrow, mean), kNarrow, out + at);
  });
}

template <float Extremes::* kWhich>
void extreme_along(const float* in, float* out, const ReduceArgs& args) {
  for (int64_t row = 0; row < args.count; ++row) {
    out[row] = extremes_of(in + row * args.length, 0, 1, args.length).*kWhich;
  }
}

// A minimum is the maximum of the negated values, so `sign` is 1 or -1.
void extreme_across(const float* in, float* out, const ReduceArgs& args, float sign) {
  for (int64_t col = 0; col < args.count; ++col) out[col] = -sign * kInfinity;
  for_runs_across(
      args, [&](int64_t row, int64_t end, int64_t at, auto access) CORTEN_INLINE_LAMBDA {
        Float best = hn::Mul(access.load(kTag, out + at), splat(sign));
        auto nans = hn::IsNaN(best);
        for (; row < end; ++row) {
          const Float x = hn::Mul(access.load(kTag, in + row * args.across + at), splat(sign));
          nans = hn::Or(nans, hn::IsNaN(x));
          best = hn::Max(best, x);
        }
        access.store(hn::IfThenElse(nans, splat(NAN), hn::Mul(best, splat(sign))), kTag, out + at);
      });
}

// The first of the best in each row. A NaN beats every number.
void best_along(const float* in, int64_t* out, const ReduceArgs& args) {
  for (int64_t row = 0; row < args.count; ++row, in += args.length) {
    const Extremes extremes = extremes_of(in, 0, 1, args.length);
    const Float best = splat(args.op == ReduceOp::kArgMax ? extremes.greatest : extremes.least);
    for (int64_t at = 0; at < args.length; at += kLanes) {
      const Float x = hn::LoadN(kTag, in + at, args.length - at);
      const auto found = hn::FindFirstTrue(kTag, hn::Or(hn::Eq(x, best), hn::IsNaN(x)));
      out[row] = at + found;
      if (found >= 0) break;
    }
  }
}

// The first of the best in each column. A NaN beats every number.
void best_across(const float* in, int64_t* out, const ReduceArgs& args, float sign) {
  HWY_ALIGN std::array<float, kMaxReducedAcross> best;
  HWY_ALIGN std::array<int32_t, kMaxReducedAcross> rows;
  std::fill_n(best.begin(), round_up(args.count, kLanes), -kInfinity);
  std::fill_n(rows.begin(), round_up(args.count, kLanes), 0);
  for_runs_across(
      args, [&](int64_t row, int64_t end, int64_t at, auto access) CORTEN_INLINE_LAMBDA {
        Float old = hn::Load(kTag, &best[at]);
        Int place = hn::Load(Ints(), &rows[at]);
        for (; row < end; ++row) {
          const Float x = hn::Mul(access.load(kTag, in + row * args.across + at), splat(sign));
          const auto wins = hn::AndNot(hn::Le(x, old), hn::Eq(old, old));
          // Skipping breaks the chain, but is predictable only once the best is hard to beat.
          if (args.count <= kLanes && row >= 64 && hn::AllFalse(kTag, wins)) continue;
          old = hn::IfThenElse(wins, x, old);
          place = hn::IfThenElse(hn::RebindMask(Ints(), wins),
                                 hn::Set(Ints(), static_cast<int32_t>(row)), place);
        }
        hn::Store(old, kTag, &best[at]);
        hn::Store(place, Ints(), &rows[at]);
      });
  std::copy_n(rows.begin(), args.count, out);
}

// The centre is the mean of the first pixels. Whatever the rest are, the squares around it then add
// up to at most `pixels` / kRun + 1 times those around the true mean.
void block_moments(const MomentArgs& shared_args) {
  constexpr int64_t kRun = 16;
  const auto [centres, in, pixels, channels, stride] = shared_args;
  const int64_t sampled = HWY_MIN(kRun, pixels);
  for_vectors(0, channels, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
    Float sum = splat(0);
    for (int64_t pixel = 0; pixel < sampled; ++pixel) {
      sum = hn::Add(sum, access.load(kTag, in + pixel * stride + at));
    }
    access.store(hn::Div(sum, splat(static_cast<float>(sampled))), kTag, centres + at);
  });
  float* sums = centres + channels;
  float* squares = sums + channels;
  std::fill_n(sums, 2 * channels, 0);
  for (int64_t first = 0; first < pixels; first += kRun / 2) {
    const int64_t end = HWY_MIN(first + kRun / 2, pixels);
    for_vectors(0, channels, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
      const Float centre = access.load(kTag, centres + at);
      Float sum = splat(0);
      Float square = splat(0);
      for (int64_t pixel = first; pixel < end; ++pixel) {
        const Float x = hn::Sub(access.load(kTag, in + pixel * stride + at), centre);
        sum = hn::Add(sum, x);
        square = hn::MulAdd(x, x, square);
      }
      access.store(hn::Add(sum, access.load(kTag, sums + at)), kTag, sums + at);
      access.store(hn::Add(square, access.load(kTag, squares + at)), kTag, squares + at);
    });
  }
}

void reduce(const ReduceArgs& args) {
  const auto* in = reinterpret_cast<const float*>(args.in);
  const bool is_float = args.type == DType::kFloat32;
  if (is_float && (args.op == ReduceOp::kSum || args.op == ReduceOp::kMean)) {
    const double divisor = args.op == ReduceOp::kMean ? static_cast<double>(args.length) : 1;
    const auto along = args.of_squares ? sum_along<true> : sum_along<false>;
    const auto across = args.of_squares ? sum_across<true> : sum_across<false>;
    (args.across != 0 ? across : along)(in, as<float>(args.out), args, divisor);
  } else if (is_float && (args.op == ReduceOp::kMin || args.op == ReduceOp::kMax)) {
    if (args.across != 0) {
      extreme_across(in, as<float>(args.out), args, args.op == ReduceOp::kMax ? 1 : -1);
    } else {
      (args.op == ReduceOp::kMax ? extreme_along<&Extremes::greatest>
                                 : extreme_along<&Extremes::least>)(in, as<float>(args.out), args);
    }
  } else if (is_float && args.op >= ReduceOp::kArgMin && args.across != 0 &&
             args.length < INT32_MAX) {
    best_across(in, as<int64_t>(args.out), args, args.op == ReduceOp::kArgMax ? 1 : -1);
  } else if (is_float && args.op >= ReduceOp::kArgMin && args.across == 0 && args.length >= 8) {
    best_along(in, as<int64_t>(args.out), args);
  } else {
    reduce_plain(args);
  }
}

}  // namespace
}  // namespace corten::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace corten::kernels {

const Variants<DotFn> kDotRows = CORTEN_VARIANTS(nullptr, dot_rows);
const Variants<LargestFn> kLargest = CORTEN_VARIANTS(nullptr, largest);
const Variants<MomentFn> kBlockMoments = CORTEN_VARIANTS(moments_plain, block_moments);
const Variants<ReduceFn> kReduce = CORTEN_VARIANTS(reduce_plain, reduce);
const Variants<RangeFn> kRangeRows = CORTEN_VARIANTS(range_plain, range_rows);

}  // namespace corten::kernels
#endif
