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

// Folds `step(total, x, tap, channel)` over the taps, and calls `end(totals, patch)`. Four
// pixels go together, so that their chains overlap and share each weight; past the last pixel, that
// one is repeated.
template <class T = float, class Step, class End>
HWY_INLINE void fold_taps(const WindowArgs& args, float start, const Step& step, const End& end) {
  constexpr int kPixels = 4;
  for (int64_t first = 0; first < args.pixels; first += kPixels) {
    const int64_t count = HWY_MIN(kPixels, args.pixels - first);
    const auto fold = [&]<int kVectors>(int64_t at, auto access) CORTEN_INLINE_LAMBDA {
      Float totals[kPixels][kVectors];
      for_each_sum(totals,
                   [&](Float& total, int, int) CORTEN_INLINE_LAMBDA { total = splat(start); });
      const float* const* row = args.table + first;
      for (int64_t tap = 0; tap < args.taps; ++tap, row += args.pixels) {
        for_each_sum(totals, [&](Float& total, int pixel, int vector) CORTEN_INLINE_LAMBDA {
          const int64_t channel = at + vector * kLanes;
          total = step(total,
                       load_channels<T>(row[HWY_MIN(int64_t{pixel}, count - 1)], channel, access),
                       tap, channel);
        });
      }
      end(totals, Patch<decltype(access)>{first, at, count, access});
    };
    // Vectors that share a cache line share their pointers too.
    int64_t done = 0;
    if constexpr (sizeof(T) == 4 && 2 * kLanes == kPanelCols) {
      for (; done + 2 * kLanes <= args.channels; done += 2 * kLanes) {
        fold.template operator()<2>(done, WholeVector());
      }
    }
    for_vectors(done, args.channels, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
      fold.template operator()<1>(at, access);
    });
  }
}

template <class T, int kVectors = 1, class Access>
HWY_INLINE auto ending_of(const WindowArgs& args, const Patch<Access>& columns) {
  if constexpr (sizeof(T) == 1) {
    return IntegerEnding<kVectors>(*args.integers, columns, 0);
  } else {
    return FloatEnding<kVectors>(args.finish, columns, args.out, args.out_stride);
  }
}

template <class T>
void convolve(const WindowArgs args) {
  fold_taps<T>(
      args, 0,
      [&](Float sum, Float x, int64_t tap, int64_t at) CORTEN_INLINE_LAMBDA {
        return hn::MulAdd(x, hn::LoadU(kTag, args.weights_of(at) + tap * kPanelCols), sum);
      },
      [&]<class Sums>(Sums& sums, const auto& patch) CORTEN_INLINE_LAMBDA {
        ending_of<T, std::extent_v<Sums, 1>>(args, patch).end(sums, patch);
      });
}

// Gives each lane this member of its group of channels, which is narrower than a vector.
HWY_INLINE auto member_picker(int64_t group, int64_t member) {
  const Int lanes = hn::OrAnd(hn::Set(Ints(), static_cast<int32_t>(member)), hn::Iota(Ints(), 0),
                              hn::Set(Ints(), static_cast<int32_t>(-group)));
#if HWY_TARGET == HWY_AVX2  // where crossing the halves is slow
  return [=](Float all)
             CORTEN_INLINE_LAMBDA { return Float{_mm256_permutevar_ps(all.raw, lanes.raw)}; };
#else
  return [indices = hn::IndicesFromVec(kTag, lanes)](Float all)
             CORTEN_INLINE_LAMBDA { return hn::TableLookupLanes(all, indices); };
#endif
}

// For each lane of a vector, the channel that is this member of its group. `first` starts a group.
template <int kGroup, int kMember, class Access>
HWY_INLINE Float load_member(const float* first, Access access) {
  if constexpr (kGroup >= kLanes) {
    return splat(first[kMember]);
  } else if constexpr (kGroup == 2) {
    const Float all = access.load(kTag, first);
    return kMember == 0 ? hn::DupEven(all) : hn::DupOdd(all);
  } else {
    return member_picker(kGroup, kMember)(access.load(kTag, first));
  }
}

