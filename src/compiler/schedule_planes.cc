// Convolution and pooling on images of few channels, which stay in planes.
#include "compiler/scheduler.h"
#include "compiler/windows.h"
#include "compiler/winograd_choice.h"
#include "kernels/planar.h"

namespace corten::compiler {
namespace {

using graph::product;
using kernels::kPanelCols;

constexpr float kLowest = -std::numeric_limits<float>::infinity();

// Channels, images, spatial axes.
Order planes_first(int rank) {
  Order order = logical_order(rank);
  std::swap(order[0], order[1]);
  return order;
}

}  // namespace

// Whether the node's vectors would be emptier along its channels than along its lines.
bool Scheduler::suits_planes(const Window& window) {
  const Value* image = node_->inputs[0];
  const int64_t inputs = image->dim(1).facts().high;
  const int64_t outputs = output_shape()[1].facts().high;
  const auto* conv = node_->as<op::Conv>();
  int64_t taps = 1;
  for (const op::WindowAxis& axis : window) taps *= std::min<int64_t>(axis.taps, kPanelCols);

  const int64_t groups = conv != nullptr ? conv->groups : 1;
  // Turning many channels into planes pays only for a wide window that Winograd does not serve.
  const bool pays_to_turn = conv != nullptr && groups == 1 && outputs <= kernels::kMaxLineOutputs &&
                            taps >= 5 && !is_plain_3x3(window);
  // A pool leaves a few more in planes, if that is how they come.
  const bool stays = conv == nullptr && inputs < 8 && input(0).has_dense_rows();
  const bool has_few_channels =
      inputs <= op::kMostPlanes || stays ? outputs / groups < kPanelCols : pays_to_turn;
  return optimizes_ && !waiting_ && has_few_channels && image->type == DType::kFloat32 &&
         window.back().stride <= kernels::kMaxLineStride &&
         output_shape().back().facts().high >= kernels::kLineMultiple;
}

// With room for the output, and without what only a convolution or a pool has.
Scheduler::Call Scheduler::call_on_planes(KernelId kernel, const Window& window,
                                          const float& padding) {
  const Place image = input(0);
  Shape shape = image.dims;
  Shape before = {0, 0};
  for (const op::WindowAxis& axis : window) {
    const size_t at = before.size();
    const Dim outputs = output_shape()[at];
    const Dim starts = at + 1 < shape.size() ? (outputs - 1) * axis.stride + 1
                                             : ceil_div(outputs, kernels::kLineMultiple) *
                                                   kernels::kLineMultiple * axis.stride;
    before.push_back(axis.pad_before);
    shape[at] = max(axis.pad_before + shape[at], starts + (axis.taps - 1) * axis.dilation);
  }
  const Shape sizes = with_three_axes(image, 2).dims;
  return {kernel,
          {{}, with_three_axes(padded(image, shape, before, padding), 2)},
          joined(window_params(window, output_shape()), {sizes.begin() + 2, sizes.end()})};
}

// From the output's shape to [channels, lines, width].
Place Scheduler::as_lines(const Place& planes) {
  const Shape& shape = planes.dims;
  return reshaped(planes.permuted(planes_first(planes.rank())),
                  {shape[1], shape[0] * product(shape, 2, shape.size() - 1), shape.back()});
}

Place Scheduler::run_on_planes(Call call) {
  Place out = new_output(planes_first(static_cast<int>(output_shape().size())));
  call.operands[0] = as_lines(out);
  run(std::move(call));
  return out;
}

// `weights` is [groups, taps, channels, outputs].
Place Scheduler::convolve_planes(const op::Conv& conv, const Place& weights) {
  Call call = call_on_planes(KernelId::kPlanarConv, conv.window, kZero);
  call.label = cat("planar_conv ", describe(conv.window));
  call.operands.push_back(dense_as(
      weights, {conv.groups, product(weights.dims, 1, weights.rank() - 1), weights.dims.back()}));
  add_epilogue(
      call, [&](const Place& place) { return as_lines(place); },
      static_cast<int>(output_shape().size()) - 1);
  return run_on_planes(std::move(call));
}

Place Scheduler::pool_planes(const op::Pool& pool, const std::string& label) {
  const bool is_max = pool.op == PoolOp::kMax;
  Call call = call_on_planes(KernelId::kPlanarPool, pool.window, is_max ? kLowest : kZero);
  call.params.emplace_back(static_cast<int64_t>(pool.op));
  call.label = "planar_" + label;
  return run_on_planes(std::move(call));
}

}  // namespace corten::compiler
