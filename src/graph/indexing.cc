// Operations that follow or find indices.
#include "graph/builder.h"
#include "graph/contents.h"

namespace corten::graph {
namespace {

Val as_indices(Val indices) {
  if (is_float(indices->type) || indices->type == DType::kBool) {
    fail(ErrorKind::kInvalidArgument, "indices must be integers, not ", indices->type);
  }
  return cast(indices, DType::kInt64);
}

// The shape of what index tuples pick from the axes of `x` from `axis` on.
Shape picked_shape(Val x, Val indices, int axis) {
  const Dim tuple = indices->rank() > 0 ? indices->dim(-1) : 0;
  if (!tuple.is_constant() || tuple.constant() < 1 || tuple.constant() > x->rank() - axis) {
    fail(ErrorKind::kShape, "indices of shape ", indices->shape, " do not suit a tensor of shape ",
         x->shape);
  }
  Shape shape(x->shape.begin(), x->shape.begin() + axis);
  shape.insert(shape.end(), indices->shape.begin(), indices->shape.end() - 1);
  shape.insert(shape.end(), x->shape.begin() + axis + tuple.constant(), x->shape.end());
  return shape;
}

// Indices that are spread over the whole of the last axes of `x` pick slices instead of elements.
// Returns them without those axes.
Val without_repeats(Val x, Val indices, int axis) {
  if (indices->rank() != x->rank()) {
    fail(ErrorKind::kShape, "indices of shape ", indices->shape, " do not suit a tensor of shape ",
         x->shape);
  }
  const Value* source = indices.get();
  while (source->producer != nullptr && source->producer->as<op::Broadcast>() != nullptr) {
    source = source->producer->inputs[0];
  }
  const auto repeats_along = [&](int from_end) {
    return (source->rank() < -from_end || source->dim(from_end) == 1) &&
           indices->dim(from_end) == x->dim(from_end) && x->dim(from_end) != 0;
  };
  Val once = indices;
  for (int last = -1; once->rank() > axis + 1 && repeats_along(last); --last) {
    once = drop_axes(slice(once, -1, 0, 1), {once->rank() - 1});
  }
  return once;
}

}  // namespace

Val coordinates(Graph& graph, const Shape& shape, int axis) {
  return broadcast_to(along(iota(graph, shape[axis]), axis, static_cast<int>(shape.size())), shape);
}

Val element_tuples(Val indices, int axis) {
  Vals tuple;
  for (int other = 0; other < indices->rank(); ++other) {
    tuple.push_back(unsqueeze(
        other == axis ? as_indices(indices) : coordinates(indices.graph(), indices->shape, other),
        -1));
  }
  return concat(tuple, -1);
}

Val gather(Val x, Val indices, int axis) {
  axis = resolve_axis(axis, x->rank());
  indices = as_indices(indices);
  Shape shape = x->shape;
  shape.insert(shape.erase(shape.begin() + axis), indices->shape.begin(), indices->shape.end());
  if (const Val known = gather_contents(x, indices, shape)) return known;
  if (indices->contents && indices->count() == 1) {
    const Dim index = indices->contents->front();
    const Dim size = x->shape[axis];
    require(x.graph(), both(less_equal(-size, index), less(index, size)), "the index ", index,
            " is out of range for an axis of size ", size);
    return reshape(slice(x, axis, index + less(index, 0) * size, 1), std::move(shape));
  }
  return reshape(gather_tuples(x, reshape(indices, {indices->count(), 1}), axis), std::move(shape));
}

Val blend(Val x, Val indices, Val weights, int axis) {
  if (x->type != DType::kFloat32 && indices->dim(1) == 1) {
    return gather(x, drop_axes(indices, {1}), axis);
  }
  // The kernel sums in float32, so a longer filter is left to a reduction, which loses less.
  constexpr int64_t kMostTaps = 4;
  if (x->type != DType::kFloat32 || indices->dim(1).facts().high > kMostTaps) {
    Shape shape(x->rank() + 1, 1);
    std::ranges::copy(weights->shape, shape.begin() + axis);
    const Val terms = gather(x, indices, axis) * reshape(weights, shape);
    return drop_axes(reduce(ReduceOp::kSum, terms, {axis + 1}), {axis + 1});
  }
  Shape shape = x->shape;
  shape[axis] = indices->dim(0);
  return emit(x.graph(), op::Blend{axis}, {x, indices, weights}, x->type, std::move(shape));
}

Val gather_tuples(Val x, Val indices, int axis) {
  return emit(x.graph(), op::Gather{axis}, {x, as_indices(indices)}, x->type,
              picked_shape(x, indices, axis));
}

Val take_along(Val x, Val indices, int axis) {
  axis = resolve_axis(axis, x->rank());
  indices = without_repeats(x, indices, axis);
  Shape whole = indices->shape;
  whole[axis] = x->shape[axis];
  if (whole == x->shape) {
    return emit(x.graph(), op::Gather{axis, true}, {x, unsqueeze(as_indices(indices), -1)}, x->type,
                indices->shape);
  }
  return gather_tuples(x, element_tuples(indices, axis), 0);
}

Val scatter(Val x, Val indices, Val updates, std::optional<MapOp> combine) {
  if (updates->type != x->type) {
    fail(ErrorKind::kInvalidArgument, "cannot write ", updates->type, " into ", x->type);
  }
  const DType type = !combine                  ? x->type
                     : x->type == DType::kBool ? DType::kInt32
                                               : computed_type(x->type);
  const Vals inputs = {cast(x, type), as_indices(indices),
                       broadcast_to(cast(updates, type), picked_shape(x, indices, 0))};
  require(x.graph(), either(less(0, x->count()), equal(inputs[2]->count(), 0)),
          "cannot write into the empty shape ", x->shape);
  return cast(emit(x.graph(), op::Scatter{combine}, inputs, type, x->shape), x->type);
}

Val put_along(Val x, Val indices, Val updates, int axis, std::optional<MapOp> combine) {
  axis = resolve_axis(axis, x->rank());
  return scatter(x, element_tuples(without_repeats(x, indices, axis), axis), updates, combine);
}

Val nonzero(Val x) {
  const Val mask = cast(x, DType::kBool);
  const Val total = reduce(ReduceOp::kSum, reshape(cast(mask, DType::kInt64), {x->count()}), {0});
  const Dim count = read_dim(total, 0, x->count().facts().high);
  return emit(x.graph(), op::NonZero{}, {mask}, DType::kInt64, {x->rank(), count});
}

Val top_k(Val x, int axis, Dim count, bool largest) {
  const Val rows = move_axis(
      cast(x, x->type == DType::kBool ? DType::kInt32 : computed_type(x->type)), axis, -1);
  require(x.graph(), both(less_equal(0, count), less_equal(count, rows->dim(-1))), "cannot take ",
          count, " elements from an axis of size ", rows->dim(-1));
  Shape shape = rows->shape;
  shape.back() = clamp(count, 0, shape.back());
  return move_axis(emit(x.graph(), op::TopK{largest}, {rows}, DType::kInt64, std::move(shape)), -1,
                   axis);
}

Val suppress(Val boxes, Val scores, Val limits, Dim count) {
  Graph& graph = boxes.graph();
  Dim fits = boxes->rank() == 3 && scores->rank() == 3 ? 1 : 0;
  if (fits == 1) {
    fits = both(equal(boxes->dim(2), 4),
                both(equal(boxes->dim(0), scores->dim(0)), equal(boxes->dim(1), scores->dim(2))));
  }
  require(graph, fits, "boxes of shape ", boxes->shape, " do not suit scores of shape ",
          scores->shape);
  const Vals inputs = {cast(boxes, DType::kFloat32), cast(scores, DType::kFloat32),
                       reshape(cast(limits, DType::kFloat32), {2})};
  return emit(graph, op::Suppress{}, inputs, DType::kInt64,
              {scores->dim(0), scores->dim(1), clamp(count, 0, scores->dim(2))});
}

}  // namespace corten::graph
