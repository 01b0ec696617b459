// clang-format off
#include "kernels/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/blend.cc"
#include <hwy/foreach_target.h>
// clang-format on

#include "kernels/blend.h"
#include "kernels/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace corten::kernels::HWY_NAMESPACE {
namespace {

constexpr Floats kTag;

// Not fused, so that any output may be left to the plain loop and keep its bits.
HWY_INLINE Float add_term(Float sum, Float weight, Float x) {
  return hn::Add(sum, hn::Mul(weight, x));
}

template <int kTaps>
void blend_matrices(const BlendArgs args) {
  for (int64_t place = 0; place < args.count; ++place) {
    std::array<const float*, kTaps> sources;
    Float weights[kTaps];
    unrolled<kTaps>([&](int tap) CORTEN_INLINE_LAMBDA {
      sources[tap] = args.in + args.indices[place * kTaps + tap] * args.in_step;
      weights[tap] = splat(args.weights[place * kTaps + tap]);
    });
    for (int64_t row = 0; row < args.rows; ++row) {
      float* out = args.out + place * args.out_step + row * args.out_row;
      for_vectors(0, args.cols, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
        Float sum = splat(-0.0F);
        unrolled<kTaps>([&](int tap) CORTEN_INLINE_LAMBDA {
          sum =
              add_term(sum, weights[tap], access.load(kTag, sources[tap] + row * args.in_row + at));
        });
        access.store(sum, kTag, out + at);
      });
    }
  }
}

// A vector of neighbouring outputs in each line. Unless the line shrinks, what they take for one
// tap lies within a vector too. Returns false if it does not.
template <int kTaps>
bool blend_neighbours(const BlendArgs args) {
  struct Tap {
    const float* in;
    PartVector reach;
    decltype(hn::IndicesFromVec(kTag, Int())) lanes;
    Float weights;
  };
  std::array<Tap, kTaps> taps;
  for (int tap = 0; tap < kTaps; ++tap) {
    HWY_ALIGN std::array<int32_t, kLanes> lanes{};
    HWY_ALIGN std::array<float, kLanes> weights{};
    const int64_t first = args.indices[tap];
    const int64_t reach = args.indices[(args.count - 1) * kTaps + tap] - first + 1;
    for (int64_t lane = 0; lane < args.count; ++lane) {
      const int64_t offset = args.indices[lane * kTaps + tap] - first;
      if (offset < 0 || offset >= HWY_MIN(reach, kLanes)) return false;
      lanes[lane] = static_cast<int32_t>(offset);
      weights[lane] = args.weights[lane * kTaps + tap];
    }
    taps[tap] = {args.in + first,
                 {static_cast<size_t>(reach)},
                 hn::IndicesFromVec(kTag, hn::Load(Ints(), lanes.data())),
                 hn::Load(kTag, weights.data())};
  }
  const PartVector outputs{static_cast<size_t>(args.count)};
  for (int64_t row = 0; row < args.rows; ++row) {
    Float sum = splat(-0.0F);
    unrolled<kTaps>([&](int index) CORTEN_INLINE_LAMBDA {
      const Tap& tap = taps[index];
      const Float near = tap.reach.load(kTag, tap.in + row * args.in_row);
      sum = add_term(sum, tap.weights, hn::TableLookupLanes(near, tap.lanes));
    });
    outputs.store(sum, kTag, args.out + row * args.out_row);
  }
  return true;
}

// The same for outputs whose inputs lie further apart.
template <int kTaps>
void blend_scalars(const BlendArgs args) {
  for (int64_t place = 0; place < args.count; ++place) {
    std::array<const float*, kTaps> in;
    std::array<float, kTaps> weights;
    unrolled<kTaps>([&](int tap) CORTEN_INLINE_LAMBDA {
      in[tap] = args.in + args.indices[place * kTaps + tap] * args.in_step;
      weights[tap] = args.weights[place * kTaps + tap];
    });
    for (int64_t row = 0; row < args.rows; ++row) {
      float sum = -0.0F;
      unrolled<kTaps>(
          [&](int tap) CORTEN_INLINE_LAMBDA { sum += weights[tap] * in[tap][row * args.in_row]; });
      args.out[place * args.out_step + row * args.out_row] = sum;
    }
  }
}

template <int kTaps>
void blend_taps(const BlendArgs& args) {
  if (args.cols > 1) {
    blend_matrices<kTaps>(args);
    return;
  }
  const bool has_lines = args.in_step == 1 && args.out_step == 1;
  for (int64_t first = 0; first < args.count; first += kLanes) {
    BlendArgs part = args;
    part.out += first * args.out_step;
    part.indices += first * kTaps;
    part.weights += first * kTaps;
    part.count = HWY_MIN(kLanes, args.count - first);
    if (!has_lines || !blend_neighbours<kTaps>(part)) blend_scalars<kTaps>(part);
  }
}

void blend(const BlendArgs& args) {
  switch (args.taps) {
    case 1: blend_taps<1>(args); break;
    case 2: blend_taps<2>(args); break;
    case 4: blend_taps<4>(args); break;
    default: blend_plain(args);
  }
}

}  // namespace
}  // namespace corten::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace corten::kernels {

const Variants<BlendFn> kBlend = CORTEN_VARIANTS(blend_plain, blend);

}  // namespace corten::kernels
#endif
