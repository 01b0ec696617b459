// clang-format off
#include "kernels/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/query_lanes.cc"
#include <hwy/foreach_target.h>
// clang-format on

#include <cmath>
#include <numbers>

#include "kernels/query_lanes.h"
#include "kernels/simd/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace corten::kernels::HWY_NAMESPACE {
namespace {

// A row of scratch has a float for each query.
constexpr int64_t kWidth = kTileCols;
static_assert(kWidth >= QueryLanes::kFewestQueries && QueryLanes::kMostQueries % kWidth == 0);

// e^x for x <= 0, within 3 ulp of a slightly other x. It is 0 from -105 down.
HWY_INLINE Float weight_of(Float x) {
  const auto fraction = [](Float r) CORTEN_INLINE_LAMBDA {
    return polynomial(r, 1, 0.6931469776, 0.2402224208, 0.05550733745, 0.009671512812,
                      0.001326472721);
  };
  const Float power = hn::Mul(x, splat(std::numbers::log2e_v<float>));
  if constexpr (HWY_TARGET == HWY_AVX3) {  // which scales even a NaN by 2^-infinity to 0
    const Float n = hn::Round(power);
    return hn::MulByFloorPow2(fraction(hn::Sub(power, n)), n);
  } else {
    const Float bounded = at_least(power, splat(-127));
    const Float rounded = hn::Add(bounded, splat(kRounder));
    return hn::Mul(fraction(hn::Sub(bounded, hn::Sub(rounded, splat(kRounder)))),
                   power_of_two(rounded));
  }
}

// Asks for a row of each matrix at a time, since a burst of requests is mostly dropped.
class RowFetcher {
 public:
  explicit RowFetcher(std::span<const StridedMatrix> matrices) : matrices_(matrices) {}

  HWY_INLINE void fetch() {
    bool has_more = false;
    for (const StridedMatrix& matrix : matrices_) {
      if (row_ < matrix.rows) fetch_run(matrix.data + row_ * matrix.row_stride, matrix.cols);
      has_more |= row_ + 1 < matrix.rows;
    }
    ++row_;
    if (!has_more) matrices_ = {};
  }

 private:
  std::span<const StridedMatrix> matrices_;
  int64_t row_ = 0;
};

// c = a b, where b and c are rows of scratch. Unless `kept` is null, c times that row is added.
struct LaneProduct {
  StridedMatrix a;
  const float* b;
  float* c;
  const float* kept;
  RowFetcher* fetcher;
};

template <int kRows, int kVectors>
void multiply_rows(const LaneProduct& product, int64_t first, int64_t end) {
  const int64_t step = product.a.col_stride;
  const float* const last = product.b + product.a.cols * kWidth;
  for (; first < end; first += kRows) {
    product.fetcher->fetch();
    std::array<const float*, kRows> a;
    unrolled<kRows>([&](int row) CORTEN_INLINE_LAMBDA {
      a[row] = product.a.data + (first + row) * product.a.row_stride;
    });
    Float sums[kRows][kVectors];
    for_each_sum(sums, [](Float& sum, int, int) CORTEN_INLINE_LAMBDA { sum = splat(0); });
    const float* b = product.b;
    int64_t word = 0;
    do {
      take_word(sums, a, word, b, kPanelCols,
                [](Float& sum, Float x, Float lanes)
                    CORTEN_INLINE_LAMBDA { sum = hn::MulAdd(x, lanes, sum); });
      word += step;
    } while ((b += kWidth) != last);
    float* c = product.c + first * kWidth;
    if (product.kept != nullptr) {
      for_each_sum(sums, [&](Float& sum, int row, int vector) CORTEN_INLINE_LAMBDA {
        sum = hn::MulAdd(hn::Load(kTag, c + row * kWidth + vector * kLanes),
                         hn::Load(kTag, product.kept + vector * kLanes), sum);
      });
    }
    for_each_sum(sums, [&](Float sum, int row, int vector) CORTEN_INLINE_LAMBDA {
      hn::Store(sum, kTag, c + row * kWidth + vector * kLanes);
    });
  }
}

// Rows are shared out evenly, as in the GEMM core.
template <int kVectors>
void multiply(const LaneProduct& product) {
  static constexpr std::array kByRows = {multiply_rows<1, kVectors>, multiply_rows<2, kVectors>,
                                         multiply_rows<3, kVectors>, multiply_rows<4, kVectors>,
                                         multiply_rows<5, kVectors>, multiply_rows<6, kVectors>};
  const int64_t tiles = ceil_div(product.a.rows, std::ssize(kByRows));
  const auto [height, taller] = std::div(product.a.rows, tiles);
  if (taller > 0) kByRows[height](product, 0, taller * (height + 1));
  kByRows[height - 1](product, taller * (height + 1), product.a.rows);
}

template <int kVectors>
class Queries {
 public:
  explicit Queries(const QueryLaneArgs& args) : args_(args) {}

