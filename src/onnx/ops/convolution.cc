#include "onnx/formulas.h"
#include "onnx/window.h"

namespace corten::onnx {
namespace {

Val with_bias(Val y, Val bias) { return bias ? y + along(bias, 1, y->rank()) : y; }

Vals conv_op(Call& call) {
  return {with_bias(
      conv(call[0], call[1], sliding_window(call, filter_taps(call)), call.integer("group", 1)),
      call.optional(2))};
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

// Output position q * stride + r takes only every stride-th tap, from tap r on.
// With a stride, the gaps of a dilated window become taps of zeros.
WindowAxis window_of_phases(const WindowAxis& axis) {
  if (axis.stride == 1) return {axis.taps, 1, axis.dilation};
  return {ceil_div(span_of(axis), axis.stride).constant()};
}

// From [groups * channels, outputs, taps] to [groups, phases, outputs, channels, taps per phase],
// where phases and taps have an axis for each of the window's.
Val weights_by_phase(Val weights, const std::vector<WindowAxis>& window, int64_t groups) {
  const int axes = static_cast<int>(window.size());
  weights = split_axis(weights, 0, floor_div(weights->dim(0), groups));
  for (int index = 0; index < axes; ++index) {
    const WindowAxis& axis = window[index];
    const int at = weights->rank() - axes + index;
    const WindowAxis phase = window_of_phases(axis);
    weights = merge_with_next(
        crop_or_pad(unsqueeze(weights, at + 1), at + 1, 0, axis.dilation / phase.dilation), at);
    weights = crop_or_pad(weights, at, 0, Dim(phase.taps) * axis.stride);
    weights = move_axis(reverse(split_axis(weights, at, axis.stride), at), at + 1, 1 + index);
  }
  return move_axis(weights, 1 + axes, 2 + axes);
}

// Some of the phases.
struct Phases {
  Val weights;  // as weights_by_phase gives them
  std::vector<WindowAxis> window;
};

// Where the stride does not divide the window, the later phases have a tap less.
bool is_uneven(const WindowAxis& axis) {
  return axis.dilation == 1 && axis.taps > axis.stride && axis.taps % axis.stride != 0;
}

// Parts without that tap, which follow each other in the order of the channels.
std::vector<Phases> without_empty_taps(const Phases& all, const std::vector<WindowAxis>& window) {
  const int axes = static_cast<int>(window.size());
  std::vector<Phases> parts = {all};
  for (int index = 0; index < axes; ++index) {
    const WindowAxis& axis = window[index];
    const int64_t full = is_uneven(axis) ? axis.taps % axis.stride : axis.stride;
    for (const Phases& whole : std::exchange(parts, {})) {
      for (int64_t first = 0, count = 0; first < axis.stride; first += count) {
        count = index + 1 < axes ? 1 : first < full ? full : axis.stride - full;
        Phases& part =
            parts.emplace_back(slice(whole.weights, 1 + index, first, count), whole.window);
        if (first < full) continue;
        WindowAxis& own = part.window[index];
        own.pad_before = own.pad_before - 1;
        part.weights = slice(part.weights, 3 + axes + index, 1, --own.taps);
      }
    }
  }
  return parts;
}

Val convolve_phases(Val x, Phases phases, Val bias, int64_t groups) {
  const int axes = static_cast<int>(phases.window.size());
  const Shape shape = phases.weights->shape;
  if (bias) {
    bias = broadcast_to(reshape(bias, {groups, 1, shape[1 + axes]}),
                        {groups, graph::product(shape, 1, 1 + axes), shape[1 + axes]});
  }
  for (int merged = 0; merged <= axes; ++merged) {
    phases.weights = merge_with_next(phases.weights, 0);
  }
  return with_bias(conv(x, phases.weights, phases.window, groups), bias);
}

// Moves the phases from the channels to their places along the axes, channels-last.
Val interleave_phases(Val y, const std::vector<WindowAxis>& window, int64_t groups, Dim outputs) {
  const int axes = static_cast<int>(window.size());
  y = move_axis(y, 1, -1);
  Shape split(y->shape.begin(), y->shape.end() - 1);
  Shape joined = {split[0]};
  Ints order = {0};
  split.emplace_back(groups);
  for (int index = 0; index < axes; ++index) {
    split.emplace_back(window[index].stride);
    joined.push_back(split[1 + index] * window[index].stride);
    order.insert(order.end(), {1 + index, 2 + axes + index});
  }
  split.push_back(outputs);
  joined.push_back(outputs * groups);
  order.insert(order.end(), {1 + axes, 2 + 2 * axes});
  return move_axis(reshape(transpose(reshape(y, split), order), joined), -1, 1);
}

// Ordinary convolutions make each phase as channels of its own, so no work is spent on inserted
// zeros.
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

  const size_t mode = auto_pad(call);
  std::vector<WindowAxis> phase_window;
  Shape starts;
  Shape sizes;
  Dim phases = 1;
  for (int index = 0; index < axes; ++index) {
    WindowAxis& axis = window[index];
    const Dim inputs = x->dim(index + 2);
    const Dim full = (inputs - 1) * axis.stride + span_of(axis) + extra[index];
    Dim size = full - axis.pad_before - axis.pad_after;
    if (!stated_sizes.empty() || mode == kSameUpper || mode == kSameLower) {
      size = stated_sizes.empty() ? inputs * axis.stride
                                  : stated_sizes[stated_sizes.size() - axes + index];
      share_padding(axis, max(full - size, 0), mode == kSameUpper);
    }
    // The convolution reaches only as far as the output does.
    WindowAxis& phase = phase_window.emplace_back(window_of_phases(axis));
    const Dim reach = span_of(phase) - 1;
    const Dim skipped =
        clamp(floor_div(axis.pad_before, axis.stride), 0, reach - (is_uneven(axis) ? 1 : 0));
    phase.pad_before = reach - skipped;
    phase.pad_after = ceil_div(max(axis.pad_before + size - inputs * axis.stride, 0), axis.stride);
    starts.push_back(axis.pad_before - skipped * axis.stride);
    sizes.push_back(size);
    phases = phases * axis.stride;
  }

  // Few outputs fill the vectors only if all the phases go together.
  constexpr int64_t kFewestOutputs = 12;
  constexpr int64_t kMostPhases = 64;
  const Dim outputs = call[1]->dim(1);
  std::vector<Phases> parts = {{weights_by_phase(call[1], window, groups), phase_window}};
  if (groups == 1 && outputs.facts().low >= kFewestOutputs && phases.facts().high <= kMostPhases &&
      std::ranges::any_of(window, is_uneven)) {
    parts = without_empty_taps(parts[0], window);
  }
  Vals results;
  for (const Phases& part : parts) {
    results.push_back(convolve_phases(x, part, call.optional(2), groups));
  }
  Val y = interleave_phases(concat(results, 1), window, groups, outputs);
  for (int index = 0; index < axes; ++index) {
    y = crop_or_pad(y, index + 2, starts[index], sizes[index]);
  }
  return {y};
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
