// Formulas that operators of several families use.
#pragma once

#include "graph/builder.h"
#include "onnx/lowering.h"

namespace corten::onnx {

inline graph::Val apply(MapOp op, graph::Val x) { return graph::map(op, {x}); }

// A size as a float.
inline graph::Val real(graph::Graph& graph, graph::Dim size, DType type = DType::kFloat64) {
  return cast(literal(graph, size), type);
}

// The weight of a sample at this distance: a triangle, or with `a` the cubic of Keys.
graph::Val weight_at(graph::Val distance, std::optional<double> a);

// The rest of ONNX Runtime's Attention, once the queries, keys and values are made. The last three
// may be null.
graph::Vals attend_to_projection(Call& call, graph::Val projected, graph::Val mask, graph::Val past,
                                 graph::Val bias);

// An activation that another operator names in an attribute. It takes the parameters that it has
// from the front of the lists, and uses its defaults once they run out.
std::function<graph::Val(graph::Val)> named_activation(std::string_view name,
                                                       std::span<const float>& alphas,
                                                       std::span<const float>& betas);

}  // namespace corten::onnx
