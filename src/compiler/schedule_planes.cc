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

// Whether the node's vectors would be emptier along its channels than along its lines. The sizes of
// the image may have a say only where either way gives the same bits.
bool Scheduler::suits_planes(const Window& window) {
  if (!optimizes_ || waiting_ || node_->inputs[0]->type != DType::kFloat32 ||
      window.back().stride > kernels::kMaxLineStride) {
    return false;
  }
  const bool has_long_lines = output_shape().back().facts().high >= kernels::kShortestLine;
  const bool comes_in_planes = input(0).has_dense_rows();
  const auto* conv = node_->as<op::Conv>();
  if (conv == nullptr) {  // a pool leaves a few more in planes, if that is how they come
    const int64_t channels = output_shape()[1].facts().high;
    return has_long_lines &&
           (channels <= op::kMostPlanes || (comes_in_planes && (channels < 8 || has_lone_window_)));
  }
  const Shape& filter = node_->inputs[1]->shape;
  const int64_t outputs = filter[0].facts().high / conv->groups;
  const int64_t inputs = filter[1].facts().high;
  const int64_t depth = product(filter, 1).facts().high;
  // Channels-last, such groups take their terms in another order.
  if (conv->groups > 1 && inputs == outputs && (inputs == 2 || inputs == 4)) return false;

  const bool has_few_channels = inputs <= op::kMostPlanes / conv->groups && outputs < kPanelCols;
  // Turning many channels into planes pays only for a wide window that Winograd does not serve.
  const bool pays_to_turn = conv->groups == 1 && outputs <= kernels::kMaxLineOutputs &&
                            depth / 5 >= inputs && !is_plain_3x3(window);
  if (depth > kernels::kPassDepth) return has_few_channels || pays_to_turn;
  // A lone window stays, unless its sums are long enough to pay for turning the image and back.
  const bool is_short = depth * window.back().stride <= 18 ||
                        (outputs < kPanelCols && (outputs > 1 || conv->groups < kPanelCols));
  const bool stays = comes_in_planes && has_lone_window_ && inputs <= op::kMostPlanes && is_short;
  return has_long_lines && (has_few_channels || pays_to_turn || stays);
}

// With room for the output, and without what only a convolution or a pool has.
Scheduler::Call Scheduler::call_on_planes(KernelId kernel, const Place& image, const Window& window,
                                          const float& padding) {
  Shape shape = image.dims;
  Shape before = {0, 0};
  for (const op::WindowAxis& axis : window) {
    const size_t at = before.size();
    const Dim starts = (output_shape()[at] - 1) * axis.stride + 1;
    before.push_back(axis.pad_before);
    shape[at] = max(axis.pad_before + shape[at], starts + (axis.taps - 1) * axis.dilation);
  }
  const Shape sizes = with_three_axes(image, 2).dims;
  const Place whole = shape == image.dims && image.has_dense_rows() &&
                              std::ranges::count(before, Dim(0)) == std::ssize(before)
                          ? image
                          : padded(image, shape, before, padding);
  return {kernel,
          {{}, with_three_axes(whole, 2)},
          joined(window_params(window, output_shape()), {sizes.begin() + 2, sizes.end()})};
}

// From the output's shape to [channels, lines, width].
Place Scheduler::as_lines(const Place& planes) {
  const Shape& shape = planes.dims;
  return reshaped(planes.permuted(planes_first(planes.rank())),
                  {shape[1], shape[0] * product(shape, 2, shape.size() - 1), shape.back()});
}

// `weights` is [groups, taps, channels, outputs].
Place Scheduler::convolve_planes(const op::Conv& conv, const Place& weights) {
  Call call = call_on_planes(KernelId::kPlanarConv, input(0), conv.window, kZero);
  call.label = cat("planar_conv ", describe(conv.window));
  call.operands.push_back(dense_as(
      weights, {conv.groups, product(weights.dims, 1, weights.rank() - 1), weights.dims.back()}));
  add_epilogue(
      call, [&](const Place& place) { return as_lines(place); },
      static_cast<int>(output_shape().size()) - 1);
  Place out = new_output(planes_first(static_cast<int>(output_shape().size())));
  call.operands[0] = as_lines(out);
  run(std::move(call));
  return out;
}

Place Scheduler::pool_planes(const op::Pool& pool, const std::string& label) {
  const bool is_max = pool.op == PoolOp::kMax;
  // Dense planes count as the channels of one image, and so keep their order.
  const bool is_dense = input(0).is_dense();
  const auto as_one_image = [&](const Place& planes) {
    if (!is_dense) return planes;
    return reshaped(planes, joined({1, planes.dims[0] * planes.dims[1]},
                                   {planes.dims.begin() + 2, planes.dims.end()}));
  };
  Call call = call_on_planes(KernelId::kPlanarPool, as_one_image(input(0)), pool.window,
                             is_max ? kLowest : kZero);
  call.params.emplace_back(static_cast<int64_t>(pool.op));
  call.label = "planar_" + label;
  Place out = is_dense ? new_output() : new_output(planes_first(input(0).rank()));
  call.operands[0] = as_lines(as_one_image(out));
  run(std::move(call));
  return out;
}

}  // namespace corten::compiler
