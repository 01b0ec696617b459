// Turns a product round where that spares transposing a computed matrix or an image.
#include <cmath>

#include "compiler/passes.h"
#include "graph/product.h"
#include "kernels/gemm.h"

namespace corten::compiler {
namespace {

bool is_computed_transpose(const Value* matrix) {
  const auto* transpose =
      matrix->producer != nullptr ? matrix->producer->as<op::Transpose>() : nullptr;
  return transpose != nullptr && transpose->order.rbegin()[1] == matrix->rank() - 1 &&
         !is_weight(matrix);
}

Val turned(Val matrix) { return graph::move_axis(matrix, -1, -2); }

// Up to a panel of rows become columns, and the result is then the smaller matrix to transpose.
bool pays_to_turn(const Value* rows) {
  const int64_t count = rows->dim(-2).facts().high;
  return count == 1 || (count <= kernels::kPanelCols && 2 * count <= rows->dim(-1).facts().low);
}

// Each sum keeps its terms and their order, and so its bits.
Val turn(const Node& node) {
  if (node.as<op::MatMul>() == nullptr || node.as<op::MatMul>()->blocks ||
      node.inputs[0]->type != DType::kFloat32 || !pays_to_turn(node.inputs[0]) ||
      !is_computed_transpose(node.inputs[1])) {
    return {};
  }
  std::optional<graph::Product> product = graph::Product::of(&node);
  if (!product) return {};
  // What varies along the columns would vary along the rows, as only an addend may.
  auto& slots = product->slots;
  if (slots[kScaleSlot] || (slots[kBiasSlot] && slots[kAddendSlot])) return {};
  if (const Val added =
          slots[kBiasSlot] ? std::exchange(slots[kBiasSlot], {}) : slots[kAddendSlot]) {
    slots[kAddendSlot] = turned(broadcast_to(added, product->shape));
  }
  for (Val& input : product->map_inputs) input = turned(broadcast_to(input, product->shape));
  product->operands = {turned(product->operands[1]), turned(product->operands[0])};
  std::swap(product->shape.rbegin()[0], product->shape.rbegin()[1]);
  return turned(product->emit());
}

// For a pointwise convolution of one of the model's inputs. It keeps its bits likewise.
Val weights_times_planes(const Node& node) {
  constexpr int64_t kFewestPixels = 32;
  const auto* conv = node.as<op::Conv>();
  if (conv == nullptr || node.inputs[0]->type != DType::kFloat32 ||
      node.inputs[0]->producer != nullptr || (conv->groups > 1 && node.inputs[1]->dim(1) == 1) ||
      !std::ranges::all_of(conv->window, &op::WindowAxis::is_pointwise)) {
    return {};
  }
  graph::Product parts = *graph::Product::of(&node);
  const Dim pixels = graph::product(parts.shape, 2);
  if (pixels.facts().high < kFewestPixels) return {};
  Val x = parts.operands[0];
  for (int axis = 2; const op::WindowAxis& each : conv->window) {
    x = slice(x, axis, 0, parts.shape[axis], each.stride);
    ++axis;
  }
  Val y = graph::multiply_patches(reshape(x, {x->dim(0), x->dim(1), pixels}), parts.operands[1],
                                  conv->groups);
  // In the product's own shape, so that they join it again.
  const auto spread = [&](Val other) {
    if (other->count() == graph::product(parts.shape)) return reshape(other, y->shape);
    return reshape(broadcast_to(reshape(other, {other->count()}), {parts.shape[1]}),
                   {y->dim(1), y->dim(2), 1});
  };
  if (parts.slots[kScaleSlot]) y = y * spread(parts.slots[kScaleSlot]);
  if (parts.slots[kBiasSlot]) y = y + spread(parts.slots[kBiasSlot]);
  if (parts.slots[kAddendSlot]) y = y + spread(parts.slots[kAddendSlot]);
  const op::Epilogue& bounds = parts.epilogue();
  if (bounds.low != -INFINITY) y = graph::map(MapOp::kMax, {y, like(y, bounds.low)});
  if (bounds.high != INFINITY) y = graph::map(MapOp::kMin, {y, like(y, bounds.high)});
  return reshape(y, parts.shape);
}

}  // namespace

bool has_lone_window(const Region& main) {
  int64_t windows = 0;
  for_each_node(main, [&](const Node& node) {
    windows += node.as<op::Conv>() != nullptr || node.as<op::Pool>() != nullptr ? 1 : 0;
  });
  return windows == 1;
}

void multiply_planes(Graph& graph) {
  // A transpose, as in a ConvTranspose, most likely wants the result as pixels.
  const bool transposes = std::ranges::any_of(
      graph.main.nodes, [](const Node* node) { return node->as<op::Transpose>() != nullptr; });
  if (!transposes && has_lone_window(graph.main)) rewrite(graph, weights_times_planes);
}

void turn_vector_products(Graph& graph) { rewrite(graph, turn); }

}  // namespace corten::compiler
