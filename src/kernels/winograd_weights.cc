#include <vector>

#include "kernels/winograd.h"

namespace corten::kernels {
namespace {

using Factors = std::array<double, 4>;

// For each point p, the filter's polynomial at p, times p's scale.
std::vector<Factors> filter_transform(int64_t tile) {
  if (tile == 2) return {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}};
  std::vector<Factors> rows;
  for (size_t index = 0; index < kPoints.size(); ++index) {
    const double point = kPoints[index];
    const double scale = kPointScales[index];
    rows.push_back({scale, scale * point, scale * point * point, scale * point * point * point});
  }
  rows.emplace_back()[AxisCut::kPositions - tile] = 1;
  return rows;
}

}  // namespace

void transform_weights(int64_t tile, int64_t panels, int64_t channels, const float* packed,
                       float* transformed) {
  const std::vector<Factors> rows = filter_transform(tile);
  const int64_t count = channels * kPanelCols;
  for (int64_t panel = 0; panel < panels; ++panel, packed += 9 * count) {
    float* __restrict out = transformed + panel * count;
    for (const Factors& down : rows) {
      for (const Factors& across : rows) {
        std::array<float, 9> factors;
        for (size_t tap = 0; tap < factors.size(); ++tap) {
          factors[tap] = static_cast<float>(down[tap / 3] * across[tap % 3]);
        }
        for (int64_t at = 0; at < count; ++at) {
          float sum = 0;
          for (int64_t tap = 0; tap < 9; ++tap) sum += factors[tap] * packed[tap * count + at];
          out[at] = sum;
        }
        out += panels * count;
      }
    }
  }
}

AxisCut AxisCut::of(int64_t taps, int64_t stride) {
  const auto with_size = [&](int64_t size) {
    AxisCut cut{taps, stride, size};
    for (const bool is_full : {true, false}) {
      for (int64_t first = 0; first < taps; ++first) {
        if (first / stride % cut.part_taps() != 0) continue;
        if ((first + (cut.part_taps() - 1) * stride < taps) != is_full) continue;
        cut.first_taps[cut.parts++] = static_cast<uint8_t>(first);
        cut.full_parts += is_full ? 1 : 0;
      }
    }
    return cut;
  };
  // Every position needs a sum, so one part must be full.
  return std::min({with_size(5), with_size(4), with_size(3)},
                  [](const AxisCut& a, const AxisCut& b) {
                    return a.full_parts > 0 && a.products() * b.size < b.products() * a.size;
                  });
}

void transform_axis_weights(const AxisCut& cut, int64_t panels, int64_t run, const float* packed,
                            float* transformed) {
  const int64_t count = run * kPanelCols;
  for (const Factors& factors : filter_transform(cut.size)) {
    for (int64_t panel = 0; panel < panels; ++panel) {
      for (const int64_t first : std::span(cut.first_taps).first(cut.parts)) {
        const float* taps = packed + (panel * cut.taps + first) * count;
        const int64_t present = std::min(cut.part_taps(), ceil_div(cut.taps - first, cut.stride));
        for (int64_t at = 0; at < count; at += kPanelCols) {
          std::array<double, kPanelCols> sums{};
          for (int64_t tap = 0; tap < present; ++tap) {
            const float* line = taps + tap * cut.stride * count + at;
            for (int col = 0; col < kPanelCols; ++col) sums[col] += factors[tap] * line[col];
          }
          for (const double sum : sums) *transformed++ = static_cast<float>(sum);
        }
      }
    }
  }
}

}  // namespace corten::kernels
