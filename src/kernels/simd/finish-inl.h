// Finish, on vectors. Included once per target.
#if defined(CORTEN_KERNELS_FINISH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CORTEN_KERNELS_FINISH_INL_H
#undef CORTEN_KERNELS_FINISH_INL_H
#else
#define CORTEN_KERNELS_FINISH_INL_H
#endif

#include "kernels/gemm.h"
#include "kernels/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace corten::kernels::HWY_NAMESPACE {

// Both leave a NaN as it is.
HWY_INLINE Float at_least(Float x, Float low) { return hn::IfThenElse(hn::Lt(x, low), low, x); }
HWY_INLINE Float at_most(Float x, Float high) { return hn::IfThenElse(hn::Lt(high, x), high, x); }

template <class Access>
HWY_INLINE Float finish_vector(const Finish& finish, Float sum, int64_t row, int64_t col,
                               Access access) {
  if (finish.scale != nullptr) sum = hn::Mul(sum, access.load(Floats(), finish.scale + col));
  if (finish.bias != nullptr) sum = hn::Add(sum, access.load(Floats(), finish.bias + col));
  if (finish.addend != nullptr) {
    sum = hn::Add(sum, access.load(Floats(), finish.addend + row * finish.addend_stride + col));
  }
  return at_most(at_least(sum, splat(finish.low)), splat(finish.high));
}

}  // namespace corten::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
