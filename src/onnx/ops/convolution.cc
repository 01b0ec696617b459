#include "onnx/formulas.h"
#include "onnx/window.h"

namespace corten::onnx {
namespace {

Val with_bias(Call& call, Val y) { return call.optional(2) ? y + along(call[2], 1, y->rank()) : y; }

Vals conv_op(Call& call) {
  return {with_bias(call, conv(call[0], call[1], sliding_window(call, filter_taps(call)),
                               call.integer("group", 1)))};
}

Vals fused_conv(Call& call) {
  const Val y = conv_op(call)[0];
  const AttributeDef* parameters = call.attribute("activation_params");
  // One list, in which the second parameter follows the first.
  std::span<const float> rest =
      parameters != nullptr ? std::span(parameters->floats) : std::span<const float>();
  return {named_activation(call.text("activation", "Affine"), rest,
                           rest)(call.optional(3) ? y + call[3] : y)};
}

// Splits an axis in two.
Val split_axis(Val x, int axis, Dim inner) {
  Shape shape = x->shape;
  shape[axis] = floor_div(shape[axis], inner);
  shape.insert(shape.begin() + axis + 1, inner);
  return reshape(x, std::move(shape));
}

Val merge_with_next(Val x, int axis) {
  Shape shape = x->shape;
  shape[axis + 1] = shape[axis] * shape[axis + 1];
  shape.erase(shape.begin() + axis);
  return reshape(x, std::move(shape));
}

// Output position q * stride + r takes only every stride-th tap, from tap r on. So one ordinary
// convolution makes each phase r as channels of its own, and no work is spent on inserted zeros.
Vals conv_transpose(Call& call) {
  const Val x = call[0];
  const int64_t groups = call.integer("group", 1);
  std::vector<WindowAxis> window = stated_window(call, filter_taps(call));
  const int axes = static_cast<int>(window.size());
  const Ints extra = call.integers("output_padding").value_or(Ints(axes, 0));
  const Ints stated_sizes = call.integers("output_shape").value_or(Ints());
  if (groups < 1 || std::ssize(extra) != axes ||
      (!stated_sizes.empty() && std::ssize(stated_sizes) < axes)) {
    fail(ErrorKind::kInvalidModel,
         "the groups, output padding or output shape do not suit the input");
  }

  // From [groups, channels, outputs, taps] to [groups, outputs, phases, channels, taps per phase].
  Val weights = split_axis(call[1], 0, floor_div(call[1]->dim(0), groups));
  std::vector<WindowAxis> phase_window;
  for (const WindowAxis& axis : window) {
    const int at = weights->rank() - axes + static_cast<int>(phase_window.size());
    const Dim taps = ceil_div(span_of(axis), axis.stride);
    weights =
        merge_with_next(crop_or_pad(unsqueeze(weights, at + 1), at + 1, 0, axis.dilation), at);
    weights =
        reverse(split_axis(crop_or_pad(weights, at, 0, taps * axis.stride), at, axis.stride), at);
    weights = move_axis(weights, at + 1, at - static_cast<int>(phase_window.size()));
    phase_window.push_back({taps.constant(), 1, 1, taps - 1, taps - 1});
  }
  weights = move_axis(weights, 1, 2 + axes);
  for (int merged = 0; merged <= axes; ++merged) weights = merge_with_next(weights, 0);

  Val y = conv(x, weights, phase_window, groups);
  for (int index = axes - 1; index >= 0; --index) {
    y = move_axis(split_axis(y, 1, window[index].stride), 2, 3 + index);
  }
  y = move_axis(y, 1, -1);  // so that the phases are interleaved channels-last
  Shape shape = {y->dim(0)};
  for (int index = 0; index < axes; ++index) {
    shape.push_back(y->dim(1 + 2 * index) * window[index].stride);
  }
  shape.push_back(y->dim(-1));
  y = move_axis(reshape(y, std::move(shape)), -1, 1);

  const size_t mode = auto_pad(call);
  for (int index = 0; index < axes; ++index) {
    WindowAxis& axis = window[index];
    const Dim full = (x->dim(index + 2) - 1) * axis.stride + span_of(axis) + extra[index];
    Dim size = full - axis.pad_before - axis.pad_after;
    if (!stated_sizes.empty() || mode == kSameUpper || mode == kSameLower) {
      size = stated_sizes.empty() ? x->dim(index + 2) * axis.stride
                                  : stated_sizes[stated_sizes.size() - axes + index];
      share_padding(axis, max(full - size, 0), mode == kSameUpper);
    }
    y = crop_or_pad(y, index + 2, axis.pad_before, size);
  }
  return {with_bias(call, y)};
}

}  // namespace

std::vector<Operator> convolution_operators() {
  return {
      {"Conv", conv_op},
      {"ConvTranspose", conv_transpose},
      {"FusedConv", fused_conv, kMicrosoft},
  };
}

}  // namespace corten::onnx
