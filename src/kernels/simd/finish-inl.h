// Finish and IntegerFinish, on vectors. Included once per target.
#if defined(CORTEN_KERNELS_FINISH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CORTEN_KERNELS_FINISH_INL_H
#undef CORTEN_KERNELS_FINISH_INL_H
#else
#define CORTEN_KERNELS_FINISH_INL_H
#endif

#include "kernels/gemm.h"
#include "kernels/narrow.h"
#include "kernels/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace corten::kernels::HWY_NAMESPACE {

// Where a rectangle of vectors lies in the output. Rows from `rows` on do not exist, and `last`
// reaches the last vector of each row.
template <class Access>
struct Patch {
  int64_t row;
  int64_t col;
  int64_t rows;
  Access last;
};

// Calls `body(sum, row, vector)` for each vector of a rectangle.
template <class Sum, int kRows, int kVectors, class Body>
HWY_INLINE void for_each_sum(Sum (&sums)[kRows][kVectors], const Body& body) {
  unrolled<kRows>([&](int row) CORTEN_INLINE_LAMBDA {
    unrolled<kVectors>([&](int vector)
                           CORTEN_INLINE_LAMBDA { body(sums[row][vector], row, vector); });
  });
}

// Calls `body(sum, address, access)` for each vector that exists, with its place in a matrix.
template <class Sum, int kRows, int kVectors, class Access, class T, class Body>
HWY_INLINE void for_each_in(T* matrix, int64_t stride, Sum (&sums)[kRows][kVectors],
                            const Patch<Access>& patch, const Body& body) {
  T* start = matrix + patch.row * stride + patch.col;
  unrolled<kRows>([&](int row) CORTEN_INLINE_LAMBDA {
    if (row >= patch.rows) return;
    unrolled<kVectors - 1>([&](int vector) CORTEN_INLINE_LAMBDA {
      body(sums[row][vector], start + vector * kLanes, WholeVector());
    });
    body(sums[row][kVectors - 1], start + (kVectors - 1) * kLanes, patch.last);
    start += stride;
  });
}

template <int kRows, int kVectors, class Access>
HWY_INLINE void add_matrix(const float* matrix, int64_t stride, Float (&sums)[kRows][kVectors],
                           const Patch<Access>& patch) {
  for_each_in(matrix, stride, sums, patch,
              [](Float& sum, const float* from, auto access)
                  CORTEN_INLINE_LAMBDA { sum = hn::Add(sum, access.load(Floats(), from)); });
}

// `values` has one for each column of the output, or is null for all to be `otherwise`.
template <class V, int kVectors, class T, class Access>
HWY_INLINE void load_columns(V (&to)[kVectors], const T* values, const Patch<Access>& patch,
                             T otherwise) {
  constexpr hn::ScalableTag<T> kOwnTag;
  unrolled<kVectors>([&](int vector) CORTEN_INLINE_LAMBDA {
    const int64_t col = patch.col + vector * kLanes;
    to[vector] = values == nullptr       ? hn::Set(kOwnTag, otherwise)
                 : vector + 1 < kVectors ? hn::LoadU(kOwnTag, values + col)
                                         : patch.last.load(kOwnTag, values + col);
  });
}

// An ending starts and ends the sums of any rectangles in the same columns. It is made once for
// them all, because with short sums the set-up costs as much as the arithmetic.
template <int kVectors>
class FloatEnding {
 public:
  // Copied by field: a wide load of fresh narrow stores waits until all earlier stores are done.
  template <class Access>
  HWY_INLINE FloatEnding(const Finish& finish, const Patch<Access>& columns, float* out,
                         int64_t stride)
      : finish_{finish.scale,         finish.bias, finish.addend,
                finish.addend_stride, finish.low,  finish.high},
        out_(out),
        stride_(stride) {
    load_columns(scale_, finish.scale, columns, 1.0F);
    load_columns(bias_, finish.bias, columns, -0.0F);
  }

  template <int kRows>
  HWY_INLINE void start(Float (&sums)[kRows][kVectors]) const {
    for_each_sum(sums, [](Float& sum, int, int) CORTEN_INLINE_LAMBDA { sum = splat(0); });
  }

