// Operations on tensors without a model, through the same compiler and kernels.
//
// Operands have one type and broadcast as in NumPy. Each result is a new contiguous tensor. On an
// asynchronous device its shape is known at once, and its elements after sync().
#pragma once

#include "corten/device.h"

#pragma GCC visibility push(default)
namespace corten::ops {

// Integer overflow wraps. Integer division truncates, and by zero is an error.
Tensor add(const Tensor& a, const Tensor& b, const Device& device = {});
Tensor sub(const Tensor& a, const Tensor& b, const Device& device = {});
Tensor mul(const Tensor& a, const Tensor& b, const Device& device = {});
Tensor div(const Tensor& a, const Tensor& b, const Device& device = {});
Tensor minimum(const Tensor& a, const Tensor& b, const Device& device = {});
Tensor maximum(const Tensor& a, const Tensor& b, const Device& device = {});

// Exact for integers: x^0 is 1, and a negative exponent gives 0 unless the base is 1 or -1.
Tensor pow(const Tensor& base, const Tensor& exponent, const Device& device = {});

Tensor neg(const Tensor& x, const Device& device = {});
Tensor abs(const Tensor& x, const Device& device = {});
Tensor relu(const Tensor& x, const Device& device = {});
Tensor cast(const Tensor& x, DType type, const Device& device = {});

// For floats.
Tensor sqrt(const Tensor& x, const Device& device = {});
Tensor exp(const Tensor& x, const Device& device = {});
Tensor log(const Tensor& x, const Device& device = {});
Tensor tanh(const Tensor& x, const Device& device = {});
Tensor sigmoid(const Tensor& x, const Device& device = {});
Tensor silu(const Tensor& x, const Device& device = {});
Tensor gelu(const Tensor& x, const Device& device = {});
Tensor softmax(const Tensor& x, int axis = -1, const Device& device = {});

// Which axes a reduction covers. Negative ones count from the end, and none means all.
struct Over {
  Extents axes{};
  bool keep_axes = false;
};

Tensor sum(const Tensor& x, const Over& over = {}, const Device& device = {});
Tensor mean(const Tensor& x, const Over& over = {}, const Device& device = {});
Tensor prod(const Tensor& x, const Over& over = {}, const Device& device = {});
Tensor min(const Tensor& x, const Over& over = {}, const Device& device = {});
Tensor max(const Tensor& x, const Over& over = {}, const Device& device = {});
Tensor argmin(const Tensor& x, int axis = -1, const Device& device = {});
Tensor argmax(const Tensor& x, int axis = -1, const Device& device = {});

Tensor matmul(const Tensor& a, const Tensor& b, const Device& device = {});

// Quantized tensors, which round and saturate as ONNX's do.

// A real value is (step - zero_point) * scale. The type is uint8 or int8.
struct Quantization {
  float scale = 1;
  int zero_point = 0;
  DType type = DType::kUInt8;
};
struct Quantized {
  Tensor steps;
  Quantization how;
};

Quantized quantize(const Tensor& x, const Quantization& how, const Device& device = {});
Tensor dequantize(const Quantized& x, const Device& device = {});

// Each gives what quantizing its float32 result would. Without `result`, that is as `x` is.
Quantized add(const Quantized& a, const Quantized& b, const Quantization& result,
              const Device& device = {});
Quantized mul(const Quantized& a, const Quantized& b, const Quantization& result,
              const Device& device = {});
Quantized relu(const Quantized& x, const Device& device = {});
Quantized relu6(const Quantized& x, const Device& device = {});
Quantized concat(const std::vector<Quantized>& parts, int axis, const Quantization& result,
                 const Device& device = {});

// Over the one to three axes after images and channels, with one number below 128 for each. Empty
// strides are 1, and empty pads 0. Padding is on both sides, and is not averaged.
struct Window {
  Extents size;
  Extents strides{};
  Extents pads{};
};
Quantized max_pool(const Quantized& x, const Window& window, const Device& device = {});
Quantized average_pool(const Quantized& x, const Window& window, const Device& device = {});

}  // namespace corten::ops
#pragma GCC visibility pop
