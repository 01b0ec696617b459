#include <cmath>
#include <numbers>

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

// Exporters scale the queries, the keys, the scores, or several of them.
class AttentionRule {
 public:
  Val operator()(const Node& node) {
    if (!match_.find(node, {guarded_, plain_}) || node.outputs[0]->type != DType::kFloat32) {
      return {};
    }
    const bool nan_to_zero = static_cast<bool>(match_[is_nan_]);
    const Val v = match_[v_];
    const Val scores = match_[scores_];
    if (scores->uses != 1 || scores->producer == nullptr) return {};
    const Node& last = *scores->producer;
    if (match_.find(last, {filled_, kept_}) && *scalar_of(match_[factor_]) <= -1) {
      const Val fill = match_[factor_];
      const Val mask = match_[filled_] ? select(match_[b_], fill, like(fill, 0))
                                       : select(match_[b_], like(fill, 0), fill);
      return fuse(node, match_[a_], mask, v, nan_to_zero, true);
    }
    if (!match_.find(last, {masked_})) return fuse(node, scores, {}, v, nan_to_zero);
    const Val a = match_[a_];
    const Val b = match_[b_];
    const Val fused = fuse(node, a, b, v, nan_to_zero);
    return fused ? fused : fuse(node, b, a, v, nan_to_zero);
  }

 private:
  // Looks through multiplications by a constant, and gathers them in `scale`.
  Val unscaled(Val x, const Node& user, double& scale) {
    while (sole_producer<op::Map>(x.get(), user) != nullptr &&
           match_.find(*x->producer, {times_, over_}) && match_[a_]->shape == x->shape) {
      const double factor =
          match_[over_] ? 1 / *scalar_of(match_[factor_]) : *scalar_of(match_[factor_]);
      if (!std::isnormal(static_cast<float>(scale * factor))) break;
      scale *= factor;
      x = match_[a_];
    }
    return x;
  }

  Val fuse(const Node& root, Val scores, Val mask, Val v, bool nan_to_zero,
           bool mask_replaces = false) {
    double scale = 1;
    const Node* product = sole_producer<op::MatMul>(unscaled(scores, root, scale).get(), root);
    if (product == nullptr) return {};
    Vals inputs = {unscaled(product->inputs[0], root, scale),
                   unscaled(product->inputs[1], root, scale), v};
    if (mask) inputs.push_back(mask);
    const Value* result = root.outputs[0];
    const Shape shape = in_groups(inputs, result->shape);
    return emit(*result->graph,
                op::Attention{static_cast<float>(scale), nan_to_zero, mask_replaces}, inputs,
                result->type, shape);
  }

  // The [batch, groups, heads of a group, keys, size] that `x` joins into its heads; else null.
  static Val before_joining(Val x) {
    const Node* node = x->producer;
    if (node == nullptr || node->as<op::Reshape>() == nullptr || x->rank() != 4) return {};
    const Val parts = node->inputs[0];
    return parts->rank() == 5 && Shape{parts->dim(0), parts->dim(1) * parts->dim(2), parts->dim(3),
                                       parts->dim(4)} == x->shape
               ? parts
               : Val();
  }

  // Where heads share their keys and values, splits the axis of heads, so that those need not be
  // repeated. Returns the result's shape.
  static Shape in_groups(Vals& inputs, const Shape& shape) {
    const auto* turn =
        inputs[1]->producer != nullptr ? inputs[1]->producer->as<op::Transpose>() : nullptr;
    if (turn == nullptr || turn->order != std::vector{0, 1, 3, 2} || shape.size() != 4) {
      return shape;
    }
    const Val keys = before_joining(inputs[1]->producer->inputs[0]);
    const Val values = before_joining(inputs[2]);
    const auto has_heads = [&](Val x) {
      return x->rank() == 4 && (x->dim(1) == shape[1] || x->dim(1) == 1);
    };
    if (!keys || !values || keys->dim(1) != values->dim(1) || keys->dim(2) != values->dim(2) ||
        inputs[2]->dim(1) != shape[1] ||
        !std::ranges::all_of(inputs, [&](Val x) { return x->rank() < 3 || has_heads(x); })) {
      return shape;
    }
    const auto split = [&](Shape sizes) {
      const bool is_shared = sizes[1] == 1;
      sizes[1] = is_shared ? 1 : keys->dim(2);
      sizes.insert(sizes.begin() + 1, is_shared ? 1 : keys->dim(1));
      return sizes;
    };
    inputs[1] = move_axis(keys, -1, -2);
    inputs[2] = values;
    for (Val& x : inputs) x = x->rank() == 4 ? reshape(x, split(x->shape)) : x;
    return split(shape);
  }

  Pattern a_ = any();
  Pattern b_ = any();
  Pattern v_ = any();
  Pattern scores_ = any();
  Pattern factor_ = any_scalar();
  Pattern times_ = a_ * factor_;
  Pattern over_ = a_ / factor_;
  Pattern masked_ = a_ + b_;
  Pattern filled_ = map_of(MapOp::kSelect, {b_, factor_, a_});
  Pattern kept_ = map_of(MapOp::kSelect, {b_, a_, factor_});
  Pattern weights_ = node_of<op::Softmax>({scores_});
  Pattern is_nan_ = map_of(MapOp::kXor, {map_of(MapOp::kEqual, {weights_, weights_}), 1});
  Pattern plain_ = node_of<op::MatMul>({weights_, v_});
  Pattern guarded_ = node_of<op::MatMul>({map_of(MapOp::kSelect, {is_nan_, 0.0, weights_}), v_});
  Match match_;
};

}  // namespace

void recognize_layers(Graph& graph) {
  const std::array<Rule, 5> rules = {gelu_rule(), activation_rule(), norm_rule(), softmax_rule(),
                                     AttentionRule()};
  rewrite(graph, [&](const Node& node) {
    for (const Rule& rule : rules) {
      if (const Val found = rule(node)) return found;
    }
    return Val();
  });
}

}  // namespace corten::compiler