  void start() {
    // Lanes without a query would hold what another step left, which may be slow to compute with.
    if (count_ % kLanes != 0) hwy::ZeroBytes(queries_, args_.queries.cols * kWidth * sizeof(float));
    copy_matrix(args_.copy, in_scratch(queries_), args_.queries.transposed());
    unrolled<kVectors>([&](int vector) CORTEN_INLINE_LAMBDA {
      largest_[vector] = splat(std::numeric_limits<float>::lowest());
      total_[vector] = splat(0);
    });
  }

  void take_keys(int64_t first, int64_t keys) {
    multiply<kVectors>(
        {args_.keys.transposed().rows_from(first, keys), queries_, scores_, nullptr, &fetcher_});
    HWY_ALIGN std::array<float, kWidth> kept;
    Float largest[kVectors];
    apply_mask(first, keys, largest);
    Float totals[kVectors];
    unrolled<kVectors>([&](int vector) CORTEN_INLINE_LAMBDA { totals[vector] = splat(0); });
    for_scores(keys, [&](Float score, int64_t, int vector) CORTEN_INLINE_LAMBDA {
      const Float weight = weight_of(hn::Sub(score, largest[vector]));
      totals[vector] = hn::Add(totals[vector], weight);
      return weight;
    });
    unrolled<kVectors>([&](int vector) CORTEN_INLINE_LAMBDA {
      const Float share = weight_of(hn::Sub(largest_[vector], largest[vector]));
      hn::Store(share, kTag, &kept[vector * kLanes]);
      total_[vector] = hn::MulAdd(total_[vector], share, totals[vector]);
      largest_[vector] = largest[vector];
    });
    multiply<kVectors>({args_.values.rows_from(first, keys).transposed(), scores_, sums_,
                        first > 0 ? kept.data() : nullptr, &fetcher_});
  }

  void finish() {
    const int64_t values = args_.values.cols;
    unrolled<kVectors>([&](int vector) CORTEN_INLINE_LAMBDA {
      const auto has_weights = hn::Gt(total_[vector], splat(0));
      const bool zeroes = args_.nan_to_zero && !hn::AllTrue(kTag, has_weights);
      const Float factor = hn::Div(splat(1), total_[vector]);
      for (int64_t value = 0; value < values; ++value) {
        float* at = sums_ + value * kWidth + vector * kLanes;
        Float mean = hn::Mul(hn::Load(kTag, at), factor);
        if (HWY_UNLIKELY(zeroes)) {
          mean = hn::IfThenElse(has_weights, mean, splat(weightless(value)));
        }
        hn::Store(mean, kTag, at);
      }
    });
    copy_matrix(args_.copy, args_.out, {sums_, count_, values, 1, kWidth});
  }

 private:
  static StridedMatrix in_scratch(float* rows) { return {rows, 0, 0, kWidth, 1}; }

  // Replaces each score by `change(score, key, vector)`.
  template <class Change>
  HWY_INLINE void for_scores(int64_t keys, const Change& change) const {
    float* const scores = scores_;
    const auto take = [&]<int kKeys>(int64_t first) CORTEN_INLINE_LAMBDA {
      Float changed[kKeys][kVectors];
      float* at = scores + first * kWidth;
      for_each_sum(changed, [&](Float& score, int key, int vector) CORTEN_INLINE_LAMBDA {
        score = change(hn::Load(kTag, at + key * kWidth + vector * kLanes), first + key, vector);
      });
      for_each_sum(changed, [&](Float score, int key, int vector) CORTEN_INLINE_LAMBDA {
        hn::Store(score, kTag, at + key * kWidth + vector * kLanes);
      });
    };
    constexpr int kTogether = (kVectors + 3) / kVectors;  // so that four chains overlap
    int64_t key = 0;
    for (; key + kTogether <= keys; key += kTogether) take.template operator()<kTogether>(key);
    for (; key < keys; ++key) take.template operator()<1>(key);
  }

