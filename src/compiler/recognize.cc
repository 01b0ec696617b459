#include <cmath>
#include <numbers>

#include "compiler/attention_rule.h"
#include "compiler/passes.h"
#include "compiler/pattern.h"

namespace corten::compiler {
namespace {

constexpr double kRoot2 = std::numbers::sqrt2;

Pattern along_one_axis(ReduceOp op, const Pattern& x) {
  return node_that(
      [op](const Node& node) {
        const auto* reduce = node.as<op::Reduce>();
        return reduce != nullptr && reduce->op == op && std::ranges::count(reduce->axes, true) == 1;
      },
      {x});
}

int axis_of(Val reduced) {
  const std::vector<bool>& axes = reduced->producer->as<op::Reduce>()->axes;
  return static_cast<int>(std::ranges::find(axes, true) - axes.begin());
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

// Along the last axis, or along an image's channels, which are last in memory.
Rule norm_rule() {
  const Pattern x = any();
  const Pattern epsilon = any_scalar();
  const Pattern mean = along_one_axis(ReduceOp::kMean, x);
  const Pattern centred = x - mean;
  const Pattern variance = along_one_axis(ReduceOp::kMean, centred * centred);
  const Pattern power = along_one_axis(ReduceOp::kMean, x * x);
  const auto root = [&](const Pattern& y) { return map_of(MapOp::kSqrt, {y + epsilon}); };
  return [=, a = centred / root(variance), b = centred * (1 / root(variance)), c = x / root(power),
          d = x * (1 / root(power))](const Node& node) {
    Match match;
    if (!match.find(node, {a, b, c, d}) || !is_float32_like(match[x], node)) return Val();
    const bool is_centred = static_cast<bool>(match[centred]);
    const int axis = axis_of(match[is_centred ? variance : power]);
    if ((is_centred && axis != axis_of(match[mean])) ||
        (axis != 1 && axis != match[x]->rank() - 1)) {
      return Val();
    }
    const auto small = static_cast<float>(*scalar_of(match[epsilon]));
    return move_axis(norm(move_axis(match[x], axis, -1), -1, small, is_centred), -1, axis);
  };
}

Rule softmax_rule() {
  const Pattern x = any();
  const Pattern largest = along_one_axis(ReduceOp::kMax, x);
  const Pattern e = map_of(MapOp::kExp, {x - largest});
  const Pattern sum = along_one_axis(ReduceOp::kSum, e);
  return [=, formula = e / sum](const Node& node) {
    Match match;
    return match.find(node, {formula}) && is_float32_like(match[x], node) &&
                   axis_of(match[largest]) == axis_of(match[sum])
               ? softmax(match[x], axis_of(match[sum]))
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
