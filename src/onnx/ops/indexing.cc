// Operators that pick elements or add them around the edges.
#include "onnx/axes.h"
#include "onnx/lowering.h"

namespace corten::onnx {
namespace {

using graph::resolve_axis;

// The axes in the attribute or input 3; without them, the first `count`.
Axes listed_axes(Call& call, int64_t count) {
  const auto list = call.list("axes", 3);
  return list ? Axes(call.graph(), *list, call[0]->rank())
              : Axes::all(call.graph(), count, call[0]->rank());
}

Val slice_axis(Val x, int axis, Dim start, Dim end, Dim step) {
  require(x.graph(), 1 - equal(step, 0), "a step is zero");
  const Dim size = x->shape[axis];
  const Dim backwards = less(step, 0);
  const auto position = [&](Dim index) {
    index = clamp(index, -graph::kMaxAxisSize - 1, graph::kMaxAxisSize);
    return index + less(index, 0) * size;
  };
  const Dim first = min(max(position(start), 0), size - backwards);
  const Dim last = min(max(position(end), -backwards), size - backwards);
  const Dim stride = clamp(step, -graph::kMaxAxisSize, graph::kMaxAxisSize);
  const Dim count =
      max(select(backwards, ceil_div(first - last, -stride), ceil_div(last - first, stride)), 0);
  // A step that is never taken may be too large to multiply by a stride.
  return slice(x, axis, first, count,
               select(either(less(1, count), less(max(stride, -stride), INT32_MAX)), stride, 1));
}

Vals slice_op(Call& call) {
  Val x = call[0];
  const auto starts = call.list("starts", 1).value_or(Shape());
  const auto ends = call.list("ends", 2).value_or(Shape());
  const Axes axes = listed_axes(call, std::ssize(starts));
  const auto steps = call.optional(4) ? read_dims(call[4]) : Shape(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    fail(ErrorKind::kInvalidModel, "starts, ends, axes and steps differ in length");
  }
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (axes.has(axis) == 0) continue;
    x = slice_axis(x, axis, axes.entry(axis, starts, 0), axes.entry(axis, ends, INT64_MAX),
                   axes.entry(axis, steps, 1));
  }
  return {x};
}

Vals split_op(Call& call) {
  const Val x = call[0];
  const int axis = resolve_axis(call.integer("axis", 0), x->rank());
  const auto parts = static_cast<int64_t>(call.output_count());
  const Dim total = x->shape[axis];
  std::vector<Dim> sizes = call.list("split", 1).value_or(Shape());
  if (sizes.empty() && parts > 0) {
    sizes.assign(parts, ceil_div(total, parts));
    if (call.opset() >= 18) sizes.back() = total - sizes[0] * (parts - 1);
  }
  if (call.integer("num_outputs", parts) != parts || std::ssize(sizes) != parts) {
    fail(ErrorKind::kInvalidModel, "the parts asked for are not as many as the ", parts,
         " outputs");
  }
  return split(x, axis, sizes);
}

Vals gather_op(Call& call) {
  return {gather(call[0], call[1], resolve_axis(call.integer("axis", 0), call[0]->rank()))};
}

Vals gather_elements(Call& call) {
  return {take_along(call[0], call[1], resolve_axis(call.integer("axis", 0), call[0]->rank()))};
}

Vals gather_nd(Call& call) {
  const Val indices = call[1];
  const int64_t batch_axes = call.integer("batch_dims", 0);
  if (batch_axes < 0 || batch_axes >= indices->rank()) Call::refuse("batch_dims", cat(batch_axes));
  Shape one_each = indices->shape;
  one_each.back() = 1;
  Vals tuple;
  for (int axis = 0; axis < batch_axes; ++axis) {
    tuple.push_back(coordinates(call.graph(), one_each, axis));
  }
  tuple.push_back(cast(indices, DType::kInt64));
  return {gather_tuples(call[0], concat(tuple, -1), 0)};
}

// Where each element of a padded axis comes from.
Val source_positions(std::string_view mode, graph::Graph& graph, Dim size, Dim before, Dim after) {
  const auto value = [&](Dim dim) { return literal(graph, dim); };
  const Val position = iota(graph, before + size + after) - value(before);
  if (mode == "edge") return min(max(position, 0), value(size - 1));
  if (mode != "wrap" && mode != "reflect") Call::refuse("mode", mode);
  const Dim period = max(mode == "wrap" ? size : 2 * size - 2, 1);
  const Val phase = graph::map(MapOp::kRem, {position + value(before * period), value(period)});
  return mode == "wrap" ? phase : min(phase, value(period) - phase);
}

Vals pad_op(Call& call) {
  Val x = call[0];
  const std::string_view mode = call.text("mode", "constant");
  const auto amounts = call.list("pads", 1).value_or(Shape());
  const Axes axes = listed_axes(call, x->rank());
  if (amounts.size() != 2 * axes.size()) {
    fail(ErrorKind::kShape, amounts.size(), " amounts of padding were given for ", axes.size(),
         " axes");
  }
  const Val fill = call.optional(2) ? call[2] : like(x, call.real("value", 0));
  Shape before(x->rank(), 0);
  Shape after(x->rank(), 0);
  for (int axis = 0; axis < x->rank(); ++axis) {
    const Dim start = axes.entry(axis, amounts, 0);
    const Dim end = axes.entry(axis, std::span(amounts).subspan(axes.size()), 0);
    const Dim kept = x->shape[axis] + min(start, 0) + min(end, 0);  // a negative amount crops
    require(call.graph(), less_equal(0, kept), "the padding ", amounts,
            " crops more than there is of ", x->shape);
    x = slice(x, axis, -min(start, 0), kept);
    before[axis] = max(start, 0);
    after[axis] = max(end, 0);
    if (mode != "constant" && before[axis] + after[axis] != 0) {
      const Val positions = source_positions(mode, call.graph(), kept, before[axis], after[axis]);
      // Only the elements near one end are read, so the rest may lie anywhere.
      const auto border = [&](Dim first, Dim count, bool is_from_start) {
        const Dim near = min(kept, count + 1);
        const Dim from = is_from_start ? 0 : kept - near;
        return gather(slice(x, axis, from, near),
                      slice(positions, 0, first, count) - literal(call.graph(), from), axis);
      };
      x = graph::concat({border(0, before[axis], mode != "wrap"), x,
                         border(before[axis] + kept, after[axis], mode == "wrap")},
                        axis);
    }
  }
  return {mode == "constant" ? pad(x, before, after, fill) : x};
}

Vals center_crop_pad(Call& call) {
  Val x = call[0];
  const Axes axes = listed_axes(call, x->rank());
  const Shape sizes = read_dims(reshape(call[1], {static_cast<int64_t>(axes.size())}));
  for (int axis = 0; axis < x->rank(); ++axis) {
    const Dim size = axes.entry(axis, sizes, x->shape[axis]);
    const Dim surplus = x->shape[axis] - size;
    Shape before(x->rank(), 0);
    before[axis] = floor_div(max(-surplus, 0), 2);
    x = crop_or_pad(pad(x, before, Shape(x->rank(), 0), like(x, 0)), axis,
                    floor_div(max(surplus, 0), 2), size);
  }
  return {x};
}

Vals trilu(Call& call) {
  const Val x = call[0];
  if (x->rank() < 2) fail(ErrorKind::kShape, "expected a matrix, got shape ", x->shape);
  const Val diagonal =
      iota(call.graph(), x->dim(-1)) - unsqueeze(iota(call.graph(), x->dim(-2)), 1);
  const Val k = call.optional(1) ? reshape(call[1], {}) : like(diagonal, 0);
  return {select(call.flag("upper", true) ? k <= diagonal : diagonal <= k, x, like(x, 0))};
}

}  // namespace

std::vector<Operator> indexing_operators() {
  return {
      {"CenterCropPad", center_crop_pad},
      {"Gather", gather_op},
      {"GatherElements", gather_elements},
      {"GatherND", gather_nd},
      {"NonZero", [](Call& call) { return Vals{nonzero(call[0])}; }},
      {"Pad", pad_op},
      {"Slice", slice_op},
      {"Split", split_op},
      {"Trilu", trilu},
  };
}

}  // namespace corten::onnx
