#include <vector>

#include "kernels/winograd.h"

namespace corten::kernels {
namespace {

using Factors = std::array<double, 3>;

// For each point p, the filter's polynomial at p, times p's scale.
std::vector<Factors> filter_transform(int64_t tile) {
  if (tile == 2) return {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}};
  std::vector<Factors> rows;
  for (size_t index = 0; index < kPoints.size(); ++index) {
    const double point = kPoints[index];
    const double scale = kPointScales[index];
    rows.push_back({scale, scale * point, scale * point * point});
  }
  rows.push_back({0, 0, 1});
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

}  // namespace corten::kernels
