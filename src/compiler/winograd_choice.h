// Which convolutions Winograd's algorithm serves.
#pragma once

#include <algorithm>
#include <span>

#include "compiler/rewrite.h"
#include "kernels/gemm.h"

namespace corten::compiler {

inline bool is_plain_3x3(std::span<const op::WindowAxis> window) {
  const auto is_plain_3 = [](const op::WindowAxis& axis) {
    return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return (window.size() == 2 || (window.size() == 3 && window[0].is_pointwise())) &&
         std::ranges::all_of(window.last(2), is_plain_3);
}

// The side of a tile, or 0 for none. It is chosen from the fixed shape of the weights alone, so
// that fixing an input's shape does not change a result.
inline int64_t winograd_tile(const op::Conv& conv, const Shape& weights) {
  if (conv.groups != 1 || !is_plain_3x3(conv.window)) return 0;
  // With few channels the transforms cost more than they save. Tiles of 4 make the weights four
  // times as large, and layers with many channels have too few pixels to pay for reading those.
  const int64_t channels = weights[1].constant();
  const int64_t pairs = channels * round_up(weights[0].constant(), kernels::kPanelCols);
  if (channels < kernels::kPanelCols || pairs > 512 * 512) return 0;
  return pairs <= 256 * 256 ? 4 : 2;
}

}  // namespace corten::compiler