// Each lane takes the channels of its group in turn.
template <int kGroup>
void convolve_groups(const WindowArgs args) {
  constexpr int kPixels = 8;
  for (int64_t first = 0; first < args.pixels; first += kPixels) {
    const int64_t count = HWY_MIN(kPixels, args.pixels - first);
    for_vectors(0, args.channels, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
      Float sums[kPixels][1];
      for_each_sum(sums, [](Float& sum, int, int) CORTEN_INLINE_LAMBDA { sum = splat(0); });
      const float* weights = args.weights_of(at);
      for (int64_t tap = 0; tap < args.taps; ++tap) {
        std::array<const float*, kPixels> pixels;
        unrolled<kPixels>([&](int pixel) CORTEN_INLINE_LAMBDA {
          const float* start =
              args.table[tap * args.pixels + first + HWY_MIN(int64_t{pixel}, count - 1)] +
              (at & -kGroup);
          asm(""
              : "+r"(start));  // or GCC gives the members the registers, and the pixels the stack
          pixels[pixel] = start;
        });
        for_constants<kGroup>([&](auto member) CORTEN_INLINE_LAMBDA {
          const Float weight = hn::LoadU(kTag, std::exchange(weights, weights + kPanelCols));
          for_each_sum(sums, [&](Float& sum, int pixel, int) CORTEN_INLINE_LAMBDA {
            sum = hn::MulAdd(load_member<kGroup, decltype(member)::value>(pixels[pixel], access),
                             weight, sum);
          });
        });
      }
      finish_floats(args.finish, sums, Patch<decltype(access)>{first, at, count, access}, args.out,
                    args.out_stride);
    });
  }
}

void depthwise(const WindowArgs& args) {
  switch (args.group) {
    case 2: convolve_groups<2>(args); break;
    case 4: convolve_groups<4>(args); break;
    case 8: convolve_groups<8>(args); break;
    default: args.has_bytes ? convolve<uint8_t>(args) : convolve<float>(args);
  }
}

template <int kPixels, int kVectors, class Access>
HWY_INLINE void divide(const WindowArgs& args, Float (&sums)[kPixels][kVectors],
                       const Patch<Access>& patch) {
  for_each_sum(sums, [&](Float& sum, int pixel, int) CORTEN_INLINE_LAMBDA {
    sum = hn::Div(sum, splat(args.divisors[patch.row + HWY_MIN(pixel, patch.rows - 1)]));
  });
}

template <Slide kKind>
using ElementOf = std::conditional_t<kKind == Slide::kByteConvolution, uint8_t, float>;
template <Slide kKind>
constexpr bool kHasWeights = kKind != Slide::kAverage && kKind != Slide::kLargest;

// In place of a number of taps across, for a window that is taken a few taps at a time.
constexpr int kAnyTaps = 0;

