// Operators that write by index, or choose elements by their values.
#include <cmath>

#include "onnx/lowering.h"

namespace corten::onnx {
namespace {

using graph::resolve_axis;

std::optional<MapOp> combination(Call& call) {
  const std::array<std::optional<MapOp>, 5> ops = {std::nullopt, MapOp::kAdd, MapOp::kMul,
                                                   MapOp::kMax, MapOp::kMin};
  return ops[call.choice("reduction", {"none", "add", "mul", "max", "min"})];
}

Vals scatter_elements(Call& call) {
  const int axis = resolve_axis(call.integer("axis", 0), call[0]->rank());
  return {put_along(call[0], call[1], call[2], axis, combination(call))};
}

Vals tensor_scatter(Call& call) {
  const int axis = resolve_axis(call.integer("axis", -2), call[0]->rank());
  const Val cache = move_axis(call[0], axis, 1);
  const Val update = move_axis(call[1], axis, 1);
  Val positions = coordinates(call.graph(), {update->dim(0), update->dim(1)}, 1);
  if (call.optional(2)) positions = positions + unsqueeze(call[2], -1);
  if (call.choice("mode", {"linear", "circular"}) == 1) {
    positions = graph::map(MapOp::kRem, {positions, literal(call.graph(), cache->dim(1))});
  }
  return {move_axis(scatter(cache, element_tuples(positions, 1), update), 1, axis)};
}

Vals top_k_op(Call& call) {
  call.ignore("sorted");  // they always are
  const int axis = resolve_axis(call.integer("axis", -1), call[0]->rank());
  const Dim count = call.opset() < 10 ? call.integer("k") : read_dim(call[1]);
  const Val indices = top_k(call[0], axis, count, call.flag("largest", true));
  return {take_along(call[0], indices, axis), indices};
}

Val true_positions(Val flags) {
  const Val positions = nonzero(reshape(flags, {flags->count()}));
  return reshape(positions, {positions->dim(1)});
}

Vals compress(Call& call) {
  const bool has_axis = call.attribute("axis") != nullptr;
  const Val x = has_axis ? call[0] : reshape(call[0], {call[0]->count()});
  return {gather(x, true_positions(call[1]), resolve_axis(call.integer("axis", 0), x->rank()))};
}

Val ascending_order(Val keys) { return top_k(keys, 0, keys->dim(0), false); }

// result[order[i]] = values[i]
Val unpermuted(Val values, Val order) { return scatter(values, unsqueeze(order, 1), values); }

Vals unique(Call& call) {
  graph::Graph& graph = call.graph();
  const Val x = call.attribute("axis") != nullptr ? call[0] : reshape(call[0], {call[0]->count()});
  const int axis = resolve_axis(call.integer("axis", 0), x->rank());
  const Val moved = move_axis(x, axis, 0);
  const Dim count = moved->dim(0);
  const Dim width = graph::product(moved->shape, 1);
  const Val rows = reshape(moved, {count, width});
  // Stable sorts by each column, from the last to the first.
  const Val order = loop(graph, width, 1, {iota(graph, count)}, [&](Dim turn, const Vals& so_far) {
    const Val keys = gather(reshape(slice(rows, 1, width - 1 - turn, 1), {count}), so_far[0], 0);
    return graph::Turn{1, {gather(so_far[0], ascending_order(keys), 0)}, {}};
  })[0];
  const Val sorted = gather(rows, order, 0);
  const Val places = iota(graph, count);
  const Val repeats = reduce(ReduceOp::kMin, equal(sorted, gather(sorted, places - 1, 0)), {1});
  const Val is_first = equal(places, 0) | logical_not(reshape(repeats, {count}));
  const Val starts = true_positions(is_first);
  const Val ends = slice(pad(starts, {0}, {1}, literal(graph, count)), 0, 1, starts->dim(0));
  const Val groups = accumulate(ReduceOp::kSum, along(cast(is_first, DType::kInt64), 1, 3)) - 1;

  Val firsts = gather(order, starts, 0);
  Val inverse = unpermuted(reshape(groups, {count}), order);
  Val counts = ends - starts;
  if (!call.flag("sorted", true)) {
    const Val by_appearance = ascending_order(firsts);
    inverse = gather(unpermuted(iota(graph, firsts->dim(0)), by_appearance), inverse, 0);
    counts = gather(counts, by_appearance, 0);
    firsts = gather(firsts, by_appearance, 0);
  }
  return {gather(x, firsts, axis), firsts, inverse, counts};
}

Val one_hot_flags(Val indices, Dim depth, int axis) {
  return equal(indices, along(iota(indices.graph(), depth), axis, indices->rank()));
}

Vals one_hot(Call& call) {
  const Dim depth = read_dim(cast(call[1], DType::kInt64));
  require(call.graph(), less(0, depth), "the depth is ", depth);
  const int axis = resolve_axis(call.integer("axis", -1), call[0]->rank() + 1);
  const Val indices = unsqueeze(cast(call[0], DType::kInt64), axis);
  const Val values = reshape(call[2], {2});
  const Val flags = one_hot_flags(
      select(indices < 0, indices + literal(call.graph(), depth), indices), max(depth, 0), axis);
  return {select(flags, slice(values, 0, 1, 1), slice(values, 0, 0, 1))};
}

Vals hardmax(Call& call) {
  return {call.along_axis([](Val x, int axis) {
    return cast(one_hot_flags(reduce(ReduceOp::kArgMax, x, {axis}), x->shape[axis], axis), x->type);
  })};
}

Vals non_max_suppression(Call& call) {
  const Val boxes = reshape(call[0], {call[0]->rank() > 0 ? call[0]->dim(0) : 1,
                                      call[1]->rank() > 0 ? call[1]->dim(-1) : 1, 4});
  const Val first = slice(boxes, 2, 0, 2);
  const Val second = slice(boxes, 2, 2, 2);
  const Vals corners = call.flag("center_point_box") ? Vals{first - second / 2, first + second / 2}
                                                     : Vals{min(first, second), max(first, second)};
  const auto limit = [&](size_t input, double fallback) {
    return reshape(call.optional(input) ? call[input] : like(boxes, fallback), {1});
  };
  const Val chosen =
      suppress(concat(corners, 2), call[1], graph::concat({limit(3, 0), limit(4, -INFINITY)}, 0),
               call.optional(2) ? read_dim(call[2]) : 0);
  const Val places = transpose(nonzero(0 <= chosen), {1, 0});
  return {
      graph::concat({slice(places, 1, 0, 2), unsqueeze(gather_tuples(chosen, places, 0), 1)}, 1)};
}

Vals reverse_sequence(Call& call) {
  const Val x = call[0];
  const int time = resolve_axis(call.integer("time_axis", 0), x->rank());
  const Val lengths =
      along(call[1], resolve_axis(call.integer("batch_axis", 1), x->rank()), x->rank());
  const Val step = coordinates(call.graph(), x->shape, time);
  return {take_along(x, select(step < lengths, lengths - 1 - step, step), time)};
}

}  // namespace

std::vector<Operator> selection_operators() {
  return {
      {"Compress", compress},
      {"Hardmax", hardmax},
      {"NonMaxSuppression", non_max_suppression},
      {"OneHot", one_hot},
      {"ReverseSequence", reverse_sequence},
      {"Scatter", scatter_elements},
      {"ScatterElements", scatter_elements},
      {"ScatterND",
       [](Call& call) { return Vals{scatter(call[0], call[1], call[2], combination(call))}; }},
      {"TensorScatter", tensor_scatter},
      {"TopK", top_k_op},
      {"Unique", unique},
  };
}

}  // namespace corten::onnx
