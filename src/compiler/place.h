// Where a value's elements lie. Views only change a Place, so their consumers take strides
// instead of copies.
#pragma once

#include "compiler/rewrite.h"

namespace corten::compiler {

// Axes from the outermost in memory to the innermost.
using Order = std::vector<int>;

Order logical_order(int rank);

// Images, spatial axes, channels.
Order channels_last(int rank);

Order inverse(const Order& order);

// The offset and strides count elements.
struct Place {
  int buffer = 0;
  DType type = DType::kFloat32;
  Dim offset;
  Shape dims;
  Shape strides;

  bool operator==(const Place&) const = default;

  int rank() const { return static_cast<int>(dims.size()); }
  Dim bytes() const { return graph::product(dims) * size_of(type); }
  bool is_dense() const;
  bool has_dense_rows() const { return dims.empty() || dims.back() == 1 || strides.back() == 1; }

  // Whether all of it is known at compile time.
  bool is_fixed() const {
    return offset.is_constant() && constants_of(dims) && constants_of(strides);
  }

  // Its order at typical sizes. Axes that say nothing, being broadcast or of size 1, keep their
  // turn.
  Order order() const;

  Place permuted(const Order& order) const;
  Place broadcast_to(const Shape& shape) const;
  Place sliced(int axis, Dim start, Dim count, Dim step = 1) const;

  // Nothing if strides cannot be proved to express it.
  std::optional<Place> reshaped(const Shape& shape) const;
};

// A dense tensor of this shape at the start of the same buffer.
Place dense_in(const Place& buffer, const Shape& shape);

// Replaces an axis by two, the inner one of size `inner`.
Place split_axis(Place place, int axis, Dim outer, Dim inner);
Place move_axis(const Place& place, int from, int to);

}  // namespace corten::compiler
