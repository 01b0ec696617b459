// Which convolutions Winograd's algorithm serves.
#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "compiler/rewrite.h"
#include "kernels/winograd.h"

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
  if (!is_plain_3x3(conv.window)) return 0;
  // With few channels the transforms cost more than they save. Tiles of 4 make the weights four
  // times as large, and layers with many channels have too few pixels to pay for reading those.
  const int64_t channels = weights[1].constant();
  const int64_t pairs =
      channels * round_up(weights[0].constant() / conv.groups, kernels::kPanelCols);
  if (channels < kernels::kPanelCols || pairs > 512 * 512) return 0;
  return pairs <= 256 * 256 ? 4 : 2;
}

// The cut for a window that has no such tile, if it pays. `depth` is the length of a direct sum.
inline std::optional<kernels::AxisCut> winograd_cut(std::span<const op::WindowAxis> window,
                                                    int64_t depth, int64_t outputs) {
  const auto axis = std::ranges::find_if(window, [](const auto& each) { return each.taps > 1; });
  if (axis == window.end() ||
      !kernels::AxisCut::is_possible(axis->taps, axis->stride, axis->dilation)) {
    return std::nullopt;
  }
  int64_t taps = 1;
  for (const op::WindowAxis& each : window) taps *= each.taps;
  const auto cut = kernels::AxisCut::of(axis->taps, axis->stride);
  const int64_t steps = depth / axis->taps * cut.parts;
  // As for square tiles, the transforms need channels to pay, and the weights have a limit.
  const bool pays = depth / taps >= kernels::kPanelCols && outputs >= 2 * kernels::kPanelCols &&
                    4 * cut.products() <= 3 * cut.size * axis->taps &&
                    kernels::AxisCut::kPositions * steps * outputs <= 16 * 512 * 512;
  return pays ? std::optional(cut) : std::nullopt;
}

}  // namespace corten::compiler
