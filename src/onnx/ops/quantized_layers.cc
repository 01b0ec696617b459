// ONNX Runtime's quantized operators. Most are written as the float operator between dequantizing
// and quantizing, in which the compiler finds the integer arithmetic.
#include "graph/narrow.h"
#include "onnx/formulas.h"
#include "onnx/lowering.h"

namespace corten::onnx {
namespace {

using enum DType;

Val single(Val x) { return x ? reshape(x, {}) : x; }

// The tensor at `input`, which its scale and zero follow.
Val real_input(Call& call, size_t input) {
  return dequantize(call[input], single(cast(call[input + 1], kFloat32)),
                    single(call.optional(input + 2)));
}

// By the scale and zero at `input`.
Val quantized_output(Call& call, Val y, size_t input, DType type) {
  return quantize(y, single(cast(call[input], kFloat32)), single(call.optional(input + 1)), type);
}

Vals quantized_binary(Call& call, MapOp op) {
  return {quantized_output(call, graph::map(op, {real_input(call, 0), real_input(call, 3)}), 6,
                           call[0]->type)};
}

Vals quantized_unary(Call& call, std::string_view name) {
  return {quantized_output(call, call.lower_as(name, {real_input(call, 0)})[0], 3, call[0]->type)};
}

Vals quantized_pool(Call& call, std::string_view name) {
  const bool is_last = call.flag("channels_last");
  const Val x = real_input(call, 0);
  const Val y = call.lower_as(name, {is_last ? move_axis(x, -1, 1) : x})[0];
  return {quantized_output(call, is_last ? move_axis(y, 1, -1) : y, 3, call[0]->type)};
}

Vals softmax(Call& call) {
  const Val y = call.lower_as("Softmax", {real_input(call, 0)}, call.integer("opset"))[0];
  return {quantized_output(call, y, 3, call[0]->type)};
}

Vals concat(Call& call) {
  Vals parts = {real_input(call, 2)};
  for (size_t input = 5; input < call.input_count(); input += 3) {
    parts.push_back(real_input(call, input));
  }
  return {quantized_output(call, call.lower_as("Concat", parts)[0], 0, call[2]->type)};
}

Vals where(Call& call) {
  return {quantized_output(call, select(call[0], real_input(call, 1), real_input(call, 4)), 7,
                           call[1]->type)};
}

Vals quantized_gemm(Call& call) {
  const auto matrix = [&](size_t input, std::string_view transposed) {
    return call.flag(transposed) ? transpose(call[input], {1, 0}) : call[input];
  };
  Val sums = integer_matmul(matrix(0, "transA"), single(call.optional(2)), matrix(3, "transB"),
                            call.optional(5));
  if (call.optional(6)) sums = sums + call[6];
  const Val y = cast(sums, kFloat32) * (call[1] * call[4] * call.real("alpha", 1));
  return {call.optional(7) ? quantized_output(call, y, 7, call[0]->type) : y};
}

Val scaled_product(Val a, Val a_zero, Val b, Val b_zero, Val scale, Val bias) {
  const Val y = cast(cast(integer_matmul(a, a_zero, b, b_zero), kFloat32) * cast(scale, kFloat32),
                     scale->type);
  return bias ? y + bias : y;
}

Vals integer_to_float(Call& call) {
  return {scaled_product(call[0], call.optional(4), call[1], call.optional(5), call[2] * call[3],
                         call.optional(6))};
}

Val dynamic_product(Val x, Val b, Val b_scale, Val b_zero, Val bias) {
  const graph::Quantized a = quantize_by_range(x);
  return scaled_product(a.steps, single(a.zero), b, b_zero, single(a.scale) * b_scale, bias);
}

Vals dynamic_matmul(Call& call) {
  return {dynamic_product(call[0], call[1], call[2], call.optional(3), call.optional(4))};
}

Vals quantized_attention(Call& call) {
  const Val projected = scaled_product(call[0], single(call.optional(6)), call[1], call.optional(7),
                                       single(call[3]) * call[4], call[2]);
  return attend_to_projection(call, projected, call.optional(5), call.optional(8), {});
}

// It runs in float32, on the weights' real values, which are stored with their outputs last.
Vals dynamic_lstm(Call& call) {
  Vals inputs = call.all();
  inputs.resize(8);
  for (const size_t input : {1, 2}) {
    const auto by_output = [&](Val x) {
      return reshape(x, {call[input]->dim(0), 1, floor_div(x->count(), call[input]->dim(0))});
    };
    inputs[input] = transpose(
        dequantize(call[input], by_output(call[6 + 2 * input]), by_output(call[7 + 2 * input])),
        {0, 2, 1});
  }
  return call.lower_as("LSTM", std::move(inputs));
}

// Splits each byte along the last axis into codes, low bits first, and keeps `count` of them.
Val unpacked(Val bytes, int64_t bits, Dim count) {
  if (bits == 8) return slice(bytes, -1, 0, count);
  std::vector<double> codes;
  for (int byte = 0; byte < 256; ++byte) {
    for (int64_t shift = 0; shift < 8; shift += bits) {
      codes.push_back(byte >> shift & ((1 << bits) - 1));
    }
  }
  Shape shape = bytes->shape;
  shape.back() = shape.back() * (8 / bits);
  const Val all = reshape(
      gather(reshape(table(bytes.graph(), kUInt8, codes), {256, 8 / bits}), bytes, 0), shape);
  require(bytes.graph(), less_equal(count, shape.back()), "expected ", count,
          " codes in bytes of shape ", bytes->shape);
  return slice(all, -1, 0, count);
}

int64_t code_bits(Call& call) {
  const int64_t bits = call.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) Call::refuse("bits", cat(bits));
  return bits;
}

int64_t weight_block_size(Call& call, std::optional<int64_t> fallback = {}) {
  const int64_t size = call.integer("block_size", fallback);
  if (size < 16 || size > (1 << 16) || size % 16 != 0) Call::refuse("block_size", cat(size));
  return size;
}

// The codes are [N, blocks, bytes of a block].
Vals matmul_in_blocks(Call& call) {
  if (call.optional(4) || call.integer("weight_prepacked", 0) != 0) {
    fail(ErrorKind::kUnsupported, "reordered and prepacked weights are not supported");
  }
  const Val a = call[0];
  const Dim cols = call.integer("N");
  const Dim depth = call.integer("K");
  // Level 4 is the file's own request for int8 activations.
  const graph::op::Blocks blocks{code_bits(call), weight_block_size(call),
                                 call.integer("accuracy_level", 0) == 4};
  const Dim count = ceil_div(depth, blocks.size);
  require(call.graph(), a->rank() > 0 ? equal(a->dim(-1), depth) : 0, "an input of shape ",
          a->shape, " does not have the depth ", depth);
  if (call[1]->type != kUInt8 || !is_float(a->type)) {
    fail(ErrorKind::kInvalidModel, "expected float rows and uint8 codes");
  }
  const Val codes = reshape(call[1], {cols, count * (blocks.size * blocks.bits / 8)});
  const Val scales = reshape(call[2], {cols, count});
  Val zeros = call.optional(3);
  if (zeros && zeros->type == kUInt8) {
    zeros = unpacked(reshape(zeros, {cols, ceil_div(count * blocks.bits, 8)}), blocks.bits, count);
  }

  const auto turned = [](Val x) { return x ? transpose(x, {1, 0}) : x; };
  Val y;
  if (blocks.bits == 2 || (zeros && zeros->type != kUInt8)) {
    const auto by_block = [&](Val x) { return cast(reshape(x, {cols, count, 1}), kFloat32); };
    const Val weights = dequantize(
        reshape(unpacked(codes, blocks.bits, count * blocks.size), {cols, count, blocks.size}),
        by_block(scales), zeros ? by_block(zeros) : scalar(call.graph(), kFloat32, 2));
    y = matmul(a, cast(turned(slice(reshape(weights, {cols, count * blocks.size}), 1, 0, depth)),
                       a->type));
  } else {
    y = block_matmul(a, turned(codes), turned(scales), turned(zeros), blocks);
  }
  return {call.optional(5) ? y + call[5] : y};
}

// Picks rows of a table that is quantized in blocks along its last axis.
Vals gather_in_blocks(Call& call) {
  const int rank = call[0]->rank();
  const int axis = graph::resolve_axis(call.integer("gather_axis", 0), rank);
  if (graph::resolve_axis(call.integer("quantize_axis", 1), rank) != rank - 1 || axis == rank - 1) {
    fail(ErrorKind::kUnsupported,
         "only blocks along the last axis, which is not the gathered one, are supported");
  }
  const int64_t size = weight_block_size(call, 128);
  const int64_t bits = code_bits(call);
  const bool is_packed = call[0]->type == kUInt8;
  const Dim width = call[0]->dim(-1) * (is_packed ? 8 / bits : 1);
  const Dim count = ceil_div(width, size);
  const auto picked = [&](size_t input, Dim codes) {
    const Val rows = gather(call[input], call[1], axis);
    return cast(is_packed && input != 2 ? unpacked(rows, bits, codes) : rows, kFloat32);
  };
  const Val codes = crop_or_pad(picked(0, width), -1, 0, count * size);
  Shape shape = codes->shape;
  shape.back() = count;
  shape.push_back(size);
  const Val zeros = call.optional(3) ? unsqueeze(picked(3, count), -1)
                                     : like(codes, is_packed ? 1 << (bits - 1) : 0);
  const Val values = (reshape(codes, shape) - zeros) * unsqueeze(picked(2, count), -1);
  return {cast(slice(reshape(values, codes->shape), -1, 0, width), call[2]->type)};
}

}  // namespace