  template <int kRows>
  HWY_INLINE void scale_and_shift(Float (&sums)[kRows][kVectors]) const {
    if (finish_.scale != nullptr) {
      for_each_sum(sums, [&](Float& sum, int, int vector)
                             CORTEN_INLINE_LAMBDA { sum = hn::Mul(sum, scale_[vector]); });
    }
    if (finish_.bias != nullptr) {
      for_each_sum(sums, [&](Float& sum, int, int vector)
                             CORTEN_INLINE_LAMBDA { sum = hn::Add(sum, bias_[vector]); });
    }
  }

  // Whether any int32 is still one after that.
  HWY_INLINE bool keeps_within_int32() const {
    bool keeps = true;
    unrolled<kVectors>([&](int vector) CORTEN_INLINE_LAMBDA {
      const Float most =
          hn::MulAdd(hn::Abs(scale_[vector]), splat(0x1p31F), hn::Abs(bias_[vector]));
      keeps &= hn::AllTrue(Floats(), hn::Lt(most, splat(0x1p30F)));
    });
    return keeps;
  }

  template <int kRows, class Access>
  HWY_INLINE void end(Float (&sums)[kRows][kVectors], const Patch<Access>& patch) const {
    scale_and_shift(sums);
    if (finish_.addend != nullptr) add_matrix(finish_.addend, finish_.addend_stride, sums, patch);
    if (has_low_) {
      for_each_sum(sums, [&](Float& sum, int, int)
                             CORTEN_INLINE_LAMBDA { sum = at_least(sum, splat(finish_.low)); });
    }
    if (has_high_) {
      for_each_sum(sums, [&](Float& sum, int, int)
                             CORTEN_INLINE_LAMBDA { sum = at_most(sum, splat(finish_.high)); });
    }
    for_each_in(out_, stride_, sums, patch,
                [](Float sum, float* to, auto access)
                    CORTEN_INLINE_LAMBDA { access.store(sum, Floats(), to); });
  }

 private:
  Float scale_[kVectors];
  Float bias_[kVectors];
  Finish finish_;
  bool has_low_ = finish_.low != -kInfinity;
  bool has_high_ = finish_.high != kInfinity;
  float* out_;
  int64_t stride_;
};

#if HWY_TARGET == HWY_AVX2
// Rounds, adds `zero`, saturates and stores bytes: four vectors cost little more than one.
template <int kRows, int kVectors>
HWY_INLINE void store_packed(const Float (&values)[kRows][kVectors], float zero, uint8_t* out,
                             int64_t stride, int64_t rows) {
  constexpr int kCount = kRows * kVectors;
  constexpr hn::ScalableTag<int16_t> kHalves;
  constexpr hn::Full128<uint32_t> kWords;
  const auto rounded = [&](int index) CORTEN_INLINE_LAMBDA {
    index = HWY_MIN(index, kCount - 1);
    return Int{_mm256_cvtps_epi32(values[index / kVectors][index % kVectors].raw)};
  };
  const auto halves = [&](int index) CORTEN_INLINE_LAMBDA {
    return hn::SaturatedAdd(hn::ReorderDemote2To(kHalves, rounded(index), rounded(index + 1)),
                            hn::Set(kHalves, static_cast<int16_t>(zero)));
  };
  unrolled<(kCount + 3) / 4>([&](int group) CORTEN_INLINE_LAMBDA {
    // Each half of this has four bytes of each vector.
    const auto mixed = hn::BitCast(
        hn::ScalableTag<uint32_t>(),
        hn::ReorderDemote2To(hn::ScalableTag<uint8_t>(), halves(4 * group), halves(4 * group + 2)));
    const auto low = hn::LowerHalf(kWords, mixed);
    const auto high = hn::UpperHalf(kWords, mixed);
    unrolled<4>([&](int part) CORTEN_INLINE_LAMBDA {
      const int index = 4 * group + part;
      if (index >= kCount || index / kVectors >= rows) return;
      uint8_t* to = out + index / kVectors * stride + index % kVectors * kLanes;
      const auto two =
          hn::BitCast(hn::Full128<uint8_t>(), part < 2 ? hn::InterleaveLower(kWords, low, high)
                                                       : hn::InterleaveUpper(kWords, low, high));
      constexpr hn::Full64<uint8_t> kOne;
      if (kVectors % 2 != 0) {
        hn::StoreU(part % 2 == 0 ? hn::LowerHalf(kOne, two) : hn::UpperHalf(kOne, two), kOne, to);
      } else if (part % 2 == 0) {
        hn::StoreU(two, hn::Full128<uint8_t>(), to);
      }
    });
  });
}
#endif

