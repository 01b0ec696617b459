// Routines that normalise rows: softmax and the norms.
// clang-format off
#include "kernels/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/rows.cc"
#include <hwy/foreach_target.h>
// clang-format on

#include <cmath>

#include "kernels/rows.h"
#include "kernels/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace corten::kernels::HWY_NAMESPACE {
namespace {

constexpr Floats kTag;

// Sums `term(index, access)` over a row: in float over stretches short enough to lose little, and
// in double between them. `keep(value, index, access)` is given each term.
template <class Term, class Keep>
HWY_INLINE double sum_row(int64_t cols, const Term& term, const Keep& keep) {
  constexpr int64_t kStretch = 64 * kLanes;
  double total = 0;
  for (int64_t first = 0; first < cols; first += kStretch) {
    const int64_t end = HWY_MIN(cols, first + kStretch);
    Float sum = splat(0);
    int64_t done = first;
    for (; done + 4 * kLanes <= end; done += 4 * kLanes) {
      Float terms[4];
      unrolled<4>([&](int part) CORTEN_INLINE_LAMBDA {
        terms[part] = term(done + part * kLanes, WholeVector());
      });
      unrolled<4>([&](int part) CORTEN_INLINE_LAMBDA {
        keep(terms[part], done + part * kLanes, WholeVector());
      });
      sum = hn::Add(sum, hn::Add(hn::Add(terms[0], terms[1]), hn::Add(terms[2], terms[3])));
    }
    for_vectors(done, end, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
      const Float value = term(at, access);
      keep(value, at, access);
      sum = hn::Add(sum, access.keep_or(value, splat(0)));
    });
    total += hn::ReduceSum(kTag, sum);
  }
  return total;
}

// Each pass goes over a few rows before the next begins, so that the wait for one row's maximum or
// sum overlaps the work on the others.
constexpr int64_t kRowsAtOnce = 4;

// Up to this length, turning rows into lanes takes less time than reducing across vectors does.
constexpr int64_t kLongestInLanes = 48;

void softmax_in_lanes(const SoftmaxArgs args) {
  constexpr int64_t kMostVectors = 4096 / kLanes;
  HWY_ALIGN std::array<float, kMostVectors * kLanes> turned;
  // An odd number of vectors, so that the columns use all the sets of the cache.
  const int64_t most = HWY_MIN(kMostVectors / args.cols, 32) - 1;
  const int64_t height = ((HWY_MIN(most, ceil_div(args.rows, kLanes)) - 1) | 1) * kLanes;
  for (int64_t first = 0; first < args.rows; first += height) {
    const int64_t rows = HWY_MIN(height, args.rows - first);
    const StridedMatrix lanes{turned.data(), args.cols, rows, height, 1};
    const auto own_rows = [&](float* all) CORTEN_INLINE_LAMBDA {
      return StridedMatrix{all + first * args.cols, rows, args.cols, args.cols, 1};
    };
    if (rows % kLanes != 0) hwy::ZeroBytes(turned.data(), args.cols * height * sizeof(float));
    copy_matrix(args.copy, lanes, own_rows(const_cast<float*>(args.in)).transposed());
    for (int64_t row = 0; row < rows; row += kLanes) {
      const auto change_each = [&](const auto& change) CORTEN_INLINE_LAMBDA {
        for (int64_t at = row; at < args.cols * height; at += height) {
          hn::Store(change(hn::Load(kTag, &turned[at])), kTag, &turned[at]);
        }
      };
      Float largest = splat(-kInfinity);
      for (int64_t at = row; at < args.cols * height; at += height) {
        largest = hn::Max(largest, hn::Load(kTag, &turned[at]));
      }
      Float sum = splat(0);
      change_each([&](Float x) CORTEN_INLINE_LAMBDA {
        const Float shifted = hn::Sub(x, largest);
        const Float power = exp_nonpositive(shifted);
        sum = hn::Add(sum, power);
        return args.gives_logarithm ? shifted : power;
      });
      if (args.gives_logarithm) {
        change_each([log_sum = log(sum)](Float x)
                        CORTEN_INLINE_LAMBDA { return hn::Sub(x, log_sum); });
      } else {
        change_each([factor = hn::Div(splat(1), sum)](Float x)
                        CORTEN_INLINE_LAMBDA { return hn::Mul(x, factor); });
      }
    }
    copy_matrix(args.copy, own_rows(args.out), lanes.transposed());
  }
}

// What is done to a row before its softmax: nothing, or a scale and then a mask.
struct Scoring {
  bool has_mask_rows = false;
  bool replaces = false;
  bool is_bare = false;
};

