// Moves the single operations after a product or a norm into its registers.
#include <cmath>
#include "compiler/passes.h"
#include "compiler/pattern.h"
#include "graph/product.h"

namespace corten::compiler {
namespace {

using graph::Product;

std::optional<Product> product_before(const Value* value, const Node& user) {
  return Product::of(absorber(value, user));
}

Val emit_in_place_of(const Value* old, Product& product) {
  old->graph->continue_from(*old->producer);
  return product.emit();
}

// Each returns whether the operation found a place.
bool add(Product& product, Val other) {
  auto& slots = product.slots;
  const bool is_by_column = varies_only_along(other, product.shape, product.column_axis());
  if (product.type == DType::kInt32) {
    return is_by_column && !std::exchange(slots[kOffsetSlot], other);
  }
  if (is_by_column && !slots[kBiasSlot]) {
    slots[kBiasSlot] = other;
  } else if (is_by_column && is_finite(other)) {
    slots[kBiasSlot] = slots[kBiasSlot] + other;
  } else if (other->shape == product.shape) {
    slots[kAddendSlot] = other;
  } else {
    return false;
  }
  return true;
}

bool multiply(Product& product, Val other) {
  auto& slots = product.slots;
  const bool is_first = !slots[kScaleSlot] && !slots[kBiasSlot];
  // Dynamic quantization multiplies the input's one scale by the weights', in a step of its own.
  const Node* scales = other->producer;
  if (is_first && product.has_integer_sums() && !slots[kRowScaleSlot] && scales != nullptr &&
      scales->as<op::Map>() != nullptr && scales->as<op::Map>()->code[0].op == MapOp::kMul &&
      scales->inputs.size() == 2 && scales->inputs[0]->count() == 1 && scales->inputs[1]->data &&
      varies_only_along(other, product.shape, product.column_axis())) {
    slots[kRowScaleSlot] = scales->inputs[0];
    slots[kScaleSlot] = scales->inputs[1];
    return true;
  }
  if (!varies_only_along(other, product.shape, product.column_axis())) {
    const bool is_by_row =
        other->rank() == std::ssize(product.shape) && other->shape[product.column_axis()] == 1;
    return is_by_row && is_first && product.has_integer_sums() &&
           !std::exchange(slots[kRowScaleSlot], other);
  }
  if (slots[kBiasSlot] ? !is_finite(other) : !is_first && !product.has_integer_sums()) return false;
  slots[kScaleSlot] = slots[kScaleSlot] ? slots[kScaleSlot] * other : other;
  if (slots[kBiasSlot]) slots[kBiasSlot] = slots[kBiasSlot] * other;
  return true;
}

bool absorb(Product& product, MapOp op, Val other, bool is_left) {
  op::Epilogue& epilogue = product.epilogue();
  const bool unbounded_above = epilogue.high == INFINITY;
  const bool unbounded = unbounded_above && epilogue.low == -INFINITY;
  if (unbounded && !product.slots[kAddendSlot] && product.type != DType::kUInt8) {
    if (op == MapOp::kAdd) return add(product, other);
    if (op == MapOp::kSub && is_left && other->data &&
        other->count().constant() <= product.shape[product.column_axis()].facts().high) {
      return add(product, graph::map(MapOp::kNeg, {other}));
    }
    if (op == MapOp::kMul && product.type == DType::kFloat32) return multiply(product, other);
  }
  const auto bound = static_cast<float>(scalar_of(other).value_or(NAN));
  if (product.type != DType::kFloat32 || (bound != 0 && !std::isnormal(bound))) return false;
  if (!(op == MapOp::kMax && unbounded) && !(op == MapOp::kMin && unbounded_above)) return false;
  (op == MapOp::kMax ? epilogue.low : epilogue.high) = bound;
  return true;
}

Val finish_norm(const Node& node, MapOp op, Val other) {
  op::Norm norm = *node.as<op::Norm>();
  const Value* output = node.outputs[0];
  const auto runs_along = [&](int axis) {
    return axis >= 0 && other->count() == output->dim(axis) &&
           varies_only_along(other, output->shape, axis);
  };
  if (!norm.has_scale) norm.is_by_row = !runs_along(output->rank() - 1);
  if (norm.has_bias || !runs_along(output->rank() - (norm.is_by_row ? 2 : 1))) return {};
  if (op != MapOp::kAdd && (op != MapOp::kMul || norm.has_scale)) return {};
  (op == MapOp::kAdd ? norm.has_bias : norm.has_scale) = true;
  Vals inputs(node.inputs.begin(), node.inputs.end());
  inputs.push_back(other);
  output->graph->continue_from(node);
  return emit(*output->graph, norm, inputs, output->type, output->shape);
}

Val absorb_operation(const Node& node) {
  const auto* map = node.as<op::Map>();
  if (map == nullptr) return {};
  const MapInstruction& instruction = map->code[0];
  if (instruction.op == MapOp::kCast && instruction.result == DType::kFloat32) {
    std::optional<Product> product = product_before(node.inputs[0], node);
    if (!product || std::exchange(product->type, DType::kFloat32) != DType::kInt32) return {};
    return emit_in_place_of(node.inputs[0], *product);
  }
  if (node.inputs.size() != 2 || traits_of(instruction.op).operands != 2) return {};
  for (const size_t side : {0, 1}) {
    const Val other = node.inputs[1 - side];
    std::optional<Product> product = product_before(node.inputs[side], node);
    if (product && absorb(*product, instruction.op, other, side == 0)) {
      return emit_in_place_of(node.inputs[side], *product);
    }
    const Node* before = absorber(node.inputs[side], node);
    if (before == nullptr || before->as<op::Norm>() == nullptr) continue;
    if (const Val fused = finish_norm(*before, instruction.op, other)) return fused;
  }
  return {};
}

// Exporters flatten the rows before a Gemm and restore them after it, which would end the fusion.
Val absorb_reshape(const Node& node) {
  const Node* before =
      node.as<op::Reshape>() != nullptr ? sole_producer<op::MatMul>(node.inputs[0], node) : nullptr;
  std::optional<Product> product = Product::of(before);
  Shape rows = node.outputs[0]->shape;
  if (!product || product->operands[1]->rank() != 2 || rows.size() < 2 ||
      rows.back() != product->shape.back()) {
    return {};
  }
  for (Val& slot : product->slots) {
    if (slot && !varies_only_along(slot, product->shape, product->column_axis())) return {};
    if (slot) slot = reshape(slot, {slot->count()});
  }
  product->shape = rows;
  rows.back() = product->operands[0]->dim(-1);
  product->operands[0] = emit(*node.outputs[0]->graph, op::Reshape{}, {product->operands[0]},
                              product->operands[0]->type, rows);
  return emit_in_place_of(node.inputs[0], *product);
}

// The quantizing of an integer product, or of its sum with another quantized tensor.
class Requantizer {
 public:
  Val operator()(const Node& node) {
    if (!match_.find(node, {quantized_}) || !(real(scale_) > 0) ||
        !std::isnormal(1 / real(scale_))) {
      return {};
    }
    const float scale = real(scale_);
    const float zero = real(zero_);
    const Value* x = match_[x_].get();
    if (std::optional<Product> product = product_before(x, node)) {
      return requantize(x, *product, scale, zero);
    }
    if (x->uses != 1 || x->producer == nullptr || x->producer->region != node.region ||
        !match_.find(*x->producer, {clipped_, rectified_, sum_})) {
      return {};
    }

    for (const int side : {0, 1}) {
      const Term& own = terms_[side];
      const Term& other = terms_[1 - side];
      std::optional<Product> product = product_before(match_[own.steps].get(), node);
      if (!product || product->type != DType::kUInt8 || product->slots[kAddendSlot] ||
          match_[other.steps]->type != DType::kUInt8 ||
          match_[other.steps]->shape != product->shape ||
          product->epilogue().requantization.zero != real(own.zero)) {
        continue;
      }
      product->slots[kAddendSlot] = match_[other.steps];
      product->epilogue().requantization = {
          zero,
          real(own.scale) / scale,
          real(other.zero),
          real(other.scale) / scale,
          bounded(match_[low_] ? real(low_) / scale : -INFINITY, zero),
          bounded(match_[high_] ? real(high_) / scale : INFINITY, zero)};
      return emit_in_place_of(match_[own.steps].get(), *product);
    }
    return {};
  }

