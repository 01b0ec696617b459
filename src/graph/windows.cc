// Convolution and pooling. The kernels take float32; other types go through gathered patches.
#include <cmath>

#include "base/arithmetic.h"
#include "graph/builder.h"
#include "graph/narrow.h"

namespace corten::graph {
namespace {

Val pool_patches(PoolOp op, Val x, std::vector<op::WindowAxis> window, const Shape& shape) {
  if (op == PoolOp::kAverageWithPadding) {
    Shape before(2, 0);
    Shape after(2, 0);
    for (op::WindowAxis& axis : window) {
      before.push_back(std::exchange(axis.pad_before, 0));
      after.push_back(axis.pad_after);
    }
    x = pad(x, before, after, like(x, 0));
  }
  const Val positions = window_positions(x, window, shape);
  if (op == PoolOp::kMax) return reduce(ReduceOp::kMax, patches(x, positions, -HUGE_VAL), {2});
  const Val sums = reduce(ReduceOp::kSum, patches(x, positions, 0), {2});
  return op == PoolOp::kSum ? sums
                            : sums / reduce(ReduceOp::kSum, cast(0 <= positions, x->type), {0});
}

}  // namespace

Val window_positions(Graph& graph, const Shape& sizes, const Shape& taps, const Shape& outputs,
                     const std::vector<op::WindowAxis>& window) {
  const int axes = static_cast<int>(window.size());
  Val position = literal(graph, 0);
  Val is_inside = scalar(graph, DType::kBool, 1);
  for (int index = 0; index < axes; ++index) {
    const op::WindowAxis& axis = window[index];
    const Val size = literal(graph, sizes[index]);
    const Val at =
        along(iota(graph, taps[index]) * literal(graph, axis.dilation), index, 2 * axes) +
        along(iota(graph, outputs[index]) * literal(graph, axis.stride) -
                  literal(graph, axis.pad_before),
              axes + index, 2 * axes);
    is_inside = is_inside & (0 <= at) & (at < size);
    position = position * size + at;
  }
  return reshape(select(is_inside, position, like(position, -1)),
                 {product(taps), product(outputs)});
}

Val window_positions(Val x, const std::vector<op::WindowAxis>& window, const Shape& result) {
  Shape taps;
  for (const op::WindowAxis& axis : window) taps.emplace_back(axis.taps);
  return window_positions(x.graph(), {x->shape.begin() + 2, x->shape.end()}, taps,
                          {result.begin() + 2, result.end()}, window);
}

Val patches(Val x, Val positions, double padding) {
  const Val pixels = reshape(x, {x->dim(0), x->dim(1), product(x->shape, 2)});
  return gather(pad(pixels, {0, 0, 0}, {0, 0, 1}, like(x, padding)), positions, 2);
}

Val multiply_patches(Val patches, Val weights, int64_t groups) {
  const Dim depth = product(weights->shape, 1);
  return matmul(reshape(weights, {groups, floor_div(weights->dim(0), groups), depth}),
                reshape(patches, {patches->dim(0), groups, depth, patches->dim(-1)}));
}

Shape slide(Val x, Dim channels, const std::vector<op::WindowAxis>& window, bool round_up) {
  if (x->rank() < 3 || x->rank() != std::ssize(window) + 2) {
    fail(ErrorKind::kShape, "a window of ", window.size(), " axes does not suit an input of shape ",
         x->shape);
  }
  if (window.size() > 3) fail(ErrorKind::kUnsupported, "a window may have at most 3 axes");
  Shape shape = {x->dim(0), channels};
  for (const op::WindowAxis& axis : window) {
    if (std::min({axis.taps, axis.stride, axis.dilation}) < 1 ||
        std::min(axis.pad_before.facts().low, axis.pad_after.facts().low) < 0) {
      fail(ErrorKind::kInvalidModel,
           "a window's size, stride and dilation must be positive, and its padding not negative");
    }
    const Dim size = x->shape[shape.size()];
    const Dim span = Dim(axis.taps - 1) * axis.dilation + 1;
    const Dim room = size + axis.pad_before + axis.pad_after - span;
    Dim outputs = (round_up ? ceil_div(room, axis.stride) : floor_div(room, axis.stride)) + 1;
    // Rounding up does not add a window that would start in the padding after the image.
    if (round_up) {
      outputs = outputs - less_equal(size + axis.pad_before, (outputs - 1) * axis.stride);
    }
    require(x.graph(), less(0, outputs), "an input of shape ", x->shape,
            " is too small for a window that spans ", span);
    shape.push_back(outputs);
  }
  return shape;
}

Shape convolved_shape(Val x, Val weights, const std::vector<op::WindowAxis>& window,
                      int64_t groups) {
  Graph& graph = x.graph();
  Dim fits =
      groups > 0 && weights->rank() == x->rank() && x->rank() == std::ssize(window) + 2 ? 1 : 0;
  if (fits == 1) {
    fits = both(equal(x->dim(1), weights->dim(1) * groups),
                equal(floor_div(weights->dim(0), groups) * groups, weights->dim(0)));
    for (size_t axis = 0; axis < window.size(); ++axis) {
      fits = both(fits, equal(weights->shape[axis + 2], window[axis].taps));
    }
  }
  require(graph, fits, "weights of shape ", weights->shape, " in ", Dim(groups),
          " groups do not suit the window or an input of shape ", x->shape);
  return slide(x, weights->dim(0), window, false);
}

Val conv(Val x, Val weights, std::vector<op::WindowAxis> window, int64_t groups) {
  if (weights->type != x->type) {
    fail(ErrorKind::kInvalidArgument, "cannot convolve ", x->type, " with ", weights->type);
  }
  Shape shape = convolved_shape(x, weights, window, groups);
  if (computed_type(x->type) != DType::kFloat32) {
    return reshape(
        multiply_patches(patches(x, window_positions(x, window, shape), 0), weights, groups),
        shape);
  }
  const Vals inputs = {cast(x, DType::kFloat32), cast(weights, DType::kFloat32)};
  return cast(emit(x.graph(), op::Conv{std::move(window), groups}, inputs, DType::kFloat32,
                   std::move(shape)),
              x->type);
}

bool can_pool_bytes(Val x) {
  return x->type == DType::kUInt8 && x->dim(1).is_constant() && x->dim(1).constant() % 4 == 0;
}

Val pool(PoolOp op, Val x, std::vector<op::WindowAxis> window, bool round_up) {
  Shape shape = slide(x, x->rank() > 1 ? x->dim(1) : 0, window, round_up);
  if (op == PoolOp::kMax && x->type == DType::kInt8) {
    return recenter(pool(op, recenter(x), std::move(window), round_up));
  }
  // Float32 holds every value of 8 or 16 bits.
  if (size_of(x->type) >= 4 && x->type != DType::kFloat32) {
    return reshape(pool_patches(op, x, std::move(window), shape), shape);
  }
  const Val input = op == PoolOp::kMax && can_pool_bytes(x) ? x : cast(x, DType::kFloat32);
  return cast(
      emit(x.graph(), op::Pool{std::move(window), op}, {input}, input->type, std::move(shape)),
      x->type);
}

}  // namespace corten::graph
