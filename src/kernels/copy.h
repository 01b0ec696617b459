// Strided copies, by element size. Addresses need no alignment.
#pragma once

#include "corten/dispatcher.h"
#include "kernels/kernel.h"

namespace corten::kernels {

// Strides count elements.
struct CopyArgs {
  std::byte* to;
  int64_t to_row;
  int64_t to_col;
  const std::byte* from;
  int64_t from_row;
  int64_t from_col;
  int64_t rows;
  int64_t cols;
  int64_t element_size;
};

using CopyFn = void(const CopyArgs&);
CopyFn copy_plain;
extern const Variants<CopyFn> kCopyRectangle;

struct StridedMatrix {
  float* data;
  int64_t rows;
  int64_t cols;
  int64_t row_stride;
  int64_t col_stride;

  StridedMatrix transposed() const { return {data, cols, rows, col_stride, row_stride}; }
  StridedMatrix rows_from(int64_t first, int64_t count) const {
    return {data + first * row_stride, count, cols, row_stride, col_stride};
  }
};

// The sizes are those of `from`.
inline void copy_matrix(CopyFn* copy, const StridedMatrix& to, const StridedMatrix& from) {
  copy({reinterpret_cast<std::byte*>(to.data), to.row_stride, to.col_stride,
        reinterpret_cast<const std::byte*>(from.data), from.row_stride, from.col_stride, from.rows,
        from.cols, sizeof(float)});
}

// Runs the copy kernel outside a program, between views of one type and shape.
void copy_views(const View& to, std::byte* to_data, const View& from, const std::byte* from_data,
                Isa isa, Dispatcher& dispatcher);

}  // namespace corten::kernels