std::vector<Operator> quantized_layer_operators() {
  return {
      {"DynamicQuantizeLSTM", dynamic_lstm, kMicrosoft},
      {"DynamicQuantizeMatMul", dynamic_matmul, kMicrosoft},
      {"GatherBlockQuantized", gather_in_blocks, kMicrosoft},
      {"MatMulIntegerToFloat", integer_to_float, kMicrosoft},
      {"MatMulNBits", matmul_in_blocks, kMicrosoft},
      {"QAttention", quantized_attention, kMicrosoft},
      {"QGemm", quantized_gemm, kMicrosoft},
      {"QLinearAdd", [](Call& call) { return quantized_binary(call, MapOp::kAdd); }, kMicrosoft},
      {"QLinearAveragePool", [](Call& call) { return quantized_pool(call, "AveragePool"); },
       kMicrosoft},
      {"QLinearConcat", concat, kMicrosoft},
      {"QLinearGlobalAveragePool",
       [](Call& call) { return quantized_pool(call, "GlobalAveragePool"); }, kMicrosoft},
      {"QLinearLeakyRelu", [](Call& call) { return quantized_unary(call, "LeakyRelu"); },
       kMicrosoft},
      {"QLinearMul", [](Call& call) { return quantized_binary(call, MapOp::kMul); }, kMicrosoft},
      {"QLinearSigmoid", [](Call& call) { return quantized_unary(call, "Sigmoid"); }, kMicrosoft},
      {"QLinearSoftmax", softmax, kMicrosoft},
      {"QLinearWhere", where, kMicrosoft},
  };
}

}  // namespace corten::onnx
