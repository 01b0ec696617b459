// Converting to and from quantized types, and the products of quantized tensors.
#include "base/small_types.h"
#include "graph/narrow.h"
#include "onnx/window.h"

namespace corten::onnx {
namespace {

// A scale or zero point, shaped to broadcast against `x`: one value, one for each index along the
// attribute "axis", or one for each block along it.
Val spread(Call& call, Val values, Val x) {
  const int64_t axis = call.integer("axis", 1);
  const int64_t block = call.integer("block_size", 0);
  if (values->count() == 1) return reshape(values, {});
  const int at = graph::resolve_axis(axis, x->rank());
  if (block <= 0) return along(values, at, x->rank());
  Shape shape = x->shape;
  shape[at] = ceil_div(shape[at], block);
  Shape repeated = shape;
  repeated.insert(repeated.begin() + at + 1, block);
  const Val blocks = broadcast_to(unsqueeze(reshape(values, shape), at + 1), repeated);
  shape[at] = shape[at] * block;
  return slice(reshape(blocks, shape), at, 0, x->shape[at]);
}

// `steps` is the real value over the scale. `zero` may be null.
Val quantized(Val steps, Val zero, DType type, bool saturates = true) {
  steps = cast(steps, graph::computed_type(steps->type));
  if (is_byte(type) && steps->type == DType::kFloat32) {
    return quantize(steps, like(steps, 1), zero, type);
  }
  if (!is_float(type)) steps = graph::map(MapOp::kRound, {steps});
  if (zero) steps = steps + cast(zero, steps->type);
  if (is_float(type)) return cast(steps, type, {saturates});
  if (bits_of(type) > 32) fail(ErrorKind::kInvalidModel, "cannot quantize to ", type);
  return cast(min(max(steps, lowest_of(type)), highest_of(type)), type);
}

Val without_zero(Val x, Val zero, DType type) {
  return zero ? cast(x, type) - cast(zero, type) : cast(x, type);
}

DType type_attribute(Call& call, std::string_view name, DType fallback) {
  const int64_t code = call.integer(name, 0);
  return code != 0 ? dtype_of_code(code) : fallback;
}

Vals quantize_linear(Call& call) {
  const Val x = call[0];
  const Val zero = call.optional(2) ? spread(call, call[2], x) : Val();
  const DType precision = type_attribute(
      call, "precision",
      is_float(call[1]->type) && !is_small(call[1]->type) ? call[1]->type : DType::kFloat32);
  const Val scale = cast(spread(call, call[1], x), precision);
  const DType type = type_attribute(call, "output_dtype", zero ? zero->type : DType::kUInt8);
  const bool saturates = call.flag("saturate", true);
  if (is_byte(type) && precision == DType::kFloat32) {
    return {quantize(cast(x, precision), scale, zero, type)};
  }
  return {quantized(cast(cast(cast(x, precision) / scale, graph::computed_type(precision)),
                         precision, {.is_stated = true}),
                    zero, type, saturates)};
}

Vals dequantize_linear(Call& call) {
  const Val x = call[0];
  const Val zero = call.optional(2) ? spread(call, call[2], x) : Val();
  const Val scale = cast(spread(call, call[1], x), DType::kFloat32);
  return {cast(is_byte(x->type) ? dequantize(x, scale, zero)
                                : without_zero(x, zero, DType::kFloat32) * scale,
               type_attribute(call, "output_dtype", call[1]->type))};
}

Vals dynamic_quantize_linear(Call& call) {
  const graph::Quantized y = quantize_by_range(cast(call[0], DType::kFloat32));
  const Val zero = cast(y.zero, DType::kUInt8);
  zero->unrounded = y.zero.get();
  return {y.steps, y.scale, zero};
}

// One value, or one for each row of the left matrix.
Val per_row(Val values) {
  return values && values->rank() == 1 && values->count() != 1 ? unsqueeze(values, 1) : values;
}

Val as_single(Val values) { return values && values->count() == 1 ? reshape(values, {}) : values; }

Val integer_product(Val a, Val a_zero, Val b, Val b_zero) {
  a_zero = as_single(per_row(a_zero));
  b_zero = as_single(b_zero);
  if (!is_float(a->type)) return integer_matmul(a, a_zero, b, b_zero);
  return matmul(without_zero(a, a_zero, DType::kFloat32), without_zero(b, b_zero, DType::kFloat32));
}

Val integer_conv(Call& call, size_t weights, Val x_zero, Val weights_zero) {
  return integer_conv(call[0], x_zero ? reshape(x_zero, {}) : Val(), call[weights], weights_zero,
                      sliding_window(call, filter_taps(call, weights)), call.integer("group", 1));
}

// Inputs 6 and 7 are the result's scale and zero point.
Val requantized(Call& call, Val sums, Val a_scale, Val b_scale) {
  const auto real = [](Val x) { return cast(as_single(x), DType::kFloat32); };
  return quantized(cast(sums, DType::kFloat32) * (real(a_scale) * real(b_scale) / real(call[6])),
                   as_single(call[7]), call[7]->type);
}

Vals qlinear_matmul(Call& call) {
  return {requantized(call, integer_product(call[0], call[2], call[3], call[5]), per_row(call[1]),
                      call[4])};
}

Vals qlinear_conv(Call& call) {
  Val sums = integer_conv(call, 3, call[2], call[5]);
  if (call.optional(8)) sums = sums + along(call[8], 1, sums->rank());
  return {requantized(call, sums, call[1], along(call[4], 1, sums->rank()))};
}

}  // namespace

std::vector<Operator> quantization_operators() {
  return {
      {"ConvInteger",
       [](Call& call) { return Vals{integer_conv(call, 1, call.optional(2), call.optional(3))}; }},
      {"DequantizeLinear", dequantize_linear},
      {"DynamicQuantizeLinear", dynamic_quantize_linear},
      {"MatMulInteger",
       [](Call& call) {
         return Vals{integer_product(call[0], call.optional(2), call[1], call.optional(3))};
       }},
      {"QLinearConv", qlinear_conv},
      {"QLinearMatMul", qlinear_matmul},
      {"QuantizeLinear", quantize_linear},
      {"DequantizeLinear", dequantize_linear, kMicrosoft},
      {"QuantizeLinear", quantize_linear, kMicrosoft},
  };
}

}  // namespace corten::onnx