  // Scales and masks the scores, and finds the largest so far.
  HWY_INLINE void apply_mask(int64_t first, int64_t keys, Float (&largest)[kVectors]) const {
    unrolled<kVectors>([&](int vector)
                           CORTEN_INLINE_LAMBDA { largest[vector] = largest_[vector]; });
    const Float scale = splat(args_.scale);
    const auto apply = [&]<bool kReplaces>(const auto& shift_of) CORTEN_INLINE_LAMBDA {
      for_scores(keys, [&](Float sum, int64_t key, int vector) CORTEN_INLINE_LAMBDA {
        const Float shift = shift_of(key, vector);
        Float score = hn::MulAdd(sum, scale, shift);
        if constexpr (kReplaces) score = hn::IfThenElse(hn::Eq(shift, splat(0)), score, shift);
        largest[vector] = hn::Max(largest[vector], score);
        return score;
      });
    };
    static constexpr float kNoShift = 0;
    const StridedMatrix& mask = args_.mask;
    if (mask.data == nullptr || (mask.row_stride == 0 && !args_.mask_replaces)) {
      const int64_t step = mask.col_stride;
      const float* shifts = mask.data != nullptr ? mask.data + first * step : &kNoShift;
      apply.template operator()<false>(
          [=](int64_t key, int) CORTEN_INLINE_LAMBDA { return splat(shifts[key * step]); });
      return;
    }
    copy_matrix(args_.copy, in_scratch(shifts_), mask.transposed().rows_from(first, keys));
    const auto shift_of = [shifts = shifts_](int64_t key, int vector) CORTEN_INLINE_LAMBDA {
      return hn::Load(kTag, shifts + key * kWidth + vector * kLanes);
    };
    args_.mask_replaces ? apply.template operator()<true>(shift_of)
                        : apply.template operator()<false>(shift_of);
  }

  // What weights of zero make of a column of the values: NaN unless it is finite.
  float weightless(int64_t col) const {
    const auto& [data, rows, cols, row_stride, col_stride] = args_.values;
    float sum = 0;
    for (int64_t row = 0; row < rows; ++row) sum += 0 * data[row * row_stride + col * col_stride];
    return sum;
  }

  const QueryLaneArgs& args_;
  RowFetcher fetcher_{args_.upcoming};
  int64_t count_ = args_.out.rows;
  Float* largest_ = reinterpret_cast<Float*>(args_.scratch);
  Float* total_ = largest_ + kTileVectors;  // of the weights, relative to the largest score
  float* scores_ = args_.scratch + 2 * kWidth;
  float* queries_ = scores_ + QueryLanes::kKeysAtOnce * kWidth;
  float* sums_ = queries_ + args_.queries.cols * kWidth;
  float* shifts_ = sums_ + args_.values.cols * kWidth;
};

template <int kVectors>
void attend_with(const QueryLaneArgs& args) {
  if constexpr (kVectors > 1) {
    if (args.out.rows <= (kVectors - 1) * kLanes) return attend_with<kVectors - 1>(args);
  }
  Queries<kVectors> queries(args);
  if (args.first_key == 0) queries.start();
  for (int64_t first = args.first_key; first < args.end_key; first += QueryLanes::kKeysAtOnce) {
    queries.take_keys(first, HWY_MIN(QueryLanes::kKeysAtOnce, args.end_key - first));
  }
  if (args.end_key == args.values.rows) queries.finish();
}

constexpr QueryLanes kOwnQueryLanes = {kWidth, attend_with<kTileVectors>};

}  // namespace
}  // namespace corten::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace corten::kernels {

const Variants<const QueryLanes> kQueryLanes = CORTEN_VARIANTS(nullptr, kOwnQueryLanes);

}  // namespace corten::kernels
#endif
