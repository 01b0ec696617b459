// A MatMul or Conv node taken apart, so that it can be built or extended.
#pragma once

#include "graph/builder.h"

namespace corten::graph {

struct Product {
  // Nothing for any other node, or for one on 64-bit types, which has no epilogue.
  static std::optional<Product> of(const Node* node);

  op::Epilogue& epilogue();
  int column_axis() const;
  bool has_integer_sums() const { return operands[0]->type == DType::kUInt8; }
  Val emit();

  Primitive op;
  Vals operands;  // its own
  DType type;
  Shape shape;
  std::array<Val, kSlotCount> slots{};
  Vals map_inputs{};  // after the product itself
};

}  // namespace corten::graph
