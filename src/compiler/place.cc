#include "compiler/place.h"

#include <numeric>

#include "graph/contents.h"

namespace corten::compiler {
namespace {

// Axes that can be walked as one.
struct Run {
  Dim size;
  Dim stride;
};

// Innermost first.
std::vector<Run> runs_of(const Place& place) {
  std::vector<Run> runs;
  // As dense_strides writes it: a large product is equal only to one of the same order.
  Dim next_stride;
  for (int axis = place.rank() - 1; axis >= 0; --axis) {
    if (place.dims[axis] == 1) continue;
    if (!runs.empty() && place.strides[axis] == next_stride) {
      runs.back().size = runs.back().size * place.dims[axis];
    } else {
      runs.push_back({place.dims[axis], place.strides[axis]});
    }
    next_stride = place.strides[axis] * place.dims[axis];
  }
  if (runs.empty() || product(place.dims) == 0) runs = {{product(place.dims), 1}};
  return runs;
}

}  // namespace

Order logical_order(int rank) {
  Order order(rank);
  std::ranges::iota(order, 0);
  return order;
}

Order channels_last(int rank) {
  Order order = logical_order(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Order inverse(const Order& order) {
  Order result(order.size());
  for (size_t index = 0; index < order.size(); ++index) {
    result[order[index]] = static_cast<int>(index);
  }
  return result;
}

bool Place::is_dense() const {
  const std::vector<Run> runs = runs_of(*this);
  return runs.size() == 1 && runs[0].stride == 1;
}

Order Place::order() const {
  const auto reach = [&](int axis) {
    return std::abs(static_cast<double>(strides[axis].facts().sample));
  };
  Order telling;
  for (int axis = 0; axis < rank(); ++axis) {
    if (dims[axis] != 1 && reach(axis) != 0) telling.push_back(axis);
  }
  Order sorted = telling;
  std::ranges::stable_sort(sorted, std::greater(), reach);
  Order result = logical_order(rank());
  for (size_t index = 0; index < telling.size(); ++index) result[telling[index]] = sorted[index];
  return result;
}

Place Place::permuted(const Order& order) const {
  Place result = *this;
  for (size_t axis = 0; axis < order.size(); ++axis) {
    result.dims[axis] = dims[order[axis]];
    result.strides[axis] = strides[order[axis]];
  }
  return result;
}

Place Place::broadcast_to(const Shape& shape) const {
  return {buffer, type, offset, shape, graph::broadcast_strides(dims, strides, shape)};
}

Place Place::sliced(int axis, Dim start, Dim count, Dim step) const {
  Place result = *this;
  result.offset = offset + start * strides[axis];
  result.dims[axis] = count;
  result.strides[axis] = strides[axis] * step;
  return result;
}

std::optional<Place> Place::reshaped(const Shape& shape) const {
  if (shape == dims) return *this;
  const std::vector<Run> runs = runs_of(*this);
  Place result{buffer, type, offset, shape, Shape(shape.size())};
  size_t run = 0;
  Dim covered = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    result.strides[axis] = runs[run].stride * covered;
    covered = covered * shape[axis];
    // The outermost run needs no proof: the element counts are equal.
    if (run + 1 < runs.size() && covered == runs[run].size) {
      ++run;
      covered = 1;
    }
  }
  return run + 1 == runs.size() ? std::optional(result) : std::nullopt;
}

Place dense_in(const Place& buffer, const Shape& shape) {
  return {buffer.buffer, buffer.type, 0, shape, dense_strides(shape)};
}

Place split_axis(Place place, int axis, Dim outer, Dim inner) {
  place.dims[axis] = inner;
  place.dims.insert(place.dims.begin() + axis, outer);
  place.strides.insert(place.strides.begin() + axis, place.strides[axis] * inner);
  return place;
}

Place move_axis(const Place& place, int from, int to) {
  Order order = logical_order(place.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return place.permuted(order);
}

}  // namespace corten::compiler