 private:
  struct Term {
    Pattern scale = any_scalar();
    Pattern zero = any_scalar();
    Pattern steps = any();
    Pattern value = map_of(MapOp::kDequantize, {scale, zero, steps});
  };

  static float bounded(float steps, float zero) { return std::clamp(steps, -zero, 255 - zero); }
  float real(const Pattern& constant) const {
    return static_cast<float>(*scalar_of(match_[constant]));
  }

  static Val requantize(const Value* old, Product& product, float scale, float zero) {
    if (!product.has_integer_sums() || product.slots[kAddendSlot] || !product.slots[kScaleSlot]) {
      return {};
    }
    for (Val* slot : {&product.slots[kScaleSlot], &product.slots[kBiasSlot]}) {
      if (*slot) *slot = *slot / scale;
    }
    op::Epilogue& epilogue = product.epilogue();
    epilogue.low = bounded(epilogue.low / scale, zero);
    epilogue.high = bounded(epilogue.high / scale, zero);
    epilogue.requantization.zero = zero;
    product.type = DType::kUInt8;
    return emit_in_place_of(old, product);
  }

  Pattern x_ = any();
  Pattern scale_ = any_scalar();
  Pattern zero_ = any_scalar();
  Pattern quantized_ = map_of(MapOp::kQuantize, {x_, scale_, zero_});
  std::array<Term, 2> terms_;
  Pattern low_ = any_scalar();
  Pattern high_ = any_scalar();
  Pattern sum_ = terms_[0].value + terms_[1].value;
  Pattern rectified_ = map_of(MapOp::kMax, {sum_, low_});
  Pattern clipped_ = map_of(MapOp::kMin, {rectified_, high_});
  Match match_;
};

}  // namespace

const Node* absorber(const Value* value, const Node& user) {
  const Node* node = value->producer;
  return node != nullptr && !node->has_effect() && value->uses == 1 &&
                 node->region == user.region && value->shape == user.outputs[0]->shape
             ? node
             : nullptr;
}

bool is_finite(Val x) {
  for (int64_t index = 0; x->data && index < x->count().constant(); ++index) {
    if (!std::isfinite(*element_of(x, index))) return false;
  }
  return x->data.has_value();
}

bool varies_only_along(Val x, const Shape& whole, int axis) {
  const int from_end = axis - static_cast<int>(whole.size());
  return x->count() == 1 ||
         (x->rank() >= -from_end && x->dim(from_end) == whole[axis] && x->count() == whole[axis]);
}

void finish_in_registers(Graph& graph) {
  rewrite(graph, [requantize = Requantizer()](const Node& node) mutable {
    if (const Val found = absorb_operation(node)) return found;
    if (const Val found = absorb_reshape(node)) return found;
    return requantize(node);
  });
}

}  // namespace corten::compiler
