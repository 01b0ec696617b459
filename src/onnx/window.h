// The attributes that convolutions and pools share.
#pragma once

#include "onnx/lowering.h"

namespace corten::onnx {

using graph::op::WindowAxis;

enum AutoPad : uint8_t { kStated, kSameUpper, kSameLower, kValid };

size_t auto_pad(Call& call);
Dim span_of(const WindowAxis& axis);
void share_padding(WindowAxis& axis, Dim total, bool more_after);

// With the padding as it is stated.
std::vector<WindowAxis> stated_window(Call& call, const Ints& taps);
// The same, whatever the rank of the first input.
std::vector<WindowAxis> window_attributes(Call& call, const Ints& taps);
// With the padding that `auto_pad` gives the first input.
std::vector<WindowAxis> sliding_window(Call& call, const Ints& taps);

// From the attribute, or else from the shape of the weights in this input.
Ints filter_taps(Call& call, size_t weights = 1);

// Adds one number to each channel of an image, unless `bias` is null.
inline Val with_bias(Val y, Val bias) { return bias ? y + along(bias, 1, y->rank()) : y; }

}  // namespace corten::onnx
