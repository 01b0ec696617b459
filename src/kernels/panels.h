// Packs a computed matrix as the GEMM core's B, inside a kernel.
#pragma once

#include "kernels/copy.h"
#include "kernels/gemm.h"

namespace corten::kernels {

struct StridedPanels {
  const float* first;
  int64_t rows;
  int64_t cols;
  int64_t row_stride;
  int64_t col_stride;
  int64_t panel_stride;
};

// The packed panels have room for `depth` rows.
inline void pack_panels(CopyFn* copy, const StridedPanels& from, float* to, int64_t depth) {
  for (int64_t col = 0; col < from.cols; col += kPanelCols) {
    copy({reinterpret_cast<std::byte*>(to + col * depth), kPanelCols, 1,
          reinterpret_cast<const std::byte*>(from.first + panel_offset(col, from.panel_stride)),
          from.row_stride, from.col_stride, from.rows, std::min(kPanelCols, from.cols - col),
          sizeof(float)});
  }
}

}  // namespace corten::kernels
