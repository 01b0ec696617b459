// Weighted sums of a few positions along one axis, which resizing is made of.
#pragma once

#include "kernels/kernel.h"

namespace corten::kernels {

// Each of `count` outputs is a matrix of `rows` x `cols` with contiguous rows. The indices are in
// range. Strides count elements.
struct BlendArgs {
  float* out;
  int64_t out_step;  // between positions
  int64_t out_row;
  const float* in;
  int64_t in_step;
  int64_t in_row;
  const int64_t* indices;  // [count, taps]
  const float* weights;    // likewise
  int64_t count;
  int64_t taps;
  int64_t rows;
  int64_t cols;
};

using BlendFn = void(const BlendArgs&);
BlendFn blend_plain;
extern const Variants<BlendFn> kBlend;

}  // namespace corten::kernels
