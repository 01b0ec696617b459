#include <numeric>

#include "graph/builder.h"
#include "graph/contents.h"

namespace corten::graph {

Val reshape(Val x, Shape shape) {
  if (shape == x->shape) return x;
  Graph& graph = x.graph();
  for (const Dim size : shape) {
    require(graph, less_equal(0, size), "cannot reshape ", x->shape, " to ", shape);
  }
  require(graph, equal(product(shape), x->count()), "cannot reshape ", x->shape, " to ", shape);
  if (x->data && constants_of(shape)) return constant(graph, x->type, std::move(shape), *x->data);
  if (const Val known = view_contents(x, shape, 0, dense_strides(shape))) return known;
  if (x->producer != nullptr && x->producer->as<op::Reshape>() != nullptr) {
    x = x->producer->inputs[0];
  }
  return shape == x->shape ? x : emit(graph, op::Reshape{}, {x}, x->type, std::move(shape));
}

Val transpose(Val x, const std::vector<int64_t>& order) {
  std::vector<int> axes(order.size());
  std::ranges::transform(order, axes.begin(),
                         [&](int64_t axis) { return resolve_axis(axis, x->rank()); });
  std::vector<int> identity(x->rank());
  std::ranges::iota(identity, 0);
  if (!std::ranges::is_permutation(axes, identity)) {
    fail(ErrorKind::kShape, "[", join(order), "] is not an order of the axes of ", x->shape);
  }
  if (axes == identity) return x;
  const Shape strides = dense_strides(x->shape);
  Shape shape;
  Shape moved;
  for (const int axis : axes) {
    shape.push_back(x->shape[axis]);
    moved.push_back(strides[axis]);
  }
  if (const Val known = view_contents(x, shape, 0, moved)) return known;
  return emit(x.graph(), op::Transpose{std::move(axes)}, {x}, x->type, std::move(shape));
}

Val move_axis(Val x, int from, int to) {
  std::vector<int64_t> order(x->rank());
  std::ranges::iota(order, 0);
  from = resolve_axis(from, x->rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + resolve_axis(to, x->rank()), from);
  return transpose(x, order);
}

Val broadcast_to(Val x, const Shape& shape) {
  if (shape == x->shape) return x;
  Graph& graph = x.graph();
  const int lead = static_cast<int>(shape.size()) - x->rank();
  Dim fits = lead >= 0 ? 1 : 0;
  for (int axis = 0; lead >= 0 && axis < std::ssize(shape); ++axis) {
    fits = both(fits, less_equal(0, shape[axis]));
    const Dim size = axis < lead ? 1 : x->shape[axis - lead];
    if (!is_broadcast_into(size, shape[axis])) {
      fits = both(fits, either(equal(size, 1), equal(size, shape[axis])));
    }
  }
  require(graph, fits, "cannot broadcast the shape ", x->shape, " to ", shape);
  const Shape strides = broadcast_strides(x->shape, dense_strides(x->shape), shape);
  if (const Val known = view_contents(x, shape, 0, strides)) return known;
  return emit(graph, op::Broadcast{}, {x}, x->type, shape);
}

Val unsqueeze(Val x, int axis) {
  Shape shape = x->shape;
  shape.insert(shape.begin() + resolve_axis(axis, x->rank() + 1), 1);
  return reshape(x, std::move(shape));
}

Val slice(Val x, int axis, Dim start, Dim count, Dim step) {
  axis = resolve_axis(axis, x->rank());
  if (count.facts().high <= 1) step = 1;  // an unused step may be too large to multiply
  if (start == 0 && step == 1 && count == x->shape[axis]) return x;
  Shape shape = x->shape;
  shape[axis] = count;
  Shape strides = dense_strides(x->shape);
  const Dim offset = start * strides[axis];
  strides[axis] = strides[axis] * step;
  if (const Val known = view_contents(x, shape, offset, strides)) return known;
  op::Slice window{Shape(x->rank(), 0), Shape(x->rank(), 1)};
  window.starts[axis] = start;
  window.steps[axis] = step;
  return emit(x.graph(), std::move(window), {x}, x->type, std::move(shape));
}

Val reverse(Val x, int axis) {
  const Dim size = x->shape[resolve_axis(axis, x->rank())];
  return slice(x, axis, size - 1, size, -1);
}

Val crop_or_pad(Val x, int axis, Dim start, Dim count) {
  axis = resolve_axis(axis, x->rank());
  require(x.graph(), less_equal(0, min(start, count)), "cannot take ", count,
          " elements from position ", start);
  Shape after(x->rank(), 0);
  after[axis] = max(start + count - x->shape[axis], 0);
  return slice(pad(x, Shape(x->rank(), 0), after, like(x, 0)), axis, start, count);
}

Val along(Val x, int axis, int rank) {
  Shape shape(rank, 1);
  shape[resolve_axis(axis, rank)] = x->count();
  return reshape(x, std::move(shape));
}

Vals split(Val x, int axis, const Shape& sizes) {
  const Dim total = x->shape[resolve_axis(axis, x->rank())];
  Dim fits = 1;
  Dim sum = 0;
  for (const Dim size : sizes) {
    fits = both(fits, less_equal(0, size));
    sum = sum + size;
  }
  require(x.graph(), both(fits, equal(sum, total)), "cannot split an axis of size ", total,
          " into ", sizes);
  Vals parts;
  Dim start = 0;
  for (const Dim size : sizes) {
    parts.push_back(slice(x, axis, std::exchange(start, start + size), size));
  }
  return parts;
}

Val concat(const Vals& parts, int axis) {
  const Val first = parts[0];
  axis = resolve_axis(axis, first->rank());
  Shape shape = first->shape;
  shape[axis] = 0;
  for (const Val part : parts) {
    if (part->type != first->type) {
      fail(ErrorKind::kInvalidArgument, "cannot join ", first->type, " and ", part->type);
    }
    Dim fits = part->rank() == first->rank() ? 1 : 0;
    for (int other = 0; other < first->rank() && fits != 0; ++other) {
      if (other != axis) fits = both(fits, equal(part->shape[other], shape[other]));
    }
    require(first.graph(), fits, "cannot join ", first->shape, " and ", part->shape, " along axis ",
            Dim(axis));
    shape[axis] = shape[axis] + part->shape[axis];
  }
  if (parts.size() == 1) return first;
  if (const Val known = concat_contents(parts, axis, shape)) return known;
  return emit(first.graph(), op::Concat{axis}, parts, first->type, std::move(shape));
}

Val pad(Val x, const Shape& before, const Shape& after, Val value) {
  Shape shape = x->shape;
  for (int axis = 0; axis < x->rank(); ++axis) {
    shape[axis] = before[axis] + shape[axis] + after[axis];
  }
  if (shape == x->shape) return x;
  return emit(x.graph(), op::Pad{before}, {x, reshape(cast(value, x->type), {})}, x->type,
              std::move(shape));
}

}  // namespace corten::graph
