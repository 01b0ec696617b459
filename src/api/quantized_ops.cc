// The first operand of each formula holds the scales and zeros: the result's, then the inputs'.
#include <cmath>

#include "api/eager.h"
#include "base/small_types.h"
#include "corten/ops.h"
#include "graph/narrow.h"

namespace corten::ops {
namespace {

Tensor numbers_of(std::initializer_list<Quantization> all) {
  std::vector<float> numbers;
  for (const auto& [scale, zero, type] : all) {
    if (!is_byte(type) || !(scale > 0) || !std::isfinite(scale) || zero < lowest_of(type) ||
        zero > highest_of(type)) {
      fail(ErrorKind::kInvalidArgument, "got ", type, " with the scale ", scale,
           " and the zero point ", zero,
           "; expected uint8 or int8, a positive scale, and a zero point of that type");
    }
    numbers.insert(numbers.end(), {scale, static_cast<float>(zero)});
  }
  return Tensor::of(numbers);
}

const Tensor& steps_of(const Quantized& x) {
  if (x.steps.defined() && x.steps.dtype() != x.how.type) {
    fail(ErrorKind::kInvalidArgument, "the steps are ", x.steps.dtype(),
         ", but their quantization is to ", x.how.type);
  }
  return x.steps;
}

Val number(const Vals& operands, int index) { return reshape(slice(operands[0], 0, index, 1), {}); }
Val real(const Vals& operands, int input) {
  return graph::dequantize(operands[input], number(operands, 2 * input),
                           number(operands, 2 * input + 1));
}
Val rounded(const Vals& operands, Val y, DType type) {
  return graph::quantize(y, number(operands, 0), number(operands, 1), type);
}

template <MapOp kOp>
Quantized binary(const Quantized& a, const Quantized& b, const Quantization& result,
                 const Device& device) {
  const Formula formula = [](const Vals& v, int64_t type) {
    return rounded(v, graph::map(kOp, {real(v, 1), real(v, 2)}), static_cast<DType>(type));
  };
  return {apply(formula, static_cast<int64_t>(result.type),
                {numbers_of({result, a.how, b.how}), steps_of(a), steps_of(b)}, device),
          result};
}

Quantized unary(Formula formula, int64_t setting, const Quantized& x, const Quantization& result,
                const Device& device) {
  return {apply(formula, setting, {numbers_of({result, x.how}), steps_of(x)}, device), result};
}

// Seven bits for each number of each axis, the last axis highest.
int64_t encode(const Window& window) {
  const size_t axes = window.size.size();
  bool is_valid = axes >= 1 && axes <= 3 &&
                  (window.strides.empty() || window.strides.size() == axes) &&
                  (window.pads.empty() || window.pads.size() == axes);
  int64_t code = 0;
  for (size_t axis = axes; is_valid && axis-- > 0;) {
    const int64_t size = window.size[axis];
    const int64_t stride = window.strides.empty() ? 1 : window.strides[axis];
    const int64_t pad = window.pads.empty() ? 0 : window.pads[axis];
    is_valid =
        std::min(size, stride) >= 1 && std::max(size, stride) < 128 && pad >= 0 && pad < size;
    if (is_valid) code = code << 21 | pad << 14 | stride << 7 | size;
  }
  if (!is_valid) {
    fail(ErrorKind::kInvalidArgument, "got a window of size ", window.size, ", strides ",
         window.strides, " and pads ", window.pads,
         "; expected 1 to 3 axes, sizes and strides from 1 to 127, and pads below the sizes");
  }
  return code;
}

Val pool_by(PoolOp op, Val x, int64_t code) {
  std::vector<graph::op::WindowAxis> window;
  for (; code != 0; code >>= 21) {
    window.push_back({code & 127, code >> 7 & 127, 1, code >> 14 & 127, code >> 14 & 127});
  }
  return pool(op, x, std::move(window), false);
}

}  // namespace

Quantized quantize(const Tensor& x, const Quantization& how, const Device& device) {
  const Formula formula = [](const Vals& v, int64_t type) {
    return rounded(v, graph::cast(v[1], DType::kFloat32), static_cast<DType>(type));
  };
  return {apply(formula, static_cast<int64_t>(how.type), {numbers_of({how}), x}, device), how};
}

Tensor dequantize(const Quantized& x, const Device& device) {
  return unary([](const Vals& v, int64_t) { return real(v, 1); }, 0, x, x.how, device).steps;
}

Quantized add(const Quantized& a, const Quantized& b, const Quantization& result,
              const Device& device) {
  return binary<MapOp::kAdd>(a, b, result, device);
}
Quantized mul(const Quantized& a, const Quantized& b, const Quantization& result,
              const Device& device) {
  return binary<MapOp::kMul>(a, b, result, device);
}

Quantized relu(const Quantized& x, const Device& device) {
  return unary(
      [](const Vals& v, int64_t) { return rounded(v, graph::max(real(v, 1), 0), v[1]->type); }, 0,
      x, x.how, device);
}
Quantized relu6(const Quantized& x, const Device& device) {
  return unary(
      [](const Vals& v, int64_t) {
        return rounded(v, graph::min(graph::max(real(v, 1), 0), 6), v[1]->type);
      },
      0, x, x.how, device);
}

Quantized max_pool(const Quantized& x, const Window& window, const Device& device) {
  return unary([](const Vals& v, int64_t code) { return pool_by(PoolOp::kMax, v[1], code); },
               encode(window), x, x.how, device);
}
Quantized average_pool(const Quantized& x, const Window& window, const Device& device) {
  return unary(
      [](const Vals& v, int64_t code) {
        return rounded(v, pool_by(PoolOp::kAverage, real(v, 1), code), v[1]->type);
      },
      encode(window), x, x.how, device);
}

Quantized concat(const std::vector<Quantized>& parts, int axis, const Quantization& result,
                 const Device& device) {
  if (parts.empty()) fail(ErrorKind::kInvalidArgument, "there is nothing to join");
  Extents shape = parts[0].steps.shape();
  axis = graph::resolve_axis(axis, parts[0].steps.rank());
  shape[axis] = 0;
  for (const Quantized& part : parts) {
    Extents others = part.steps.shape();
    others[axis] = shape[axis];
    if (others != shape) {
      fail(ErrorKind::kShape, "cannot join shapes ", parts[0].steps.shape(), " and ",
           part.steps.shape());
    }
    shape[axis] += part.steps.shape()[axis];
  }
  const Tensor joined = Tensor::zeros(result.type, shape);
  auto* next = static_cast<std::byte*>(joined.raw_data());
  for (const Quantized& part : parts) {
    const Formula formula = [](const Vals& v, int64_t type) {
      return rounded(v, real(v, 1), static_cast<DType>(type));
    };
    const Tensor steps =
        unary(formula, static_cast<int64_t>(result.type), part, result, device).steps;
    device.copy(steps, Tensor(result.type, next, steps.shape(), joined.strides(), joined.owner()));
    next += steps.shape()[axis] * joined.strides()[axis];
  }
  return {joined, result};
}

}  // namespace corten::ops
