// Pooling, and its reverses.
#include "onnx/window.h"

namespace corten::onnx {
namespace {

using graph::product;

std::vector<WindowAxis> pool_window(Call& call) {
  return sliding_window(call, call.integers("kernel_shape").value_or(Ints()));
}

Val pooled(Call& call, PoolOp op, Val x) {
  return pool(op, x, pool_window(call), call.flag("ceil_mode") && auto_pad(call) == kStated);
}

// An index counts through the whole input. Of equal elements, the first in the window wins.
Val indices_of_largest(Call& call, Val largest) {
  graph::Graph& graph = call.graph();
  const Val x = call[0];
  const Val positions = window_positions(x, pool_window(call), largest->shape);
  const Val values = patches(x, positions, 0);
  const Val best = reshape(largest, {x->dim(0), x->dim(1), 1, positions->dim(1)});
  const Val wins = (equal(values, best) | logical_not(equal(values, values))) & (0 <= positions);
  Val index =
      take_along(broadcast_to(positions, values->shape), reduce(ReduceOp::kArgMax, wins, {2}), 2);
  const Dim pixels = product(x->shape, 2);
  if (call.flag("storage_order")) {  // the first spatial axis counts fastest
    Ints backwards = axis_range(0, x->rank() - 2);
    std::ranges::reverse(backwards);
    const Val numbers = reshape(iota(graph, pixels), {x->shape.rbegin(), x->shape.rend() - 2});
    index = gather(reshape(transpose(numbers, backwards), {pixels}), index, 0);
  }
  const Val planes = reshape(iota(graph, x->dim(0) * x->dim(1)), {x->dim(0), x->dim(1), 1, 1});
  return reshape(planes * literal(graph, pixels) + index, largest->shape);
}

Vals max_pool(Call& call) {
  call.ignore("storage_order");
  const Val largest = pooled(call, PoolOp::kMax, call[0]);
  return {largest, call.output_count() > 1 ? indices_of_largest(call, largest) : Val()};
}

Vals average_pool(Call& call) {
  return {pooled(call,
                 call.flag("count_include_pad") ? PoolOp::kAverageWithPadding : PoolOp::kAverage,
                 call[0])};
}

Vals lp_pool(Call& call) {
  const Val x = cast(call[0], graph::computed_type(call[0]->type));
  const auto p = static_cast<double>(call.integer("p", 2));
  return {cast(power(pooled(call, PoolOp::kSum, power(graph::map(MapOp::kAbs, {x}), p)), 1 / p),
               call[0]->type)};
}

Vals local_response_normalization(Call& call) {
  const Val x = call[0];
  const int64_t size = call.integer("size");
  if (x->rank() < 2 || size < 1) {
    fail(ErrorKind::kShape, "a window of ", size, " channels does not suit the shape ", x->shape);
  }
  // Channels become the one spatial axis.
  const Val squares =
      transpose(reshape(x * x, {x->dim(0), x->dim(1), graph::product(x->shape, 2)}), {0, 2, 1});
  const Val means =
      pool(PoolOp::kAverageWithPadding, squares, {{size, 1, 1, (size - 1) / 2, size / 2}}, false);
  const Val base = reshape(transpose(means, {0, 2, 1}), x->shape) * call.real("alpha", 1e-4F) +
                   call.real("bias", 1);
  return {x / power(base, call.real("beta", 0.75F))};
}

Vals max_unpool(Call& call) {
  const Val x = call[0];
  const std::vector<WindowAxis> window =
      stated_window(call, call.integers("kernel_shape").value_or(Ints()));
  Shape shape = {x->dim(0), x->dim(1)};
  for (const WindowAxis& axis : window) {
    shape.push_back((x->shape[shape.size()] - 1) * axis.stride + axis.taps - axis.pad_before -
                    axis.pad_after);
  }
  // ONNX's reference then counts the indices in one shape, and ONNX Runtime in the other.
  const Shape stated = call.optional(2) ? read_dims(reshape(call[2], {x->rank()})) : shape;
  for (int axis = 0; axis < x->rank(); ++axis) {
    require(call.graph(), equal(stated[axis], shape[axis]), "the output shape ", stated,
            " is not the window's own, ", shape, "; that is not supported");
  }
  const Val zeros = broadcast_to(like(x, 0), {product(shape)});
  return {
      reshape(scatter(zeros, reshape(call[1], {x->count(), 1}), reshape(x, {x->count()})), shape)};
}

Vals columns_to_image(Call& call) {
  const Val x = call[0];
  const Shape sizes = read_dims(call[1]);
  const Shape taps = read_dims(reshape(call[2], {std::ssize(sizes)}));
  if (x->rank() != 3) fail(ErrorKind::kShape, "expected an input of 3 axes, got shape ", x->shape);
  const std::vector<WindowAxis> window = window_attributes(call, Ints(sizes.size(), 1));
  Shape blocks;
  for (const WindowAxis& axis : window) {
    const size_t at = blocks.size();
    const Dim room = sizes[at] + axis.pad_before + axis.pad_after - (taps[at] - 1) * axis.dilation;
    require(call.graph(), less(0, min(min(sizes[at], taps[at]), room)), "blocks of ", taps,
            " do not suit an image of ", sizes);
    blocks.push_back(ceil_div(room, axis.stride));
  }
  const Val positions = window_positions(call.graph(), sizes, taps, blocks, window);
  Shape shape = {x->dim(0), floor_div(x->dim(1), product(taps))};
  const Dim planes = product(shape);
  // What falls in the padding is added to a last pixel, which is dropped.
  const Val sums =
      scatter(broadcast_to(like(x, 0), {product(sizes) + 1, planes}),
              reshape(positions, {positions->count(), 1}),
              transpose(reshape(x, {planes, positions->count()}), {1, 0}), MapOp::kAdd);
  shape.insert(shape.end(), sizes.begin(), sizes.end());
  return {reshape(transpose(slice(sums, 0, 0, product(sizes)), {1, 0}), shape)};
}

}  // namespace

std::vector<Operator> pooling_operators() {
  return {
      {"AveragePool", average_pool}, {"Col2Im", columns_to_image},
      {"LpPool", lp_pool},           {"LRN", local_response_normalization},
      {"MaxPool", max_pool},         {"MaxUnpool", max_unpool},
  };
}

}  // namespace corten::onnx
