// Evaluates operations on small integer tensors symbolically, so that the chains of Shape, Gather
// and Concat that exporters write leave nothing to run.
#pragma once

#include "graph/builder.h"

namespace corten::graph {

bool can_have_contents(DType type, const Shape& shape);

// Each returns null if the result's contents cannot be known.

// The elements of `x` that a view of this shape, offset and strides sees.
Val view_contents(Val x, const Shape& shape, Dim offset, const Shape& strides);
Val map_contents(MapOp op, const Vals& args, DType type, const Shape& shape);
Val concat_contents(const Vals& parts, int axis, const Shape& shape);
Val gather_contents(Val x, Val indices, const Shape& shape);
Val reduce_contents(ReduceOp op, Val x, const Shape& shape);

// The strides with which a tensor of shape `from` and these strides is seen in the shape `to`.
Shape broadcast_strides(const Shape& from, const Shape& strides, const Shape& to);

// One element of a list that is joined from parts, of which only some may have contents.
std::optional<Dim> known_element(Val x, int64_t index);

}  // namespace corten::graph
