#include "corten/ops.h"

#include "api/eager.h"

namespace corten::ops {
namespace {

Tensor elementwise(MapOp op, std::initializer_list<Tensor> operands, const Device& device) {
  return apply([](const Vals& x, int64_t which) { return map(static_cast<MapOp>(which), x); },
               static_cast<int64_t>(op), operands, device);
}

// The setting is a bit for each reduced axis, and above those the bit for keeping them.
template <ReduceOp kOp>
Tensor reduction(const Tensor& x, const Over& over, const Device& device) {
  int64_t bits = over.axes.empty() ? (1 << x.rank()) - 1 : 0;
  for (const int64_t axis : over.axes) bits |= 1 << graph::resolve_axis(axis, x.rank());
  const Formula formula = [](const Vals& operands, int64_t setting) {
    std::vector<int64_t> axes;
    for (int axis = 0; axis < kMaxRank; ++axis) {
      if ((setting >> axis & 1) != 0) axes.push_back(axis);
    }
    const Val result = reduce(kOp, operands[0], axes);
    return setting >> kMaxRank != 0 ? result : drop_axes(result, axes);
  };
  return apply(formula, bits | (over.keep_axes ? 1 << kMaxRank : 0), {x}, device);
}

}  // namespace

Tensor add(const Tensor& a, const Tensor& b, const Device& device) {
  return elementwise(MapOp::kAdd, {a, b}, device);
}
Tensor sub(const Tensor& a, const Tensor& b, const Device& device) {
  return elementwise(MapOp::kSub, {a, b}, device);
}
Tensor mul(const Tensor& a, const Tensor& b, const Device& device) {
  return elementwise(MapOp::kMul, {a, b}, device);
}
Tensor div(const Tensor& a, const Tensor& b, const Device& device) {
  return elementwise(MapOp::kDiv, {a, b}, device);
}
Tensor minimum(const Tensor& a, const Tensor& b, const Device& device) {
  return elementwise(MapOp::kMin, {a, b}, device);
}
Tensor maximum(const Tensor& a, const Tensor& b, const Device& device) {
  return elementwise(MapOp::kMax, {a, b}, device);
}
Tensor pow(const Tensor& base, const Tensor& exponent, const Device& device) {
  return elementwise(MapOp::kPow, {base, exponent}, device);
}
Tensor neg(const Tensor& x, const Device& device) { return elementwise(MapOp::kNeg, {x}, device); }
Tensor abs(const Tensor& x, const Device& device) { return elementwise(MapOp::kAbs, {x}, device); }
Tensor sqrt(const Tensor& x, const Device& device) {
  return elementwise(MapOp::kSqrt, {x}, device);
}
Tensor exp(const Tensor& x, const Device& device) { return elementwise(MapOp::kExp, {x}, device); }
Tensor log(const Tensor& x, const Device& device) { return elementwise(MapOp::kLog, {x}, device); }
Tensor tanh(const Tensor& x, const Device& device) {
  return elementwise(MapOp::kTanh, {x}, device);
}
Tensor sigmoid(const Tensor& x, const Device& device) {
  return elementwise(MapOp::kSigmoid, {x}, device);
}
Tensor gelu(const Tensor& x, const Device& device) {
  return elementwise(MapOp::kGelu, {x}, device);
}

Tensor relu(const Tensor& x, const Device& device) {
  return apply([](const Vals& v, int64_t) { return graph::max(v[0], 0); }, 0, {x}, device);
}

Tensor silu(const Tensor& x, const Device& device) {
  return apply([](const Vals& v, int64_t) { return v[0] * graph::map(MapOp::kSigmoid, v); }, 0, {x},
               device);
}

Tensor cast(const Tensor& x, DType type, const Device& device) {
  if (size_of(type) == 0) {
    fail(ErrorKind::kInvalidArgument, "unknown element type ", static_cast<int>(type));
  }
  return apply([](const Vals& v, int64_t to) { return graph::cast(v[0], static_cast<DType>(to)); },
               static_cast<int64_t>(type), {x}, device);
}

Tensor softmax(const Tensor& x, int axis, const Device& device) {
  return apply(
      [](const Vals& v, int64_t along) { return graph::softmax(v[0], static_cast<int>(along)); },
      axis, {x}, device);
}

Tensor sum(const Tensor& x, const Over& over, const Device& device) {
  return reduction<ReduceOp::kSum>(x, over, device);
}
Tensor mean(const Tensor& x, const Over& over, const Device& device) {
  return reduction<ReduceOp::kMean>(x, over, device);
}
Tensor prod(const Tensor& x, const Over& over, const Device& device) {
  return reduction<ReduceOp::kProduct>(x, over, device);
}
Tensor min(const Tensor& x, const Over& over, const Device& device) {
  return reduction<ReduceOp::kMin>(x, over, device);
}
Tensor max(const Tensor& x, const Over& over, const Device& device) {
  return reduction<ReduceOp::kMax>(x, over, device);
}
Tensor argmin(const Tensor& x, int axis, const Device& device) {
  return reduction<ReduceOp::kArgMin>(x, {{axis}}, device);
}
Tensor argmax(const Tensor& x, int axis, const Device& device) {
  return reduction<ReduceOp::kArgMax>(x, {{axis}}, device);
}

Tensor matmul(const Tensor& a, const Tensor& b, const Device& device) {
  return apply([](const Vals& v, int64_t) { return graph::matmul(v[0], v[1]); }, 0, {a, b}, device);
}

}  // namespace corten::ops
