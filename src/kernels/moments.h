// The statistics of a channels-last image's groups of channels, for instance and group norms.
#pragma once

#include "kernels/kernel.h"

namespace corten::kernels {

// Pixels are summed in blocks of a fixed size, so threads share an image without changing a bit.
inline constexpr int64_t kMomentPixels = 256;

// Gives three rows of `channels`: a centre near each one's mean, and the sums of its differences
// from that and of their squares. There is at least one pixel.
struct MomentArgs {
  float* out;
  const float* in;
  int64_t pixels;
  int64_t channels;
  int64_t pixel_stride;
};

using MomentFn = void(const MomentArgs&);
MomentFn moments_plain;
extern const Variants<MomentFn> kBlockMoments;

}  // namespace corten::kernels
