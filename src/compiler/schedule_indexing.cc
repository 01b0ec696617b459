// The primitives that follow or find indices.
#include "compiler/scheduler.h"

namespace corten::compiler {
namespace {

using graph::product;

// As [outer, the `count` axes from `axis` on, inner].
Shape around(const Shape& shape, int64_t axis, int64_t count) {
  Shape grouped = {product(shape, 0, axis)};
  grouped.insert(grouped.end(), shape.begin() + axis, shape.begin() + axis + count);
  grouped.push_back(product(shape, axis + count));
  return grouped;
}

}  // namespace

Place Scheduler::place(const op::Gather& gather) {
  const Shape& all = node_->inputs[1]->shape;
  const int batch_axes = gather.is_batched ? gather.axis : 0;
  const Shape tuples = as_rows({all.begin() + batch_axes, all.end()});
  Place source = input(0);
  Order order = logical_order(static_cast<int>(output_shape().size()));
  int64_t axis = gather.axis;
  // Where one axis replaces one, the layout is kept: a channels-last image moves pixel by pixel.
  if (tuples[1] == 1 && node_->inputs[1]->rank() == 2) {
    order = source.order();
    source = source.permuted(order);
    axis = inverse(order)[axis];
  }
  source = with_dense_rows(reshaped(source, around(source.dims, axis, tuples[1].constant())));
  const Place indices = dense_as(input(1), joined({product(all, 0, batch_axes)}, tuples))
                            .broadcast_to(joined({source.dims.front()}, tuples));
  Place out = new_output(order);
  const Dim slice = gather.is_batched ? 1 : source.dims.back();
  run({KernelId::kGather,
       {reshaped(out.permuted(order), {source.dims.front(), tuples[0], slice}), source, indices}});
  return out;
}

Place Scheduler::place(const op::Blend& blend) {
  const Value* result = node_->outputs[0];
  const int rank = result->rank();
  const std::optional<Place> share = blend.axis != 1 ? share_of(result) : std::nullopt;
  const Order order = share                             ? channels_last(rank)
                      : final_results_.contains(result) ? logical_order(rank)
                                                        : input(0).order();
  const int axis = inverse(order)[blend.axis];
  const auto as_matrices = [&](const Place& place) {
    const Place laid = place.permuted(order);
    const int cols = std::max(axis + 1, rank - 1);
    return reshaped(laid, {product(laid.dims, 0, axis), laid.dims[axis],
                           product(laid.dims, axis + 1, cols), product(laid.dims, cols)});
  };
  Call call{KernelId::kBlend,
            {{}, with_dense_rows(as_matrices(input(0))), dense(input(1)), dense(input(2))}};
  Place out = share ? *share : new_output(order);
  call.operands[0] = as_matrices(out);
  run(std::move(call));
  return out;
}

Place Scheduler::place(const op::Scatter& scatter) {
  const Shape tuples = as_rows(node_->inputs[1]->shape);
  const Shape target = around(output_shape(), 0, tuples[1].constant());
  Call call{KernelId::kScatter,
            {{}, dense_as(input(1), tuples), dense_as(input(2), {tuples[0], target.back()})}};
  if (scatter.combine) {
    call.params = {static_cast<int64_t>(*scatter.combine)};
    result_.map_ops.insert(*scatter.combine);
  }
  Place out = new_output();
  copy(out, input(0));
  call.operands[0] = reshaped(out, target);
  run(std::move(call));
  return out;
}

Place Scheduler::place(const op::NonZero& /*nonzero*/) {
  const Place mask = dense(input(0));
  Place out = new_output();
  run({KernelId::kNonZero, {out, mask}});
  return out;
}

Place Scheduler::place(const op::TopK& top_k) {
  return run_on_rows({KernelId::kTopK, {}, {flag_param(top_k.largest)}});
}

Place Scheduler::place(const op::Suppress& /*suppress*/) {
  Call call{KernelId::kSuppress, {{}, dense(input(0)), dense(input(1)), dense(input(2))}};
  Place out = call.operands[0] = new_output();
  run(std::move(call));
  return out;
}

}  // namespace corten::compiler
