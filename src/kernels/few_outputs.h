// Convolution to a few outputs, which would leave most of the GEMM core's lanes idle. The vectors
// run along the input's channels instead, and each output is the sum of their lanes.
#pragma once

#include "kernels/window.h"

namespace corten::kernels {

// A multiple of the height of each tile.
inline constexpr int64_t kFewOutputsPixels = 48;

// For up to that many pixels. The weights in `args` are dense, [outputs, taps, channels]. Taps at
// `zeros` may be skipped.
using FewOutputsFn = void(const WindowArgs& args, int64_t outputs, const float* zeros);
FewOutputsFn few_outputs_plain;
extern const Variants<FewOutputsFn> kFewOutputs;

}  // namespace corten::kernels
