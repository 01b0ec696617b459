#include "kernels/pairs.h"

#include <cmath>
#include <numeric>
#include <vector>

#include "kernels/product.h"

namespace corten::kernels {
namespace {

template <class T>
using Line = std::array<T, kPanelCols>;

// The power of two that brings each column of a panel to kPairedSize; 1 if it is not finite, and 0
// for a column of zeros.
Line<float> column_factors(const float* panel, int64_t depth) {
  Line<double> squares{};
  for (const float* line = panel; line < panel + depth * kPanelCols; line += kPanelCols) {
#pragma GCC unroll 1
    for (int col = 0; col < kPanelCols; ++col) squares[col] += double{line[col]} * line[col];
  }
  Line<float> factors;
  std::ranges::transform(squares, factors.begin(), [&](double sum) {
    if (!std::isfinite(sum) || sum == 0) return sum == 0 ? 0 : 1.0F;
    const int size = std::ilogb(std::sqrt(2 * sum / static_cast<double>(depth)) / kPairedSize);
    return std::ldexp(1.0F, -std::clamp(size, -100, 100));
  });
  return factors;
}

// The loop is kept whole, since GCC vectorises it only then.
void scale_line(float* __restrict line, const Line<float>& factors, float* __restrict squares,
                int32_t* __restrict tiny) {
#pragma GCC unroll 1
  for (int col = 0; col < kPanelCols; ++col) {
    const float value = line[col] *= factors[col];
    squares[col] += value * value;
    tiny[col] += std::abs(value) < kPairedSize / 64 ? 1 : 0;
  }
}

}  // namespace

void pair_columns(int64_t panels, int64_t depth, float* terms) {
  const PairedColumns columns(terms, panels);
  float* packed = terms + PairedColumns<float>::floats(panels, depth);
  std::vector<Line<float>> squares(depth);
  bool may_pair = true;
  for (int64_t first = 0; first < panels * kPanelCols; first += kPanelCols) {
    float* panel = packed + first * depth;
    const Line<float> factors = column_factors(panel, depth);
    Line<int32_t> tiny{};
    for (int64_t step = 0; step < depth; ++step) {
      scale_line(panel + step * kPanelCols, factors, squares[step].data(), tiny.data());
    }
    Line<float> offsets{};
    for (const float* b = panel; b < panel + depth * kPanelCols; b += kPairPeriod * kPanelCols) {
      for (int col = 0; col < kPanelCols; ++col) {
        offsets[col] +=
            b[4 * kPanelCols + col] * b[5 * kPanelCols + col] - b[col] * b[kPanelCols + col];
      }
    }
    for (int col = 0; col < kPanelCols; ++col) {
      columns.scales[first + col] = factors[col] != 0 ? 1 / factors[col] : 0;
      columns.offsets[first + col] = offsets[col];
      // A column that passes over much of a row, as in a filter bank or a selection, must not take
      // rounding errors from that part.
      may_pair &= tiny[col] <= depth / 4 || factors[col] == 0 || factors[col] == 0x1p100F;
    }
  }
  double total = 0;
  for (int64_t step = 0; step < depth; ++step) {
    total += columns.weights[step] = std::ranges::fold_left(squares[step], 0.0F, std::plus());
  }
  const double mean = total / static_cast<double>(depth);
  may_pair &= mean > 0 && mean < static_cast<double>(panels);
  for (float& weight : std::span(columns.weights, depth)) {
    weight = may_pair ? static_cast<float>(weight / mean) : 0;
  }
  *columns.may_pair = may_pair ? 1 : 0;
}

Core paired_core(const Request& request) {
  return {.gemm = kGemm[request.isa],
          .has_paired_columns = true,
          .paired = request.dots.spare_adders ? kPairedCore[request.isa] : nullptr};
}

}  // namespace corten::kernels