// One vector of channels for a group of pixels. Each sum takes its taps in the same order as above,
// except that groups take each line of the window once for each member.
template <Slide kKind, int kTaps, int kStride, class Access, class End>
HWY_INLINE void slide_group(const WindowArgs& args, const float* const* entry,
                            const Patch<Access>& patch, const End& end) {
  constexpr int kReach = (kGroupPixels - 1) * kStride;
  Float sums[kGroupPixels][1];
  for_each_sum(sums, [](Float& sum, int, int) CORTEN_INLINE_LAMBDA {
    sum = splat(kKind == Slide::kLargest ? -kInfinity : 0);
  });
  const int64_t members = kKind == Slide::kGroups ? args.group : 1;
  const int64_t tap_stride = members * kPanelCols;
  const float* next_weight = kHasWeights<kKind> ? args.weights_of(patch.col) : nullptr;
  const auto take_taps = [&]<int kCount>(const auto& load) CORTEN_INLINE_LAMBDA {
    Float weights[kCount];
    unrolled<kHasWeights<kKind> ? kCount : 0>([&](int tap) CORTEN_INLINE_LAMBDA {
      weights[tap] = hn::LoadU(kTag, next_weight + tap * tap_stride);
    });
    if constexpr (kHasWeights<kKind>) next_weight += kPanelCols;
    unrolled<kReach + kCount>([&](int place) CORTEN_INLINE_LAMBDA {
      const Float input = load(entry[place]);
      for_each_sum(sums, [&](Float& sum, int index, int) CORTEN_INLINE_LAMBDA {
        const int tap = place - index * kStride;
        if (tap < 0 || tap >= kCount) return;
        if constexpr (kHasWeights<kKind>) {
          sum = hn::MulAdd(input, weights[tap], sum);
        } else {
          sum = kKind == Slide::kAverage ? hn::Add(sum, input) : max_or_nan(input, sum);
        }
      });
    });
  };
  const auto own = [&](const float* pixel) CORTEN_INLINE_LAMBDA {
    return load_channels<ElementOf<kKind>>(pixel, patch.col, patch.last);
  };
  // Leaves `entry` and `next_weight` after those taps.
  const auto advance = [&]<int kCount>() CORTEN_INLINE_LAMBDA {
    const auto take = [&](const auto& load)
                          CORTEN_INLINE_LAMBDA { take_taps.template operator()<kCount>(load); };
    if constexpr (kKind != Slide::kGroups) {
      take(own);
    } else if (members >= kLanes) {
      for (int64_t at = patch.col & -members, past = at + members; at < past; ++at) {
        asm volatile("" : "+r"(at) : : "memory");  // or GCC keeps all the places, on the stack
        take([&](const float* pixel) CORTEN_INLINE_LAMBDA { return splat(pixel[at]); });
      }
    } else {
      for (int64_t member = 0; member < members; ++member) {
        asm volatile("" : : : "memory");  // likewise
        const auto pick = member_picker(members, member);
        take([&](const float* pixel) CORTEN_INLINE_LAMBDA { return pick(own(pixel)); });
      }
    }
    if constexpr (kHasWeights<kKind>) next_weight += (kCount - 1) * tap_stride;
    entry += kCount;
  };
  for (const float* const* const last = entry + args.taps; entry != last; entry += kReach) {
    if constexpr (kTaps != kAnyTaps) {
      advance.template operator()<kTaps>();
    } else {
      int64_t left = args.taps_across;
      for_constants<3>([&](auto turn) CORTEN_INLINE_LAMBDA {
        constexpr int kCount = std::array{6, 3, 1}[decltype(turn)::value];
        for (; left >= kCount; left -= kCount) {
          asm volatile("" : "+r"(entry) : : "memory");  // or GCC keeps the overlap, on the stack
          advance.template operator()<kCount>();
        }
      });
    }
  }
  if constexpr (kKind == Slide::kAverage) divide(args, sums, patch);
  end(sums);
}

// Without masks, the ending of a part of a vector is too long to repeat for every window.
template <class T>
HWY_NOINLINE void end_part(const WindowArgs& args, const Float (&sums)[kGroupPixels][1],
                           const Patch<PartVector>& patch) {
  Float own[kGroupPixels][1];
  for_each_sum(own, [&](Float& sum, int pixel, int) CORTEN_INLINE_LAMBDA { sum = sums[pixel][0]; });
  ending_of<T>(args, patch).end(own, patch);
}

