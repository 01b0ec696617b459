#include "graph/product.h"

namespace corten::graph {

std::optional<Product> Product::of(const Node* node) {
  if (node == nullptr || (node->as<op::MatMul>() == nullptr && node->as<op::Conv>() == nullptr) ||
      size_of(node->inputs[0]->type) == 8) {
    return std::nullopt;
  }
  const auto* matmul = node->as<op::MatMul>();
  auto next = node->inputs.begin() + (matmul != nullptr && matmul->blocks ? 4 : 2);
  Product product{
      node->op, {node->inputs.begin(), next}, node->outputs[0]->type, node->outputs[0]->shape};
  for (int slot = 0; slot < kSlotCount; ++slot) {
    if ((product.epilogue().slots >> slot & 1) != 0) product.slots[slot] = *next++;
  }
  product.map_inputs.assign(next, node->inputs.end());
  return product;
}

op::Epilogue& Product::epilogue() {
  auto* conv = std::get_if<op::Conv>(&op);
  return conv != nullptr ? conv->epilogue : std::get<op::MatMul>(op).epilogue;
}

int Product::column_axis() const {
  return std::holds_alternative<op::Conv>(op) ? 1 : static_cast<int>(shape.size()) - 1;
}

Val Product::emit() {
  Vals inputs = operands;
  epilogue().slots = 0;
  for (int slot = 0; slot < kSlotCount; ++slot) {
    if (!slots[slot]) continue;
    epilogue().slots |= 1 << slot;
    inputs.push_back(slots[slot]);
  }
  inputs.insert(inputs.end(), map_inputs.begin(), map_inputs.end());
  return graph::emit(inputs[0].graph(), op, inputs, type, shape);
}

}  // namespace corten::graph
