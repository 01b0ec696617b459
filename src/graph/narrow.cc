#include "graph/narrow.h"

#include "graph/product.h"

namespace corten::graph {
namespace {

using enum DType;

Val real_zero(Val x, Val zero) {
  return zero ? cast(zero, kFloat32) : scalar(x.graph(), kFloat32, 0);
}

bool is_all(Val x, double value) {
  if (!x->data) return false;
  for (int64_t index = 0; index < x->count().constant(); ++index) {
    if (element_of(x, index) != value) return false;
  }
  return true;
}

void expect_bytes(Val x) {
  if (!is_byte(x->type)) fail(ErrorKind::kInvalidArgument, "expected int8 or uint8, got ", x->type);
}

struct Shifted {
  Val steps;
  Val zero;
};

// The zero is float32.
Shifted as_activations(Val x, Val zero) {
  expect_bytes(x);
  if (x->type == kUInt8) return {x, real_zero(x, zero)};
  return {recenter(x), real_zero(x, zero) + 128};
}

// The zero is int32, and null where it is known to be 0.
Shifted as_weights(Val x, Val zero) {
  expect_bytes(x);
  const double shift = x->type == kUInt8 ? 128 : 0;
  const bool is_centred = zero ? is_all(zero, shift) : shift == 0;
  return {shift != 0 ? recenter(x) : x,
          is_centred ? Val() : cast(real_zero(x, zero) - shift, kInt32)};
}

// Adds zeros along an axis until it fills whole 32-bit words.
Val in_words(Val x, int axis) {
  const int group = 4 / size_of(x->type);
  return crop_or_pad(x, axis, 0, ceil_div(x->dim(axis), group) * group);
}

// The same for the channels of each group.
Val channels_in_words(Val x, int64_t groups) {
  Shape shape = x->shape;
  const Dim each = floor_div(shape[1], groups);
  if (floor_div(each, 4) * 4 == each) return x;
  const Val padded = in_words(reshape(x, {shape[0], groups, each, product(shape, 2)}), 2);
  shape[1] = padded->dim(2) * groups;
  return reshape(padded, std::move(shape));
}

Val ones(Graph& graph, DType type, const Shape& shape) {
  return broadcast_to(scalar(graph, type, 1), shape);
}

Val column_sums(Val b) {
  const Val row = ones(b.graph(), kUInt8, {1, b->dim(-2)});
  return Product{op::MatMul{}, {in_words(row, -1), in_words(b, -2)}, kInt32, product_shape(row, b)}
      .emit();
}

Val centred_matmul(const Shifted& a, Val b) {
  Product sums{
      op::MatMul{}, {in_words(a.steps, -1), in_words(b, -2)}, kInt32, product_shape(a.steps, b)};
  sums.slots[kZeroSlot] = a.zero;
  sums.slots[kColumnSumSlot] = column_sums(b);
  return sums.emit();
}

// The weights are int8, or float32 for a depthwise convolution.
Val centred_conv(const Shifted& x, Val weights, std::vector<op::WindowAxis> window,
                 int64_t groups) {
  const Shape shape = convolved_shape(x.steps, weights, window, groups);
  const Val rows = reshape(weights, {shape[1], product(weights->shape, 1)});
  const bool is_depthwise = weights->type == kFloat32;
  Val image = is_depthwise ? x.steps : channels_in_words(x.steps, groups);
  // The compiler joins the pixels of an image of few channels, once that has its padding.
  if (groups == 1 && image->dim(1).facts().high < 16 && x.zero->count() == 1) {
    Shape before(2, 0);
    Shape after(2, 0);
    for (op::WindowAxis& axis : window) {
      before.push_back(std::exchange(axis.pad_before, 0));
      after.push_back(std::exchange(axis.pad_after, 0));
    }
    image = pad(image, before, after, x.zero);
  }
  Product sums{op::Conv{std::move(window), groups}, {image, in_words(weights, 1)}, kInt32, shape};
  sums.slots[kZeroSlot] = x.zero;
  sums.slots[kColumnSumSlot] = along(is_depthwise ? cast(reduce(ReduceOp::kSum, rows, {1}), kInt32)
                                                  : column_sums(transpose(rows, {1, 0})),
                                     1, weights->rank());
  return sums.emit();
}

}  // namespace

Val recenter(Val x) {
  const auto* before = x->producer != nullptr ? x->producer->as<op::Map>() : nullptr;
  if (before != nullptr && before->code[0].op == MapOp::kRecenter) return x->producer->inputs[0];
  return emit_map(MapOp::kRecenter, {x}, result_type(MapOp::kRecenter, x->type));
}

Val quantize(Val x, Val scale, Val zero, DType type) {
  if (type == kInt8) return recenter(quantize(x, scale, real_zero(x, zero) + 128, kUInt8));
  return emit_map(MapOp::kQuantize, {x, scale, real_zero(x, zero)}, kUInt8);
}

Val dequantize(Val x, Val scale, Val zero) {
  expect_bytes(x);
  const auto* before = x->producer != nullptr ? x->producer->as<op::Map>() : nullptr;
  const Shifted shifted = before != nullptr && before->code[0].op == MapOp::kRecenter
                              ? as_activations(x, zero)
                              : Shifted{x, real_zero(x, zero)};
  return emit_map(MapOp::kDequantize, {scale, shifted.zero, shifted.steps}, kFloat32);
}

Quantized quantize_by_range(Val x, std::optional<int> axis) {
  const auto range = [](Val rows, bool gives_steps) {
    Shape shape = rows->shape;
    shape.at(shape.size() - 1) = 2;
    return emit(rows.graph(), op::Range{gives_steps}, {rows}, kFloat32, shape);
  };
  Val pairs;
  if (axis) {
    pairs = move_axis(range(move_axis(x, *axis, -1), true), -1, *axis);
  } else {
    // Rows first, so that each thread looks at those that it wrote.
    const Val all = x->rank() > 1 ? range(x, false) : x;
    pairs = range(reshape(all, {all->count()}), true);
  }
  const auto part = [&](int index) {
    return axis ? slice(pairs, *axis, index, 1) : reshape(slice(pairs, 0, index, 1), {});
  };
  const Val scale = part(0);
  const Val zero = part(1);
  return {quantize(x, scale, zero, kUInt8), scale, zero};
}

Val integer_matmul(Val a, Val a_zero, Val b, Val b_zero) {
  if (b->rank() == 1) return drop_axes(integer_matmul(a, a_zero, unsqueeze(b, 1), b_zero), {-1});
  if (a->rank() == 1) return drop_axes(integer_matmul(unsqueeze(a, 0), a_zero, b, b_zero), {-2});
  Graph& graph = a.graph();
  const Shape shape = product_shape(a, b);
  Shifted left = as_activations(a, a_zero);
  const Shifted right = as_weights(b, b_zero);
  Shape by_row = shape;
  by_row.back() = 1;
  if (left.zero->rank() > 0) left.zero = broadcast_to(left.zero, by_row);
  const Val sums = centred_matmul(left, right.steps);
  if (!right.zero) return sums;
  Shape one_column = b->shape;
  one_column.back() = 1;
  return reshape(sums - centred_matmul(left, ones(graph, kInt8, one_column)) * right.zero, shape);
}

Val integer_conv(Val x, Val x_zero, Val weights, Val weights_zero,
                 const std::vector<op::WindowAxis>& window, int64_t groups) {
  Graph& graph = x.graph();
  const Shape shape = convolved_shape(x, weights, window, groups);
  const Shifted left = as_activations(x, x_zero);
  const Shifted right = as_weights(weights, weights_zero);

  // Float32 holds every sum of this many products of bytes.
  constexpr int64_t kExactTaps = (1 << 24) / (255 * 255);
  if (groups % 4 == 0 && weights->dim(0) == groups && weights->dim(1) == 1 &&
      product(weights->shape, 2).facts().high <= kExactTaps) {
    const Val centred =
        cast(weights, kFloat32) - along(real_zero(x, weights_zero), 0, weights->rank());
    return centred_conv(left, reshape(centred, weights->shape), window, groups);
  }
  const Val sums = centred_conv(left, right.steps, window, groups);
  if (!right.zero) return sums;
  Shape one_each = weights->shape;
  one_each[0] = groups;
  const Dim pixels = product(shape, 2);
  const Val totals = reshape(centred_conv(left, ones(graph, kInt8, one_each), window, groups),
                             {shape[0], groups, 1, pixels});
  const Val zeros = reshape(broadcast_to(reshape(right.zero, {right.zero->count()}), {shape[1]}),
                            {groups, floor_div(shape[1], groups), 1});
  return sums - reshape(totals * zeros, shape);
}

Val bfloat16_product(const Node& node, Val a, Val b) {
  const auto* conv = node.as<op::Conv>();
  const Vals operands = {conv != nullptr ? a : in_words(a, -1),
                         in_words(b, conv != nullptr ? 1 : -2)};
  return Product{node.op, operands, kFloat32, node.outputs[0]->shape}.emit();
}

Val block_matmul(Val a, Val codes, Val scales, Val zeros, op::Blocks blocks) {
  if (a->rank() == 1) {
    return drop_axes(block_matmul(unsqueeze(a, 0), codes, scales, zeros, blocks), {0});
  }
  blocks.has_zeros = static_cast<bool>(zeros);
  Shape shape = a->shape;
  shape.back() = codes->dim(1);
  const Val rows = crop_or_pad(cast(a, kFloat32), -1, 0, scales->dim(0) * blocks.size);
  scales = cast(scales, kFloat32);
  return cast(Product{op::MatMul{.blocks = blocks},
                      {rows, codes, scales, zeros ? zeros : scales},
                      kFloat32,
                      shape}
                  .emit(),
              a->type);
}

}  // namespace corten::graph