// Returns `score(index, access)` for one row.
template <Scoring kHow>
HWY_INLINE auto scores_of(const SoftmaxArgs& args, int64_t row) {
  const float* in = args.in + row * args.cols;
  const float* mask = args.mask + row * args.mask_stride;
  const float bias = args.mask != nullptr && !kHow.has_mask_rows ? *mask : 0;
  return [=, scale = args.scale](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
    if constexpr (kHow.is_bare) return access.load(kTag, in + at);
    const Float shift = kHow.has_mask_rows ? access.load(kTag, mask + at) : splat(bias);
    const Float score = hn::MulAdd(access.load(kTag, in + at), splat(scale), shift);
    return kHow.replaces ? hn::IfThenElse(hn::Eq(shift, splat(0)), score, shift) : score;
  };
}

template <Scoring kHow, bool kGivesLogarithm = false>
HWY_NOINLINE void softmax_along_rows(const SoftmaxArgs args) {
  for (int64_t first = 0; first < args.rows; first += kRowsAtOnce) {
    const int64_t count = HWY_MIN(kRowsAtOnce, args.rows - first);
    std::array<float, kRowsAtOnce> found;
    std::array<float, kRowsAtOnce> sums;
    for (int64_t index = 0; index < count; ++index) {
      const auto score = scores_of<kHow>(args, first + index);
      Float largest = splat(-kInfinity);
      Float other = largest;  // a second chain
      for_vectors(0, args.cols, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
        other = hn::Max(other, access.keep_or(score(at, access), other));
        std::swap(largest, other);
      });
      found[index] = hn::ReduceMax(kTag, hn::Max(largest, other));
    }
    for (int64_t index = 0; index < count; ++index) {
      const auto score = scores_of<kHow>(args, first + index);
      float* out = args.out + (first + index) * args.cols;
      const Float largest = splat(found[index]);
      sums[index] = static_cast<float>(sum_row(
          args.cols,
          [&](int64_t at, auto access)
              CORTEN_INLINE_LAMBDA { return exp_nonpositive(hn::Sub(score(at, access), largest)); },
          [&](Float e, int64_t at, auto access) CORTEN_INLINE_LAMBDA {
            if (!kGivesLogarithm) access.store(e, kTag, out + at);
          }));
    }
    for (int64_t index = 0; index < count; ++index) {
      const auto score = scores_of<kHow>(args, first + index);
      float* out = args.out + (first + index) * args.cols;
      const bool zero = args.nan_to_zero && std::isnan(sums[index]);
      const Float largest = splat(found[index]);
      const Float term = splat(kGivesLogarithm ? std::log(sums[index]) : 1 / sums[index]);
      for_vectors(0, args.cols, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
        access.store(kGivesLogarithm ? hn::Sub(hn::Sub(score(at, access), largest), term)
                     : zero          ? splat(0)
                                     : hn::Mul(access.load(kTag, out + at), term),
                     kTag, out + at);
      });
    }
  }
}

void softmax_rows(const SoftmaxArgs& args) {
  if (args.mask != nullptr && args.mask_step != 0) {
    args.mask_replaces ? softmax_along_rows<Scoring{.has_mask_rows = true, .replaces = true}>(args)
                       : softmax_along_rows<Scoring{.has_mask_rows = true}>(args);
  } else if (args.mask_replaces) {
    softmax_along_rows<Scoring{.replaces = true}>(args);
  } else if (args.copy == nullptr) {
    softmax_along_rows<Scoring{}>(args);
  } else if (args.cols <= kLongestInLanes) {
    softmax_in_lanes(args);
  } else {
    args.gives_logarithm ? softmax_along_rows<Scoring{.is_bare = true}, true>(args)
                         : softmax_along_rows<Scoring{.is_bare = true}>(args);
  }
}

// Up to this length, summing across a vector takes longer than plain loops do.
constexpr int64_t kShortRow = 6;

// A row's norm is ((x - rough) - correction) * factor.
struct RowMoments {
  std::array<float, kRowsAtOnce> rough;
  std::array<float, kRowsAtOnce> correction;
  std::array<float, kRowsAtOnce> factor;
};

// A row whose mean outweighs its spread is summed again around that mean, which keeps data far from
// zero accurate.
HWY_NOINLINE void measure_row(const NormArgs& args, int64_t row, int64_t index, RowMoments& found) {
  const float* in = args.in + row * args.cols;
  const auto mean_of = [&](const auto& function) CORTEN_INLINE_LAMBDA {
    const Float centre = splat(found.rough[index]);
    return sum_row(
               args.cols,
               [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
                 return function(hn::Sub(access.load(kTag, in + at), centre));
               },
               [](Float, int64_t, auto) CORTEN_INLINE_LAMBDA {}) /
           static_cast<double>(args.cols);
  };
  double offset = 0;
  double variance = 0;
  for (int turn = 0; turn < 2; ++turn) {
    found.rough[index] = static_cast<float>(offset);
    offset = args.centred ? mean_of([](Float x) CORTEN_INLINE_LAMBDA { return x; }) : 0;
    variance =
        mean_of([](Float x) CORTEN_INLINE_LAMBDA { return hn::Mul(x, x); }) - offset * offset;
    if (HWY_LIKELY(offset * offset <= variance && variance < kInfinity)) break;
  }
  found.correction[index] = static_cast<float>(offset);
  found.factor[index] =
      1 / std::sqrt(static_cast<float>(variance < 0 ? 0 : variance) + args.epsilon);
}