template <Slide kKind, int kTaps, int kStride>
void slide(const WindowArgs& shared_args) {
  using T = ElementOf<kKind>;
  WindowArgs args = shared_args;
  // A pool has none, and this lets the compiler drop its code.
  if constexpr (!kHasWeights<kKind>) args.finish = {};
  const auto for_groups = [&](const auto& body) CORTEN_INLINE_LAMBDA {
    for (int64_t group = 0, row = 0, x = args.first_x; group < args.pixels; ++group) {
      const int64_t rows = HWY_MIN(kGroupPixels, args.width - x);
      body(args.table + group * args.taps, row, rows);
      row += rows;
      x = x + rows < args.width ? x + rows : 0;
    }
  };
  const auto follow_pixels = [&]<class Access>(int64_t at, Access access) CORTEN_INLINE_LAMBDA {
    const auto ending = ending_of<T>(args, Patch<Access>{0, at, 0, access});
    // As in the GEMM core's tiles.
    if constexpr (kHasWeights<kKind>) asm volatile("" : : "r"(&ending) : "memory");
    for_groups([&](const float* const* entry, int64_t row, int64_t rows) CORTEN_INLINE_LAMBDA {
      const Patch<Access> patch{row, at, rows, access};
      slide_group<kKind, kTaps, kStride>(args, entry, patch, [&](auto& sums) CORTEN_INLINE_LAMBDA {
        if constexpr (HWY_TARGET != HWY_AVX3 && std::is_same_v<Access, PartVector>) {
          end_part<T>(shared_args, sums, patch);
        } else {
          ending.end(sums, patch);
        }
      });
    });
  };
  // Vectors that share a cache line follow each other. Others follow the pixels, and share an
  // ending.
  const int64_t whole = args.channels / kLanes * kLanes;
  if constexpr (sizeof(T) == 4 && kLanes < kPanelCols) {
    for_groups([&](const float* const* entry, int64_t row, int64_t rows) CORTEN_INLINE_LAMBDA {
      for (int64_t at = 0; at < whole; at += kLanes) {
        const Patch<WholeVector> patch{row, at, rows, {}};
        slide_group<kKind, kTaps, kStride>(
            args, entry, patch, [&](auto& sums) CORTEN_INLINE_LAMBDA {
              // Read anew each time, or the bounds would take the weights' registers.
              ending_of<T>(kHasWeights<kKind> ? shared_args : args, patch).end(sums, patch);
            });
      }
    });
  } else {
    for (int64_t at = 0; at < whole; at += kLanes) follow_pixels(at, WholeVector());
  }
  if (whole < args.channels) {
    follow_pixels(whole, PartVector{static_cast<size_t>(args.channels - whole)});
  }
}

template <Slide kKind>
WindowFn* find_slide_of(int64_t taps, int64_t stride) {
  if (stride > 2) return nullptr;
  if (taps == 3) return stride == 1 ? slide<kKind, 3, 1> : slide<kKind, 3, 2>;
  if constexpr (kHasWeights<kKind> && kKind != Slide::kGroups) {
    if (taps == 5) return stride == 1 ? slide<kKind, 5, 1> : slide<kKind, 5, 2>;
    if (taps == 7 && stride == 1) return slide<kKind, 7, 1>;
  }
  if constexpr (kKind == Slide::kConvolution) {
    if (taps > 3 && stride == 1) return slide<kKind, kAnyTaps, 1>;
    if (taps > 5) return slide<kKind, kAnyTaps, 2>;
  }
  return nullptr;
}

WindowFn* find_slide(Slide kind, int64_t taps, int64_t stride) {
  static constexpr std::array kByKind = {
      find_slide_of<Slide::kConvolution>, find_slide_of<Slide::kByteConvolution>,
      find_slide_of<Slide::kGroups>, find_slide_of<Slide::kAverage>,
      find_slide_of<Slide::kLargest>};
  return kByKind[std::to_underlying(kind)](taps, stride);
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
        [](Float best, Float x, int64_t, int64_t)
            CORTEN_INLINE_LAMBDA { return max_or_nan(x, best); },
        [&](auto& best, const auto& patch)
            CORTEN_INLINE_LAMBDA { finish_floats({}, best, patch, args.out, args.out_stride); });
  } else {
    fold_taps(
        args, 0,
        [](Float sum, Float x, int64_t, int64_t) CORTEN_INLINE_LAMBDA { return hn::Add(sum, x); },
        [&](auto& sums, const auto& patch) CORTEN_INLINE_LAMBDA {
          divide(args, sums, patch);
          finish_floats({}, sums, patch, args.out, args.out_stride);
        });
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
