// Convolution, pooling and moments on channels-last images.
#include "compiler/passes.h"
#include "compiler/scheduler.h"
#include "compiler/windows.h"
#include "compiler/winograd_choice.h"
#include "kernels/moments.h"
#include "kernels/winograd.h"

namespace corten::compiler {
namespace {

using graph::product;
using kernels::kPanelCols;

}  // namespace

// A dense copy in the larger `shape`. `padding` must outlive the schedule.
Place Scheduler::padded(const Place& image, const Shape& shape, const Shape& before,
                        const float& padding) {
  Place whole = new_temporary(image.type, shape);
  const Value filler{
      .type = DType::kFloat32, .shape = {}, .data = std::as_bytes(std::span(&padding, 1))};
  pad_into(whole, before, image, place_of(&filler));
  return whole;
}

// The first input, channels-last. Convolutions that share planes also share the turning of them.
Place Scheduler::input_pixels() {
  const Value* image = node_->inputs[0];
  Place pixels = input(0).permuted(channels_last(image->rank()));
  if (pixels.has_dense_rows() || image->uses < 2 || image->dim(1).facts().high < kPanelCols) {
    return pixels;
  }
  const auto [found, is_new] = turned_.try_emplace({image, node_->region});
  if (is_new) found->second = copy_of(pixels);
  return found->second;
}

// Pads a channels-last image, and views each output column's taps along the last axis as one long
// pixel. An image of few channels then has runs long enough for the GEMM core.
Place Scheduler::padded_pixels(const Place& image, Window& window) {
  Shape shape = image.dims;
  Shape before(shape.size(), 0);
  for (size_t axis = 0; axis < window.size(); ++axis) {
    before[axis + 1] = std::exchange(window[axis].pad_before, 0);
    shape[axis + 1] = before[axis + 1] + shape[axis + 1] + std::exchange(window[axis].pad_after, 0);
  }
  Place pixels = padded(image, shape, before, kZero)
                     .sliced(image.rank() - 2, 0, output_shape().back(), window.back().stride);
  pixels.dims.back() = pixels.dims.back() * window.back().taps;
  window.back() = {};
  return pixels;
}

// Gives a float32 convolution its transformed weights, where they pay. `window` is the call's.
void Scheduler::use_winograd(Call& call, const op::Conv& conv,
                             std::span<const op::WindowAxis> window) {
  const Place packed = call.operands[2];
  if (!optimizes_ || call.kernel != KernelId::kConv ||
      result_.buffers[packed.buffer].kind != BufferInfo::Kind::kConstant) {
    return;
  }
  const int64_t panels = packed.dims[1].constant();
  const int64_t depth = packed.dims[2].constant();
  const auto transformed = [&](const std::vector<int64_t>& key, int64_t positions, int64_t steps,
                               const auto& transform) {
    const auto [found, is_new] = packed_.try_emplace(key);
    if (is_new) {
      found->second = new_buffer(BufferInfo::Kind::kConstant, packed.type,
                                 {conv.groups * positions, panels, steps, kPanelCols});
      ScheduledBuffer& buffer = result_.buffers[found->second.buffer];
      buffer.argument = packed.buffer;
      buffer.function = [=, groups = conv.groups](std::byte* to, const std::byte* from) {
        for (int64_t cols = 0; cols < groups * panels * kPanelCols; cols += panels * kPanelCols) {
          transform(reinterpret_cast<const float*>(from) + cols * depth,
                    kernels::as<float>(to) + cols * positions * steps);
        }
      };
    }
    call.label.insert(0, "winograd_");
    call.operands.push_back(found->second);
  };
  if (const int64_t tile = winograd_tile(conv, node_->inputs[1]->shape); tile != 0) {
    call.kernel = KernelId::kWinograd;
    transformed({packed.buffer}, (tile + 2) * (tile + 2), depth / 9,
                std::bind_front(kernels::transform_weights, tile, panels, depth / 9));
  } else if (const auto cut = winograd_cut(window, depth, panels * kPanelCols)) {
    const int64_t run = depth / cut->taps;
    call.kernel = KernelId::kAxisWinograd;
    transformed({packed.buffer, cut->taps, cut->stride}, kernels::AxisCut::kPositions,
                cut->parts * run,
                std::bind_front(kernels::transform_axis_weights, *cut, panels, run));
  }
}

// Whether vectors along the input's channels are fuller than along the output's. Such sums have an
// order of their own, so this too is chosen from the weights alone.
bool Scheduler::has_few_outputs(const op::Conv& conv) const {
  constexpr int64_t kStepsForEach = 16;  // pay for adding up an output's lanes
  const Value* weights = node_->inputs[1];
  if (!optimizes_ || conv.groups != 1 || weights->type != DType::kFloat32 || !is_weight(weights) ||
      std::ranges::all_of(conv.window, &op::WindowAxis::is_pointwise)) {
    return false;
  }
  const int64_t outputs = weights->dim(0).constant();
  const int64_t channels = weights->dim(1).constant();
  const int64_t taps = product(weights->shape, 2).constant();
  if (channels >= 3 * kPanelCols) {
    return outputs <= (winograd_tile(conv, weights->shape) != 0 ? 5 : 12) &&
           channels * taps >= kStepsForEach * outputs;
  }
  // Each tap has a fixed cost, which few channels do not hide. Planes suit a wide window better.
  return (channels >= kPanelCols || channels == kPanelCols / 2) && outputs <= 3 && taps < 25 &&
         channels * taps >= kStepsForEach * outputs;
}

// A convolution that makes many channels from few is limited by writing them, and a window over
// each channel by reading them again. Such layers come early in a network, where the images are
// large.
bool Scheduler::runs_in_bands(const op::Conv& conv) const {
  constexpr int64_t kMostChannels = 48;
  const Value* image = node_->outputs[0];
  const Node* next = next_node_;
  const auto is_float = [](const Node* node) {
    return node->inputs[0]->type == DType::kFloat32 && node->outputs[0]->type == DType::kFloat32;
  };
  if (!optimizes_ || waiting_ || conv.groups != 1 || conv.window.size() != 2 || image->uses != 1 ||
      next == nullptr || (next->as<op::Conv>() == nullptr && next->as<op::Pool>() == nullptr) ||
      next->inputs[0] != image ||
      node_->inputs.size() + next->inputs.size() >= kernels::kMaxOperands || !is_float(node_) ||
      !is_float(next) || node_->inputs[1]->dim(1).facts().high > kMostChannels ||
      !image->dim(1).is_constant() || image->dim(1).constant() < kPanelCols) {
    return false;
  }
  const auto* second = next->as<op::Conv>();
  const bool keeps_channels = second == nullptr || (image->dim(1) == second->groups &&
                                                    next->outputs[0]->dim(1) == second->groups &&
                                                    next->inputs[1]->dim(1) == 1);
  // With less padding than this, no output comes from an empty image.
  const auto is_little_padded = [](const op::WindowAxis& axis) {
    return (axis.pad_before + axis.pad_after).facts().high < axis.taps;
  };
  return keeps_channels &&
         std::ranges::all_of(second != nullptr ? second->window : next->as<op::Pool>()->window,
                             is_little_padded);
}

// Runs a pool or a convolution, together with the convolution that waits for it.
void Scheduler::run_window(Call call) {
  if (std::optional<Call> first = std::exchange(waiting_, std::nullopt)) {
    call.kernel = call.kernel != KernelId::kPool     ? KernelId::kConvDepthwise
                  : first->kernel == KernelId::kConv ? KernelId::kConvPool
                                                     : KernelId::kAxisWinogradPool;
    call.params = joined({std::ssize(call.operands), std::ssize(call.params), output_shape()[1]},
                         joined(call.params, first->params));
    call.operands[1] = first->operands[1];
    call.operands.insert(call.operands.end(), first->operands.begin() + 2, first->operands.end());
    call.label = cat(first->label, ", ", call.label);
    call.earlier = first->earlier;
  }
  run(std::move(call));
}

Place Scheduler::place(const op::Conv& conv) {
  const Shape& shape = output_shape();
  const int rank = static_cast<int>(shape.size());
  const Order order = channels_last(rank);
  Window window = conv.window;
  // [groups, taps, channels, outputs], each within a group
  const Dim group_outputs = floor_div(shape[1], conv.groups);
  const Place weights =
      move_axis(split_axis(input(1).permuted(order), 0, conv.groups, group_outputs), 1, rank);
  const bool is_few = has_few_outputs(conv);
  if (!is_few && suits_planes(window)) return convolve_planes(conv, weights);
  Place image = input_pixels();
  const bool has_few_channels = image.type == DType::kFloat32 &&
                                (group_outputs == 2 || group_outputs == 4 || group_outputs == 8);
  const bool is_depthwise = conv.groups > 1 && weights.dims[rank - 1] == group_outputs &&
                            (group_outputs == 1 || has_few_channels) &&
                            weights.type == DType::kFloat32;

  const bool may_wait = runs_in_bands(conv);
  Call call{KernelId::kConv,
            {},
            {},
            cat(is_depthwise && !has_few_channels ? "depthwise_conv " : "conv ", describe(window))};
  if (is_depthwise) {
    call.kernel = KernelId::kDepthwise;
    const Place by_channel =
        reshaped(move_axis(weights, 0, rank - 1), {product(weights.dims, 1, rank), shape[1]});
    call.operands = {{}, with_three_axes(in_words(image)), pack(by_channel, 1)};
  } else if (is_few) {
    call.kernel = KernelId::kFewOutputs;
    call.label.insert(0, "few_outputs_");
    call.operands = {
        {},
        with_three_axes(in_words(image)),
        dense_as(input(1).permuted(order), {shape[1], product(weights.dims, 1, rank)})};
  } else if (conv.groups == 1 && !may_wait &&
             std::ranges::all_of(window, &op::WindowAxis::is_pointwise)) {
    call.kernel = KernelId::kMatMul;
    for (int axis = 1; axis < rank - 1; ++axis) {
      image = image.sliced(axis, 0, shape[axis + 1], window[axis - 1].stride);
    }
    call.operands = {
        {}, in_words(image), pack_words(reshaped(weights, {weights.dims[rank - 1], shape[1]}), 1)};
  } else {
    const bool has_short_pixels =
        conv.groups == 1 && window.back().dilation == 1 && window.back().taps > 1 &&
        image.dims.back().facts().high < kPanelCols && image.type != DType::kBFloat16;
    image = in_words(has_short_pixels ? padded_pixels(image, window) : image);
    call.operands = {{}, with_three_axes(image), pack_words(weights, rank - 1)};
  }
  if (call.kernel != KernelId::kMatMul) call.params = window_params(window, shape);
  choose_arithmetic(call, node_->inputs[0]->type);

  const Dim batch = is_depthwise ? 1 : conv.groups;
  const auto as_matrix = [&](const Place& place) {
    const Dim count = shape[0] * product(shape, 2);
    const Place pixels =
        reshaped(place.permuted(order), {count, place.dims[1]}).broadcast_to({count, shape[1]});
    return move_axis(split_axis(pixels, 1, batch, floor_div(shape[1], batch)), 1, 0);
  };
  add_epilogue(call, as_matrix);
  use_winograd(call, conv, window);
  if (may_wait && (call.kernel == KernelId::kConv || (call.kernel == KernelId::kAxisWinograd &&
                                                      next_node_->as<op::Pool>() != nullptr))) {
    call.earlier = node_;
    waiting_ = std::move(call);
    // No step touches this buffer, so it takes no memory.
    return new_buffer(BufferInfo::Kind::kTemporary, DType::kFloat32,
                      {shape[0], shape[2], shape[3], shape[1]})
        .permuted(inverse(order));
  }
  Place out = new_image();
  call.operands[0] = as_matrix(out);
  run_window(std::move(call));
  return out;
}

Place Scheduler::place(const op::Pool& pool) {
  const bool is_max = pool.op == PoolOp::kMax;
  const std::string label = cat(is_max ? "max_pool " : "average_pool ", describe(pool.window));
  if (suits_planes(pool.window)) return pool_planes(pool, label);
  const Shape& shape = output_shape();
  const Order order = channels_last(static_cast<int>(shape.size()));
  const Place image = with_three_axes(in_words(input(0).permuted(order)));
  Place out = new_image();
  run_window({KernelId::kPool,
              {reshaped(out.permuted(order), {1, shape[0] * product(shape, 2), shape[1]}), image},
              joined(window_params(pool.window, shape), {static_cast<int64_t>(pool.op)}),
              label});
  return out;
}

Place Scheduler::place(const op::Moments& moments) {
  const Place image = input(0);
  const Shape shape = {image.dims[0], product(image.dims, 2), image.dims[1]};
  const Place pixels =
      with_dense_rows(reshaped(image.permuted(channels_last(image.rank())), shape));
  const Place blocks = new_temporary(
      image.type, {shape[0], ceil_div(shape[1], kernels::kMomentPixels), 3, shape[2]});
  run({KernelId::kBlockMoments, {blocks, pixels}});
  Place out = new_output();
  run({KernelId::kGroupMoments,
       {out, blocks},
       {shape[1], moments.groups, float_param(moments.epsilon)}});
  return out;
}

}  // namespace corten::compiler
