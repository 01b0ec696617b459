// Following indices that come from data.
#pragma once

#include "kernels/kernel.h"

namespace corten::kernels {

inline bool is_dense_int64(const View& view) {
  return view.type == DType::kInt64 && view.is_dense();
}

[[noreturn]] inline void refuse_index(int64_t index, int64_t size) {
  throw Failure{ErrorKind::kInvalidArgument,
                cat("the index ", index, " is out of range for an axis of size ", size)};
}

// The offset of the slice of `view`, [outer, d1 .. dk, inner], that k indices pick. Negative ones
// count from the end.
inline int64_t locate_slice(const View& view, int64_t outer, const int64_t* indices) {
  int64_t offset = outer * view.strides[0];
  for (int axis = 1; axis < view.rank - 1; ++axis, ++indices) {
    const int64_t size = view.dims[axis];
    if (*indices < -size || *indices >= size) refuse_index(*indices, size);
    offset += (*indices + (*indices < 0 ? size : 0)) * view.strides[axis];
  }
  return offset;
}

}  // namespace corten::kernels
