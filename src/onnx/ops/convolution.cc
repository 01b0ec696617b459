#include "onnx/formulas.h"
#include "onnx/transposed_conv.h"
#include "onnx/window.h"

namespace corten::onnx {
namespace {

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
  Shape sizes;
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
    sizes.push_back(size);
  }
  return {transposed_conv(x, call[1], call.optional(2), window, groups, sizes)};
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
