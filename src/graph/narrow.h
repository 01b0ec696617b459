// Quantization, and products on types narrower than float32.
//
// The kernels take uint8 activations and int8 weights. The other combinations are shifted by 128
// here, along with their zeros. A zero may be of any numeric type, and null stands for 0.
#pragma once

#include "graph/builder.h"

namespace corten::graph {

// For the two 8-bit integer types, with a float32 scale.
Val quantize(Val x, Val scale, Val zero, DType type);
Val dequantize(Val x, Val scale, Val zero);

// From one of those types to the other.
Val recenter(Val x);

struct Quantized {
  Val steps;
  Val scale;
  Val zero;  // float32
};

// To uint8, as in DynamicQuantizeLinear, with one range for all or for each line along an axis.
Quantized quantize_by_range(Val x, std::optional<int> axis = {});

// Exact int32 sums of (a - a_zero) (b - b_zero). In a matrix product, the zeros may vary by row of
// `a` and by column of `b`; in a convolution, that of the weights may by output, and that of
// `x` only if the window is one pixel.
Val integer_matmul(Val a, Val a_zero, Val b, Val b_zero);
Val integer_conv(Val x, Val x_zero, Val weights, Val weights_zero,
                 const std::vector<op::WindowAxis>& window, int64_t groups);

// The float32 product of a MatMul or Conv's operands, each rounded to bfloat16 beforehand.
Val bfloat16_product(const Node& node, Val a, Val b);

// `codes` is uint8 [blocks * size * bits / 8, N]; `scales` and the uint8 `zeros`, which may be
// null, are [blocks, N]. The last block may reach past the depth of `a`.
Val block_matmul(Val a, Val codes, Val scales, Val zeros, op::Blocks blocks);

}  // namespace corten::graph
