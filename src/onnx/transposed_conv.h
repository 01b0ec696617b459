// A transposed convolution as ordinary ones.
#pragma once

#include "onnx/window.h"

namespace corten::onnx {

// The weights are [channels, outputs of a group, taps], and `bias` may be null. Along each axis the
// output has `sizes` positions, from the end of the window's first padding on.
Val transposed_conv(Val x, Val weights, Val bias, const std::vector<WindowAxis>& window,
                    int64_t groups, const Shape& sizes);

}  // namespace corten::onnx