template <int kVectors>
class IntegerEnding {
 public:
  // `taken` is what is taken from each element of A before it is multiplied.
  template <class Access>
  HWY_INLINE IntegerEnding(const IntegerFinish& finish, const Patch<Access>& columns, int taken)
      : floats_(finish.floats, columns, as<float>(finish.out), finish.out_stride),
        finish_(finish),
        taken_(taken) {
    load_columns(first_, finish.offsets, columns, 0);
    load_columns(column_sums_, finish.column_sums, columns, 0);
    if (finish.zeros == nullptr || has_row_zeros_) return;
    unrolled<kVectors>([&](int vector) CORTEN_INLINE_LAMBDA {
      first_[vector] = without_zero(first_[vector], 0, vector);
    });
  }

  template <int kRows>
  HWY_INLINE void start(Int (&sums)[kRows][kVectors]) const {
    for_each_sum(sums,
                 [&](Int& sum, int, int vector) CORTEN_INLINE_LAMBDA { sum = first_[vector]; });
  }

  template <int kRows, class Access>
  HWY_INLINE void end(Int (&sums)[kRows][kVectors], const Patch<Access>& patch) const {
    Float values[kRows][kVectors];
    if (convert_or_store(sums, values, patch)) end_values(values, patch);
  }

  // For sums that began at 0, and are so short that float32 holds them.
  template <int kRows, class Access>
  HWY_INLINE void end(Float (&sums)[kRows][kVectors], const Patch<Access>& patch) const {
    if (finish_.offsets == nullptr && !has_row_zeros_ && finish_.type != DType::kInt32) {
      for_each_sum(sums, [&](Float& sum, int, int vector) CORTEN_INLINE_LAMBDA {
        sum = hn::Add(sum, hn::ConvertTo(Floats(), first_[vector]));
      });
    } else {
      Int whole[kRows][kVectors];
      for_each_sum(whole, [&](Int& sum, int row, int vector) CORTEN_INLINE_LAMBDA {
        sum = hn::Add(hn::ConvertInRangeTo(Ints(), sums[row][vector]), first_[vector]);
      });
      if (!convert_or_store(whole, sums, patch)) return;
    }
    end_values(sums, patch);
  }

 private:
  template <class Access>
  static HWY_INLINE int64_t row_of(const Patch<Access>& patch, int row) {
    return patch.row + HWY_MIN(row, patch.rows - 1);
  }

  // Returns false if the sums were the output.
  template <int kRows, class Access>
  HWY_INLINE bool convert_or_store(Int (&sums)[kRows][kVectors], Float (&values)[kRows][kVectors],
                                   const Patch<Access>& patch) const {
    if (has_row_zeros_) {
      for_each_sum(sums, [&](Int& sum, int row, int vector) CORTEN_INLINE_LAMBDA {
        sum = without_zero(sum, row_of(patch, row), vector);
      });
    }
    if (finish_.type == DType::kInt32) {
      for_each_in(as<int32_t>(finish_.out), finish_.out_stride, sums, patch,
                  [](Int sum, int32_t* to, auto access)
                      CORTEN_INLINE_LAMBDA { access.store(sum, Ints(), to); });
      return false;
    }
    for_each_sum(values, [&](Float& value, int row, int vector) CORTEN_INLINE_LAMBDA {
      value = hn::ConvertTo(Floats(), sums[row][vector]);
    });
    return true;
  }

