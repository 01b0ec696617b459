#include "compiler/attention_rule.h"

#include <cmath>

#include "compiler/pattern.h"

namespace corten::compiler {
namespace {

// queries x keys * scale + mask, where the mask may be null.
struct Scores {
  Val queries;
  Val keys;
  double scale;
  Val mask{};
};

// What the steps after a value leave possible before it.
struct Reach {
  int steps = 8;
  bool takes_masks = true;
  bool is_regrouped = false;  // then nothing may broadcast the heads
};

std::span<const Dim> batch_of(Val x) { return std::span(x->shape).first(x->rank() - 2); }

// The same matrices along the batch axes of `other`.
Val batched_like(Val x, Val other) {
  Shape shape = other->shape;
  std::copy_n(x->shape.rbegin(), 2, shape.rbegin());
  return reshape(x, std::move(shape));
}

// Exporters scale the queries, the keys, the scores, or several of them. They add several masks,
// and regroup the heads to suit each.
class AttentionRule {
 public:
  Val operator()(const Node& node) {
    if (!match_.find(node, {guarded_, plain_}) || node.outputs[0]->type != DType::kFloat32) {
      return {};
    }
    const bool nan_to_zero = static_cast<bool>(match_[is_nan_]);
    const Val v = match_[v_];
    const Val last = match_[scores_];
    if (last->uses != 1 || last->producer == nullptr) return {};
    const bool mask_replaces =
        match_.find(*last->producer, {filled_, kept_}) && *scalar_of(match_[factor_]) <= -1;
    const std::optional<Scores> scores = mask_replaces ? trace_filled(node) : trace(last, node, {});
    if (!scores) return {};

    Vals inputs = {scores->queries, scores->keys, v};
    if (scores->mask) inputs.push_back(scores->mask);
    const Value* result = node.outputs[0];
    const Shape shape = in_groups(inputs, result->shape);
    return emit(*result->graph,
                op::Attention{static_cast<float>(scores->scale), nan_to_zero, mask_replaces},
                inputs, result->type, shape);
  }

 private:
  // It adds nodes only once it has found the product.
  std::optional<Scores> trace(Val x, const Node& root, Reach reach) {
    if (reach.steps-- == 0) return {};
    double scale = 1;
    const Val bare = unscaled(x, root, scale);
    if (const Node* product = sole_producer<op::MatMul>(bare.get(), root)) {
      const auto has_all_heads = [&](Val operand) {
        return std::ranges::equal(batch_of(operand), batch_of(bare));
      };
      if (reach.is_regrouped && !std::ranges::all_of(product->inputs, has_all_heads)) return {};
      const Val queries = unscaled(product->inputs[0], root, scale);
      const Val keys = unscaled(product->inputs[1], root, scale);
      return Scores{queries, keys, scale};
    }
    if (const Node* view = sole_producer<op::Reshape>(x.get(), root)) {
      return trace_regrouped(view->inputs[0], x, root, reach);
    }
    const Node* map = sole_producer<op::Map>(x.get(), root);
    if (map == nullptr || !match_.find(*map, {masked_, weighted_})) return {};
    const bool adds = static_cast<bool>(match_[masked_]);
    if (adds && !reach.takes_masks) return {};
    reach.takes_masks = adds;
    const Val a = match_[a_];
    const Val b = match_[b_];
    for (const auto& [inner, other] : {std::pair(a, b), std::pair(b, a)}) {
      const bool is_by_query = other->rank() == 0 || other->dim(-1) == 1;
      if (inner->shape != x->shape && (reach.is_regrouped || !adds)) continue;
      std::optional<Scores> found = adds || is_by_query ? trace(inner, root, reach) : std::nullopt;
      if (!found) continue;
      if (adds) {
        found->mask = found->mask ? found->mask + other : other;
      } else {
        found->queries = found->queries * other;
      }
      return found;
    }
    return {};
  }

  std::optional<Scores> trace_regrouped(Val before, Val after, const Node& root, Reach reach) {
    if (std::min(before->rank(), after->rank()) < 2 || before->dim(-1) != after->dim(-1) ||
        before->dim(-2) != after->dim(-2)) {
      return {};
    }
    reach.is_regrouped = true;
    return trace(before, root, reach).transform([&](Scores found) {
      return Scores{
          batched_like(found.queries, after), batched_like(found.keys, after), found.scale,
          found.mask ? batched_like(broadcast_to(found.mask, before->shape), after) : Val()};
    });
  }

  // After a match of `filled_` or `kept_`.
  std::optional<Scores> trace_filled(const Node& root) {
    const Val fill = match_[factor_];
    const Val condition = match_[b_];
    const bool fills_where_true = static_cast<bool>(match_[filled_]);
    return trace(match_[a_], root, {.takes_masks = false}).transform([&](Scores found) {
      found.mask = fills_where_true ? select(condition, fill, like(fill, 0))
                                    : select(condition, like(fill, 0), fill);
      return found;
    });
  }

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
  Pattern weighted_ = a_ * b_;
  Pattern filled_ = map_of(MapOp::kSelect, {b_, factor_, a_});
  Pattern kept_ = map_of(MapOp::kSelect, {b_, a_, factor_});
  Pattern weights_ = node_of<op::Softmax>({scores_});
  Pattern is_nan_ = map_of(MapOp::kXor, {map_of(MapOp::kEqual, {weights_, weights_}), 1});
  Pattern plain_ = node_of<op::MatMul>({weights_, v_});
  Pattern guarded_ = node_of<op::MatMul>({map_of(MapOp::kSelect, {is_nan_, 0.0, weights_}), v_});
  Match match_;
};

}  // namespace

Rule attention_rule() { return AttentionRule(); }

}  // namespace corten::compiler
