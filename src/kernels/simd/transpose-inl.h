// Turning short runs into vectors across them. Included once per target.
#if defined(CORTEN_KERNELS_TRANSPOSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CORTEN_KERNELS_TRANSPOSE_INL_H
#undef CORTEN_KERNELS_TRANSPOSE_INL_H
#else
#define CORTEN_KERNELS_TRANSPOSE_INL_H
#endif

#include "kernels/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace corten::kernels::HWY_NAMESPACE {

// `run(lane)` gives four floats, which go to that lane of the four results. Each 128 bits of the
// vectors is a square of its own.
template <class V, class Run>
HWY_INLINE void transpose_runs(V (&results)[4], const Run& run) {
  constexpr hn::DFromV<V> d;
  const auto squares = [&](int first) CORTEN_INLINE_LAMBDA {
    V all = hn::ResizeBitCast(d, run(first));
    for_constants<hn::MaxLanes(d) / 4 - 1>([&](auto before) CORTEN_INLINE_LAMBDA {
      all = hn::InsertBlock<decltype(before)::value + 1>(all, run(first + 4 * (before + 1)));
    });
    return all;
  };
  const V c0 = squares(0);
  const V c1 = squares(1);
  const V c2 = squares(2);
  const V c3 = squares(3);
  const V low02 = hn::InterleaveLower(d, c0, c2);
  const V low13 = hn::InterleaveLower(d, c1, c3);
  const V high02 = hn::InterleaveUpper(d, c0, c2);
  const V high13 = hn::InterleaveUpper(d, c1, c3);
  results[0] = hn::InterleaveLower(d, low02, low13);
  results[1] = hn::InterleaveUpper(d, low02, low13);
  results[2] = hn::InterleaveLower(d, high02, high13);
  results[3] = hn::InterleaveUpper(d, high02, high13);
}

}  // namespace corten::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