// Rows that float32 sums well share all the work after their sums; past the last row, that one is
// repeated. Returns a bit for each row whose mean does not outweigh its spread.
HWY_INLINE uint64_t measure_together(const NormArgs& args, int64_t first, RowMoments& found) {
  constexpr hn::Full128<float> kRows;
  std::array<const float*, kRowsAtOnce> in;
  Float sums[kRowsAtOnce];
  Float squares[kRowsAtOnce];
  unrolled<kRowsAtOnce>([&](int row) CORTEN_INLINE_LAMBDA {
    in[row] = args.in + HWY_MIN(first + row, args.rows - 1) * args.cols;
    sums[row] = squares[row] = splat(0);
  });
  for_vectors(0, args.cols, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
    unrolled<kRowsAtOnce>([&](int row) CORTEN_INLINE_LAMBDA {
      const Float x = access.load(kTag, in[row] + at);
      sums[row] = hn::Add(sums[row], x);
      squares[row] = hn::MulAdd(x, x, squares[row]);
    });
  });
  const auto cols = hn::Set(kRows, static_cast<float>(args.cols));
  const auto mean = args.centred ? hn::Div(sum_each(sums), cols) : hn::Zero(kRows);
  const auto variance = hn::NegMulAdd(mean, mean, hn::Div(sum_each(squares), cols));
  const auto deviation = hn::Sqrt(hn::Add(variance, hn::Set(kRows, args.epsilon)));
  hn::StoreU(hn::Zero(kRows), kRows, found.rough.data());
  hn::StoreU(mean, kRows, found.correction.data());
  hn::StoreU(hn::Div(hn::Set(kRows, 1), deviation), kRows, found.factor.data());
  return hn::BitsFromMask(kRows, hn::And(hn::Le(hn::Mul(mean, mean), variance),
                                         hn::Lt(variance, hn::Set(kRows, kInfinity))));
}

void norm_rows(const NormArgs& shared_args) {
  constexpr int64_t kMostTogether = 48 * kLanes;
  const NormArgs args = shared_args;
  if (args.cols <= kShortRow) return norm_plain(args);
  for (int64_t first = 0; first < args.rows; first += kRowsAtOnce) {
    const int64_t count = HWY_MIN(kRowsAtOnce, args.rows - first);
    RowMoments found;
    const uint64_t done = args.cols <= kMostTogether ? measure_together(args, first, found) : 0;
    for (int64_t index = 0; index < count; ++index) {
      if ((done >> index & 1) == 0) measure_row(shared_args, first + index, index, found);
    }
    for (int64_t index = 0; index < count; ++index) {
      const float* in = args.in + (first + index) * args.cols;
      float* out = args.out + (first + index) * args.cols;
      const Float centre = splat(found.rough[index]);
      const Float rest = splat(found.correction[index]);
      const Float own_factor = splat(found.factor[index]);
      const auto write = [&](const auto& finish) CORTEN_INLINE_LAMBDA {
        for_vectors(0, args.cols, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
          const Float x = hn::Sub(hn::Sub(access.load(kTag, in + at), centre), rest);
          access.store(finish(hn::Mul(x, own_factor), at, access), kTag, out + at);
        });
      };
      if (args.period > 0) {
        const int64_t place = args.place_of(first + index, 0);
        const Float scale = splat(args.scale != nullptr ? args.scale[place] : 1);
        const Float bias = splat(args.bias != nullptr ? args.bias[place] : -0.0F);
        write([&](Float x, int64_t, auto)
                  CORTEN_INLINE_LAMBDA { return hn::Add(hn::Mul(x, scale), bias); });
      } else {
        write([&](Float x, int64_t at, auto access) CORTEN_INLINE_LAMBDA {
          if (args.scale != nullptr) x = hn::Mul(x, access.load(kTag, args.scale + at));
          return args.bias != nullptr ? hn::Add(x, access.load(kTag, args.bias + at)) : x;
        });
      }
    }
  }
}

}  // namespace
}  // namespace corten::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace corten::kernels {

const Variants<SoftmaxFn> kSoftmaxRows = CORTEN_VARIANTS(softmax_plain, softmax_rows);
const Variants<NormFn> kNormRows = CORTEN_VARIANTS(norm_plain, norm_rows);

}  // namespace corten::kernels
#endif
