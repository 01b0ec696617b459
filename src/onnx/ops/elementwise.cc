#include <strings.h>

#include <cmath>
#include <numbers>

#include "onnx/formulas.h"
#include "onnx/lowering.h"
#include "onnx/tensors.h"

namespace corten::onnx {
namespace {

using enum MapOp;

// Before opset 7, the second operand could be lined up with an axis of the first.
Val second_operand(Call& call) {
  if (call.opset() >= 7 || !call.flag("broadcast") || call.attribute("axis") == nullptr) {
    if (call.opset() < 7) call.ignore("axis");
    return call[1];
  }
  Shape shape = call[1]->shape;
  shape.resize(call[0]->rank() - graph::resolve_axis(call.integer("axis"), call[0]->rank()), 1);
  return reshape(call[1], std::move(shape));
}

template <MapOp kOp>
Vals unary(Call& call) {
  return {apply(kOp, call[0])};
}

template <MapOp kOp>
Vals binary(Call& call) {
  return {graph::map(kOp, {call[0], second_operand(call)})};
}

template <MapOp kOp>
Vals reversed(Call& call) {
  return {graph::map(kOp, {second_operand(call), call[0]})};
}

template <MapOp kOp>
Vals variadic(Call& call) {
  Val result = call[0];
  for (const Val next : call.inputs_from(1)) result = graph::map(kOp, {result, next});
  return {result};
}

// For a formula of several steps: 16-bit floats are rounded once, at its end.
template <Val (*kFormula)(Call&, Val)>
Vals formula(Call& call) {
  const Val x = call[0];
  return {cast(kFormula(call, cast(x, graph::computed_type(x->type))), x->type)};
}

Val hard_sigmoid(Val x, double alpha, double beta) { return min(max(x * alpha + beta, 0), 1); }

Val softplus(Val x) {
  const Val e = apply(kExp, apply(kNeg, apply(kAbs, x)));
  const Val sum = e + 1;
  // The second term restores what rounding the sum lost.
  return max(x, 0) + (apply(kLog, sum) + (e - (sum - 1)) / sum);
}

Val leaky(Val x, Val slope) {
  return x->type == DType::kFloat32 ? graph::map(kLeaky, {x, slope})
                                    : max(x, 0) + min(x, 0) * slope;
}

Val elu(Val x, double alpha) {
  return alpha == 1 ? apply(kElu, x) : leaky(apply(kElu, x), like(x, alpha));
}
Val elu(Call& call, Val x) { return elu(x, call.real("alpha", 1)); }

Val celu(Call& call, Val x) {
  const float alpha = call.real("alpha", 1);
  const Val scaled = min(x, 0) / alpha;
  return max(x, 0) + (alpha > 0 ? apply(kElu, scaled) : apply(kExp, scaled) - 1) * alpha;
}

Val selu(Call& call, Val x) {
  return elu(x, call.real("alpha", 1.67326319217681884765625F)) *
         call.real("gamma", 1.05070102214813232421875F);
}

Val tanh_gelu(Val x) { return apply(kTanhGelu, x); }

Val gelu(Call& call, Val x) {
  return call.choice("approximate", {"none", "tanh"}) == 0 ? apply(kGelu, x) : tanh_gelu(x);
}
Val biased(Call& call, Val x) { return call.optional(1) ? x + cast(call[1], x->type) : x; }
Val bias_gelu(Call& call, Val x) { return apply(kGelu, biased(call, x)); }
Val fast_gelu(Call& call, Val x) { return tanh_gelu(biased(call, x)); }
Val quick_gelu(Call& call, Val x) { return x * apply(kSigmoid, x * call.real("alpha", 1.702F)); }

Val leaky_relu(Call& call, Val x) { return leaky(x, like(x, call.real("alpha", 0.01F))); }
Val prelu(Call& call, Val x) {
  const bool is_per_channel = call.opset() < 7 && call[1]->rank() == 1 && x->rank() > 1;
  return leaky(x, cast(is_per_channel ? along(call[1], 1, x->rank()) : call[1], x->type));
}
Val hard_swish(Call& /*call*/, Val x) { return apply(kHardSwish, x); }
Val hard_sigmoid(Call& call, Val x) {
  return hard_sigmoid(x, call.real("alpha", 0.2F), call.real("beta", 0.5F));
}
Val softplus(Call& /*call*/, Val x) { return softplus(x); }
Val softsign(Call& /*call*/, Val x) { return x / (apply(kAbs, x) + 1); }
Val mish(Call& /*call*/, Val x) { return x * apply(kTanh, softplus(x)); }
Val swish(Call& call, Val x) { return x * apply(kSigmoid, x * call.real("alpha", 1)); }
Val sign(Call& /*call*/, Val x) { return select(0 < x, like(x, 1), select(x < 0, like(x, -1), x)); }
Val thresholded_relu(Call& call, Val x) { return select(call.real("alpha", 1) < x, x, like(x, 0)); }

Val shrink(Call& call, Val x) {
  const Val y = cast(x, is_float(x->type) ? x->type : DType::kFloat64);
  const float limit = call.real("lambd", 0.5F);
  const float bias = call.real("bias", 0);
  return select(y < -limit, y + bias, select(limit < y, y - bias, like(y, 0)));
}

Vals bit_shift(Call& call) {
  return {graph::map(call.choice("direction", {"LEFT", "RIGHT"}) == 0 ? kShiftLeft : kShiftRight,
                     {call[0], call[1]})};
}

Vals cast_to(Call& call, DType type) {
  const size_t rounding = call.choice("round_mode", {"up", "down", "nearest"});
  return {
      cast(call[0], type,
           {call.flag("saturate", true), static_cast<graph::Narrowing::Rounding>(rounding), true})};
}

Vals clip(Call& call) {
  Val x = call[0];
  const auto bound = [&](std::string_view name, size_t input) {
    return call.attribute(name) != nullptr ? like(x, call.real(name)) : call.optional(input);
  };
  if (const Val low = bound("min", 1)) x = max(x, low);
  if (const Val high = bound("max", 2)) x = min(x, high);
  return {x};
}

Vals pow(Call& call) {
  const Val x = call[0];
  const Val y = second_operand(call);
  const DType type = x->type == y->type                         ? x->type
                     : !is_float(x->type) && !is_float(y->type) ? DType::kInt64
                     : is_float(x->type)                        ? graph::computed_type(x->type)
                                                                : DType::kFloat64;
  return {cast(graph::map(kPow, {cast(x, type), cast(y, type)}), x->type)};
}

Vals mod(Call& call) {
  const Val divisor = call[1];
  const Val rest = graph::map(kRem, {call[0], divisor});
  if (call.flag("fmod")) return {rest};
  // The result takes the divisor's sign.
  return {
      select(((rest < 0) & (0 < divisor)) | ((0 < rest) & (divisor < 0)), rest + divisor, rest)};
}

Vals is_inf(Call& call) {
  const Val x = call[0];
  const Val positive = equal(x, call.flag("detect_positive", true) ? INFINITY : NAN);
  return {positive | equal(x, call.flag("detect_negative", true) ? -INFINITY : NAN)};
}

Vals dropout(Call& call) {
  call.ignore("ratio");
  call.ignore("seed");
  if (call.optional(2)) {
    const Val drops = call.optional(1) ? call[2] & (0 < call[1]) : call[2];
    require(call.graph(), equal(read_dim(drops), 0), "training mode is not supported");
  }
  if (call.opset() < 7 && !call.flag("is_test")) Call::refuse("is_test", "0");
  const DType mask_type = call.opset() >= 10 ? DType::kBool : call[0]->type;
  return {call[0], broadcast_to(scalar(call.graph(), mask_type, 1), call[0]->shape)};
}

}  // namespace

std::function<Val(Val)> named_activation(std::string_view name, std::span<const float>& alphas,
                                         std::span<const float>& betas) {
  struct Entry {
    const char* name;
    Val (*formula)(Val x, double alpha, double beta);
    std::optional<float> alpha{};  // the defaults of the parameters that it has
    std::optional<float> beta{};
  };
  static constexpr std::array<Entry, 12> kEntries = {{
      {"Relu", [](Val x, double, double) { return max(x, 0); }},
      {"Tanh", [](Val x, double, double) { return apply(kTanh, x); }},
      {"Sigmoid", [](Val x, double, double) { return apply(kSigmoid, x); }},
      {"Softsign", [](Val x, double, double) { return x / (apply(kAbs, x) + 1); }},
      {"Softplus", [](Val x, double, double) { return softplus(x); }},
      {"Elu", [](Val x, double alpha, double) { return elu(x, alpha); }, 1},
      {"LeakyRelu", [](Val x, double alpha, double) { return leaky(x, like(x, alpha)); }, 0.01F},
      {"ThresholdedRelu",
       [](Val x, double alpha, double) { return select(alpha < x, x, like(x, 0)); }, 1},
      {"Affine", [](Val x, double alpha, double beta) { return x * alpha + beta; }, 1, 0},
      {"ScaledTanh",
       [](Val x, double alpha, double beta) { return apply(kTanh, x * beta) * alpha; }, 1, 1},
      {"HardSigmoid", hard_sigmoid, 0.2F, 0.5F},
      {"Clip", [](Val x, double low, double high) { return min(max(x, low), high); }, -INFINITY,
       INFINITY},
  }};
  const auto* entry = std::ranges::find_if(
      kEntries, [&](const Entry& known) { return strcasecmp(known.name, cat(name).c_str()) == 0; });
  if (entry == kEntries.end()) Call::refuse("activation", name);
  const auto take = [](std::span<const float>& list, std::optional<float> fallback) {
    return fallback && !list.empty() ? std::exchange(list, list.subspan(1))[0]
                                     : fallback.value_or(0);
  };
  const float alpha = take(alphas, entry->alpha);
  const float beta = take(betas, entry->beta);
  return [=](Val x) { return entry->formula(x, alpha, beta); };
}

std::vector<Operator> elementwise_operators() {
  return {
      {"Abs", unary<kAbs>},
      {"Acos", unary<kAcos>},
      {"Acosh", unary<kAcosh>},
      {"Add", binary<kAdd>},
      {"And", binary<kAnd>},
      {"Asin", unary<kAsin>},
      {"Asinh", unary<kAsinh>},
      {"Atan", unary<kAtan>},
      {"Atanh", unary<kAtanh>},
      {"BitCast",
       [](Call& call) { return Vals{reinterpret(call[0], dtype_of_code(call.integer("to")))}; }},
      {"BitShift", bit_shift},
      {"BitwiseAnd", binary<kAnd>},
      {"BitwiseNot",
       [](Call& call) { return Vals{call[0] ^ cast(literal(call.graph(), -1), call[0]->type)}; }},
      {"BitwiseOr", binary<kOr>},
      {"BitwiseXor", binary<kXor>},
      {"Cast", [](Call& call) { return cast_to(call, dtype_of_code(call.integer("to"))); }},
      {"CastLike", [](Call& call) { return cast_to(call, call[1]->type); }},
      {"Ceil", unary<kCeil>},
      {"Celu", formula<celu>},
      {"Clip", clip},
      {"Cos", unary<kCos>},
      {"Cosh", unary<kCosh>},
      {"Div", binary<kDiv>},
      {"Dropout", dropout},
      {"Elu", formula<elu>},
      {"Equal", binary<kEqual>},
      {"Erf", unary<kErf>},
      {"Exp", unary<kExp>},
      {"Floor", unary<kFloor>},
      {"Gelu", formula<gelu>},
      {"Greater", reversed<kLess>},
      {"GreaterOrEqual", reversed<kLessEqual>},
      {"HardSigmoid", formula<hard_sigmoid>},
      {"HardSwish", formula<hard_swish>},
      {"Identity", [](Call& call) { return Vals{call.any(0) ? call.any(0) : call[0]}; }},
      {"IsInf", is_inf},
      {"IsNaN", [](Call& call) { return Vals{logical_not(equal(call[0], call[0]))}; }},
      {"LeakyRelu", formula<leaky_relu>},
      {"Less", binary<kLess>},
      {"LessOrEqual", binary<kLessEqual>},
      {"Log", unary<kLog>},
      {"Max", variadic<kMax>},
      {"Mean",
       [](Call& call) {
         return Vals{variadic<kAdd>(call)[0] / static_cast<double>(call.input_count())};
       }},
      {"Min", variadic<kMin>},
      {"Mish", formula<mish>},
      {"Mod", mod},
      {"Mul", binary<kMul>},
      {"Neg", unary<kNeg>},
      {"Not", [](Call& call) { return Vals{logical_not(call[0])}; }},
      {"Or", binary<kOr>},
      {"Pow", pow},
      {"PRelu", formula<prelu>},
      {"Reciprocal", [](Call& call) { return Vals{1 / call[0]}; }},
      {"Relu", [](Call& call) { return Vals{max(call[0], 0)}; }},
      {"Round", unary<kRound>},
      {"Selu", formula<selu>},
      {"Shrink", formula<shrink>},
      {"Sigmoid", unary<kSigmoid>},
      {"Sign", formula<sign>},
      {"Sin", unary<kSin>},
      {"Sinh", unary<kSinh>},
      {"Softplus", formula<softplus>},
      {"Softsign", formula<softsign>},
      {"Sqrt", unary<kSqrt>},
      {"Sub", binary<kSub>},
      {"Sum", variadic<kAdd>},
      {"Swish", formula<swish>},
      {"Tan", unary<kTan>},
      {"Tanh", unary<kTanh>},
      {"ThresholdedRelu", formula<thresholded_relu>},
      {"Where", [](Call& call) { return Vals{select(call[0], call[1], call[2])}; }},
      {"Xor", binary<kXor>},
      {"BiasGelu", formula<bias_gelu>, kMicrosoft},
      {"FastGelu", formula<fast_gelu>, kMicrosoft},
      {"Gelu", unary<kGelu>, kMicrosoft},
      {"QuickGelu", formula<quick_gelu>, kMicrosoft},
  };
}

}  // namespace corten::onnx
