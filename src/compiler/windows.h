// A window and its image, as the kernels take them.
#pragma once

#include "compiler/place.h"

namespace corten::compiler {

using Window = std::vector<op::WindowAxis>;

// Padding, which must outlive the schedule.
inline constexpr float kZero = 0;

// The kernels see three spatial axes; the missing ones have size 1.
inline Place with_three_axes(Place image, int first = 1) {
  while (image.rank() < 5) image = split_axis(image, first, 1, image.dims[first]);
  return image;
}

inline std::vector<Dim> window_params(const Window& window, const Shape& output) {
  std::vector<Dim> params;
  for (size_t missing = window.size(); missing < 3; ++missing) {
    params.insert(params.end(), {1, 1, 1, 1, 0, 0});
  }
  for (size_t index = 0; index < window.size(); ++index) {
    const op::WindowAxis& axis = window[index];
    params.insert(params.end(), {output[index + 2], axis.taps, axis.stride, axis.dilation,
                                 axis.pad_before, axis.pad_after});
  }
  return params;
}

inline std::string describe(const Window& window) {
  std::vector<int64_t> taps;
  for (const op::WindowAxis& axis : window) taps.push_back(axis.taps);
  return cat(join(taps, "x"), window.back().stride > 1 ? cat("/", window.back().stride) : "");
}

}  // namespace corten::compiler
