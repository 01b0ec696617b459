// Turns a product round where that spares transposing a computed matrix.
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

}  // namespace

void turn_vector_products(Graph& graph) { rewrite(graph, turn); }

}  // namespace corten::compiler
