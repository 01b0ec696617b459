// Finds the integer arithmetic in graphs that quantize and dequantize around float operators.
#include <cmath>
#include "compiler/passes.h"
#include "compiler/pattern.h"
#include "compiler/place.h"
#include "graph/narrow.h"

namespace corten::compiler {
namespace {

using graph::Quantized;

// A node's input, scale and zero, if it does `op` alone.
std::optional<Quantized> parts_of(const Value* value, MapOp op) {
  const auto* map = value->producer != nullptr ? value->producer->as<op::Map>() : nullptr;
  if (map == nullptr || map->code.size() != 1 || map->code[0].op != op) return std::nullopt;
  const std::vector<Value*> args = operands_of(*value->producer);
  const Quantized parts = op == MapOp::kQuantize ? Quantized{args[0], args[1], args[2]}
                                                 : Quantized{args[2], args[0], args[1]};
  return parts.steps->shape == value->shape ? std::optional(parts) : std::nullopt;
}

bool has_one_scale(const Quantized& x) {
  return std::isnormal(scalar_of(x.scale).value_or(0)) && scalar_of(x.scale) > 0 &&
         scalar_of(x.zero).has_value();
}

// Whether the scale and the zero are constants that vary along `axis` at most.
bool is_scaled_along(const Quantized& x, int axis) {
  const int from_end = axis - x.steps->rank();
  return std::ranges::all_of(std::array{x.scale, x.zero}, [&](Val part) {
    return part->data && (part->count() == 1 ||
                          (part->rank() >= -from_end && part->dim(from_end) == part->count()));
  });
}

// Moves and picks the bytes, and dequantizes what results.
Val move_bytes(const Node& node) {
  const auto* pool = node.as<op::Pool>();
  const bool is_max_pool = pool != nullptr && pool->op == PoolOp::kMax;
  const bool is_view = node.is_view() && node.as<op::Reinterpret>() == nullptr;
  const auto* blend = node.as<op::Blend>();
  const bool picks = blend != nullptr && node.inputs[1]->dim(1) == 1;
  if (!is_view && !is_max_pool && !picks && node.as<op::Gather>() == nullptr) return {};
  std::optional<Quantized> x = parts_of(node.inputs[0], MapOp::kDequantize);
  if (!x || (is_max_pool && !graph::can_pool_bytes(x->steps))) return {};

  const auto* turn = node.as<op::Transpose>();
  if (!has_one_scale(*x) && (turn == nullptr || !x->scale->data || !x->zero->data)) return {};
  for (Val* part : {&x->scale, &x->zero}) {
    Shape shape = (*part)->shape;
    shape.insert(shape.begin(), x->steps->rank() - shape.size(), 1);
    if ((*part)->count() == 1) {
      *part = reshape(*part, {});
    } else if (std::ranges::count(shape, (*part)->count()) == 1) {
      *part = along(
          *part, inverse(turn->order)[std::ranges::find(shape, (*part)->count()) - shape.begin()],
          x->steps->rank());
    } else {
      return {};
    }
  }
  Vals inputs(node.inputs.begin(), node.inputs.end());
  inputs[0] = x->steps;
  const Val moved =
      picks ? graph::blend(x->steps, inputs[1], inputs[2], blend->axis)
            : emit(x->steps.graph(), node.op, inputs, x->steps->type, node.outputs[0]->shape);
  return dequantize(moved, x->scale, x->zero);
}

// Of `x`, by the scale and zero of `like`.
Val quantized_like(Val x, const Quantized& like) {
  const std::optional<Quantized> before = parts_of(x.get(), MapOp::kDequantize);
  if (before && before->steps->type == DType::kUInt8 && has_one_scale(*before) &&
      scalar_of(before->scale) == scalar_of(like.scale) &&
      scalar_of(before->zero) == scalar_of(like.zero)) {
    return before->steps;
  }
  return quantize(x, like.scale, like.zero, DType::kUInt8);
}

// Drops a round trip, and joins bytes instead of floats.
Val quantize_early(const Node& node) {
  const std::optional<Quantized> x = parts_of(node.outputs[0], MapOp::kQuantize);
  if (!x || !has_one_scale(*x)) return {};
  if (const Node* join = sole_producer<op::Concat>(x->steps.get(), node)) {
    Vals parts;
    for (Value* part : join->inputs) parts.push_back(quantized_like(part, *x));
    return concat(parts, join->as<op::Concat>()->axis);
  }
  return parts_of(x->steps.get(), MapOp::kDequantize) ? quantized_like(x->steps, *x) : Val();
}

// Float rows against int8 weights, which are one block per column.
Val multiply_bytes(Val a, const Quantized& b) {
  const Dim depth = b.steps->dim(0);
  if (b.steps->rank() != 2 || depth.constant() == 0 || depth.constant() % 4 != 0) return {};
  const bool is_signed = b.steps->type == DType::kInt8;
  const auto per_column = [&](Val x) {
    return broadcast_to(reshape(x, {1, x->count()}), {1, b.steps->dim(1)});
  };
  return block_matmul(a, is_signed ? recenter(b.steps) : b.steps, per_column(b.scale),
                      cast(per_column(b.zero + (is_signed ? 128 : 0)), DType::kUInt8),
                      {8, depth.constant()});
}

Val multiply_integers(const Node& node) {
  const auto* conv = node.as<op::Conv>();
  if (conv == nullptr && node.as<op::MatMul>() == nullptr) return {};
  const std::optional<Quantized> a = parts_of(node.inputs[0], MapOp::kDequantize);
  const std::optional<Quantized> b = parts_of(node.inputs[1], MapOp::kDequantize);
  if (!b || !is_weight(b->steps.get()) ||
      !is_scaled_along(*b, conv != nullptr ? 0 : b->steps->rank() - 1)) {
    return {};
  }
  // Past this depth an int32 sum could wrap, where the float one does not.
  constexpr int64_t kDeepest = INT32_MAX / (255 * 255);
  const Dim depth = conv != nullptr ? product(b->steps->shape, 1) : b->steps->dim(-2);
  if (!a || !has_one_scale(*a) || depth.constant() > kDeepest) {
    return conv == nullptr ? multiply_bytes(node.inputs[0], *b) : Val();
  }

  const Val zero = reshape(a->zero, {});
  const Val b_zero = reshape(b->zero, {b->zero->count()});
  const Val sums = conv != nullptr
                       ? integer_conv(a->steps, zero, b->steps, b_zero, conv->window, conv->groups)
                       : integer_matmul(a->steps, zero, b->steps, b_zero);
  return cast(sums, DType::kFloat32) *
         along(reshape(a->scale, {}) * b->scale, conv != nullptr ? 1 : -1, sums->rank());
}

}  // namespace

void find_integer_arithmetic(Graph& graph) {
  rewrite(graph, [](const Node& node) {
    for (const auto rule : {move_bytes, quantize_early, multiply_integers}) {
      if (const Val found = rule(node)) return found;
    }
    return Val();
  });
}

}  // namespace corten::compiler
