// Windows over images of a few channels. Those would leave most of a vector empty, so each channel
// is a plane of its own, and the vectors run along its lines.
//
// Each sum takes its terms in the order that the channels-last kernels use, and so has their bits.
#pragma once

#include "kernels/gemm.h"

namespace corten::kernels {

// A shorter line leaves too much of a vector empty.
inline constexpr int64_t kShortestLine = 16;
inline constexpr int64_t kMaxLineStride = 2;
inline constexpr int kMaxLineOutputs = 4;

// For each line, and each x below `width`, combines in[line * in_stride + offsets[step] + x *
// stride] over the steps.
struct LineArgs {
  const float* in;
  const int64_t* offsets;
  int64_t steps;
  int64_t stride;
  int64_t in_stride;
  int64_t lines = 0;
  int64_t width = 0;
  int64_t out_stride = 0;
  const float* weights = nullptr;  // [steps, weight_stride]; null for a pool, which has one output
  int64_t weight_stride = 0;
  int64_t outputs = 1;
  const float* divisors = nullptr;  // [lines, width] for an average; null for a maximum
  std::array<float*, kMaxLineOutputs> out{};
  std::array<Finish, kMaxLineOutputs> finish{};
};

using LineFn = void(const LineArgs&);
LineFn line_plain;
extern const Variants<LineFn> kPlanarLine;

}  // namespace corten::kernels
