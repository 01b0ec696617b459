#include <cmath>
#include <numbers>

#include "compiler/attention_rule.h"
#include "compiler/passes.h"
#include "compiler/pattern.h"

namespace corten::compiler {
namespace {

constexpr double kRoot2 = std::numbers::sqrt2;

Pattern last_axis(ReduceOp op, const Pattern& x) {
  return node_that(
      [op](const Node& node) {
        const auto* reduce = node.as<op::Reduce>();
        return reduce != nullptr && reduce->op == op &&
               std::ranges::count(reduce->axes, true) == 1 && reduce->axes.back();
      },
      {x});
}

// A constant of one element may still have more axes than `x`.
bool is_float32_like(Val x, const Node& root) {
  return x->type == DType::kFloat32 && x->shape == root.outputs[0]->shape;
}

Rule gelu_rule() {
  const Pattern x = any();
  const Pattern quotient = map_of(MapOp::kErf, {x / kRoot2}) + 1;
  const Pattern product = map_of(MapOp::kErf, {x * (1 / kRoot2)}) + 1;
  return [x, a = x * quotient * 0.5, b = x * (quotient * 0.5), c = x * 0.5 * quotient,
          d = x * product * 0.5, e = x * (product * 0.5), f = x * 0.5 * product](const Node& node) {
    Match match;
    return match.find(node, {a, b, c, d, e, f}) && is_float32_like(match[x], node)
               ? graph::map(MapOp::kGelu, {match[x]})
               : Val();
  };
}

Rule activation_rule() {
  const Pattern x = any();
  const Pattern ramp = map_of(MapOp::kMin, {map_of(MapOp::kMax, {x * (1.0 / 6) + 0.5, 0.0}), 1});
  const Pattern shifted_ramp = map_of(MapOp::kMin, {map_of(MapOp::kMax, {x + 3, 0.0}), 6});
  const Pattern step =
      map_of(MapOp::kTanh, {(x + x * x * x * 0.044715) * (kTanhGeluLinear / 2)}) + 1;
  const std::vector<std::pair<MapOp, Pattern>> formulas = {
      {MapOp::kSilu, x * map_of(MapOp::kSigmoid, {x})},
      {MapOp::kHardSwish, x * ramp},
      {MapOp::kHardSwish, x * shifted_ramp / 6},
      {MapOp::kTanhGelu, x * 0.5 * step},
      {MapOp::kTanhGelu, x * (step * 0.5)}};
  return [x, formulas](const Node& node) {
    Match match;
    for (const auto& [op, formula] : formulas) {
      if (match.find(node, {formula}) && is_float32_like(match[x], node)) {
        return graph::map(op, {match[x]});
      }
    }
    return Val();
  };
}

Rule norm_rule() {
  const Pattern x = any();
  const Pattern epsilon = any_scalar();
  const Pattern centred = x - last_axis(ReduceOp::kMean, x);
  const auto deviation = [&](const Pattern& y) {
    return map_of(MapOp::kSqrt, {last_axis(ReduceOp::kMean, y * y) + epsilon});
  };
  return [x, epsilon, centred, a = centred / deviation(centred),
          b = centred * (1 / deviation(centred)), c = x / deviation(x),
          d = x * (1 / deviation(x))](const Node& node) {
    Match match;
    if (!match.find(node, {a, b, c, d}) || !is_float32_like(match[x], node)) return Val();
    return norm(match[x], -1, static_cast<float>(*scalar_of(match[epsilon])),
                static_cast<bool>(match[centred]));
  };
}

Rule softmax_rule() {
  const Pattern x = any();
  const Pattern e = map_of(MapOp::kExp, {x - last_axis(ReduceOp::kMax, x)});
  return [x, formula = e / last_axis(ReduceOp::kSum, e)](const Node& node) {
    Match match;
    return match.find(node, {formula}) && is_float32_like(match[x], node) ? softmax(match[x], -1)
                                                                          : Val();
  };
}

}  // namespace

void recognize_layers(Graph& graph) {
  const std::array<Rule, 5> rules = {gelu_rule(), activation_rule(), norm_rule(), softmax_rule(),
                                     attention_rule()};
  rewrite(graph, [&](const Node& node) {
    for (const Rule& rule : rules) {
      if (const Val found = rule(node)) return found;
    }
    return Val();
  });
}

}  // namespace corten::compiler
