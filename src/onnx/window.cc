#include "onnx/window.h"

namespace corten::onnx {

size_t auto_pad(Call& call) {
  return call.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
}

Dim span_of(const WindowAxis& axis) { return Dim(axis.taps - 1) * axis.dilation + 1; }

void share_padding(WindowAxis& axis, Dim total, bool more_after) {
  const Dim smaller = floor_div(total, 2);
  const Dim larger = ceil_div(total, 2);
  axis.pad_before = more_after ? smaller : larger;
  axis.pad_after = more_after ? larger : smaller;
}

std::vector<WindowAxis> window_attributes(Call& call, const Ints& taps) {
  const size_t axes = taps.size();
  const Ints strides = call.integers("strides").value_or(Ints(axes, 1));
  const Ints dilations = call.integers("dilations").value_or(Ints(axes, 1));
  Ints pads = call.integers("pads").value_or(Ints(2 * axes, 0));
  if (strides.size() != axes || dilations.size() != axes || pads.size() != 2 * axes) {
    fail(ErrorKind::kInvalidModel, "the window's attributes differ in length");
  }
  if (auto_pad(call) != kStated) std::ranges::fill(pads, 0);
  std::vector<WindowAxis> window;
  for (size_t index = 0; index < axes; ++index) {
    if (std::min({taps[index], strides[index], dilations[index]}) < 1) {
      fail(ErrorKind::kInvalidModel, "a window's size, stride and dilation must be positive");
    }
    window.push_back(
        {taps[index], strides[index], dilations[index], pads[index], pads[index + axes]});
  }
  return window;
}

std::vector<WindowAxis> stated_window(Call& call, const Ints& taps) {
  if (call[0]->shape.size() != taps.size() + 2) {
    fail(ErrorKind::kShape, "the window's attributes do not suit an input of shape ",
         call[0]->shape);
  }
  return window_attributes(call, taps);
}

std::vector<WindowAxis> sliding_window(Call& call, const Ints& taps) {
  std::vector<WindowAxis> window = stated_window(call, taps);
  const size_t mode = auto_pad(call);
  for (size_t index = 0; (mode == kSameUpper || mode == kSameLower) && index < window.size();
       ++index) {
    WindowAxis& axis = window[index];
    const Dim size = call[0]->shape[index + 2];
    share_padding(axis,
                  max((ceil_div(size, axis.stride) - 1) * axis.stride + span_of(axis) - size, 0),
                  mode == kSameUpper);
  }
  return window;
}

Ints filter_taps(Call& call, size_t weights) {
  const Shape& shape = call[weights]->shape;
  auto taps = call.integers("kernel_shape");
  if (!taps && shape.size() > 2) taps = graph::constants_of({shape.begin() + 2, shape.end()});
  if (!taps || taps->size() + 2 != shape.size()) {
    fail(ErrorKind::kShape, "weights of shape ", shape, " give no fixed window");
  }
  return *taps;
}

}  // namespace corten::onnx