  template <int kRows, class Access>
  HWY_INLINE void end_values(Float (&values)[kRows][kVectors], const Patch<Access>& patch) const {
    if (finish_.row_scales != nullptr) {
      for_each_sum(values, [&](Float& value, int row, int) CORTEN_INLINE_LAMBDA {
        value =
            hn::Mul(value, splat(finish_.row_scales[row_of(patch, row) * finish_.row_scale_step]));
      });
    }
    finish_.type == DType::kUInt8 ? requantize(values, patch) : floats_.end(values, patch);
  }

  // Whether the bounds are only those of a byte, and no value is too large to convert.
  HWY_INLINE bool saturating_suffices() const {
    const Finish& floats = finish_.floats;
    return finish_.type == DType::kUInt8 && floats.addend == nullptr &&
           finish_.row_scales == nullptr && floats.low + how_.zero < 0.25F &&
           floats.high + how_.zero > 254.75F && floats_.keeps_within_int32();
  }

  HWY_INLINE Int without_zero(Int sum, int64_t row, int vector) const {
    const Int zero = hn::ConvertInRangeTo(Ints(), splat(finish_.zeros[row * finish_.zero_step]));
    return hn::Sub(sum, hn::Mul(hn::Sub(zero, hn::Set(Ints(), taken_)), column_sums_[vector]));
  }

  template <int kRows, class Access>
  HWY_INLINE void requantize(Float (&values)[kRows][kVectors], const Patch<Access>& patch) const {
    const Finish& floats = finish_.floats;
    floats_.scale_and_shift(values);
    constexpr bool kPacks = HWY_TARGET == HWY_AVX2 && std::is_same_v<Access, WholeVector>;
    if (!kPacks || !saturates_) {
      for_each_sum(values, [&](Float& value, int, int) CORTEN_INLINE_LAMBDA {
        value = hn::Clamp(value, splat(floats.low), splat(floats.high));
      });
    }
    if (const auto* addend = reinterpret_cast<const uint8_t*>(floats.addend)) {
      for_each_in(
          addend, floats.addend_stride, values, patch,
          [&](Float& value, const uint8_t* from, auto access) CORTEN_INLINE_LAMBDA {
            const Float other = hn::Mul(hn::Sub(load_floats(from, access), splat(how_.addend_zero)),
                                        splat(how_.addend_factor));
            value = hn::Clamp(hn::Add(hn::Mul(round_small(value), splat(how_.own_factor)), other),
                              splat(how_.low), splat(how_.high));
          });
    }
    auto* out = as<uint8_t>(finish_.out);
#if HWY_TARGET == HWY_AVX2
    if constexpr (kPacks) {
      return store_packed(values, how_.zero, out + patch.row * finish_.out_stride + patch.col,
                          finish_.out_stride, patch.rows);
    }
#endif
    // Adding 1.5 * 2^23 rounds, and leaves the integer in the low bits.
    const Int zero = hn::ConvertInRangeTo(Ints(), splat(how_.zero));
    for_each_in(out, finish_.out_stride, values, patch,
                [&](Float value, uint8_t* to, auto access) CORTEN_INLINE_LAMBDA {
                  store_bytes(hn::Add(hn::BitCast(Ints(), hn::Add(value, splat(0x1.8p23F))), zero),
                              to, access);
                });
  }

  Int first_[kVectors];
  Int column_sums_[kVectors];
  FloatEnding<kVectors> floats_;
  const IntegerFinish finish_;
  const Requantization how_ = *finish_.requantization;
  bool has_row_zeros_ = finish_.zeros != nullptr && finish_.zero_step != 0;
  bool saturates_ = HWY_TARGET == HWY_AVX2 && saturating_suffices();
  int taken_;
};

// For vectors that are the only ones in their columns.
template <int kRows, int kVectors, class Access>
HWY_INLINE void finish_floats(const Finish& finish, Float (&sums)[kRows][kVectors],
                              const Patch<Access>& patch, float* out, int64_t stride) {
  FloatEnding<kVectors>(finish, patch, out, stride).end(sums, patch);
}

}  // namespace corten::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
