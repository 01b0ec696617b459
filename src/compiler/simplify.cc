#include "compiler/passes.h"
#include "compiler/pattern.h"
#include "kernels/planar.h"

namespace corten::compiler {
namespace {

class Simplifier {
 public:
  explicit Simplifier(const Graph& graph) : has_lone_window_(has_lone_window(graph.main)) {}

  Val operator()(const Node& node) {
    if (match_.find(node, {power_})) return expand_power(match_[x_], *scalar_of(match_[exponent_]));
    if (match_.find(node, {regrouped_})) return ungroup_transpose(node);
    if (const auto* outer = node.as<op::Transpose>()) return merge_transposes(node, *outer);
    if (const auto* conv = node.as<op::Conv>()) return repeat_channels(node, *conv);
    if (const auto* pool = node.as<op::Pool>()) {
      return pool->op == PoolOp::kMax ? separate_axes(node, *pool) : average_first(node, *pool);
    }
    return {};
  }

 private:
  static Val expand_power(Val x, double exponent) {
    return exponent == 1 ? x : exponent == 2 ? x * x : exponent == 3 ? x * x * x : Val();
  }

  // PyTorch swaps the last two axes by merging the others, transposing and splitting them again.
  Val ungroup_transpose(const Node& node) const {
    const Val x = match_[x_];
    const Val merged = match_[merged_];
    const int rank = x->rank();
    if (rank < 3 ||
        match_[swapped_]->producer->as<op::Transpose>()->order != std::vector{0, 2, 1} ||
        merged->dim(1) != x->dim(-2) || merged->dim(2) != x->dim(-1)) {
      return {};
    }
    Shape swapped = x->shape;
    std::swap(swapped[rank - 2], swapped[rank - 1]);
    return swapped == node.outputs[0]->shape ? move_axis(x, -1, -2) : Val();
  }

  // With several outputs to a channel, repeating the channels makes a convolution depthwise. One
  // that stays in planes needs no such thing.
  Val repeat_channels(const Node& node, op::Conv conv) const {
    const Value* output = node.outputs[0];
    const Dim each = floor_div(output->dim(1), conv.groups);
    const bool stays = has_lone_window_ && node.inputs[0]->producer == nullptr &&
                       output->dim(-1).facts().high >= kernels::kShortestLine &&
                       conv.window.back().stride <= kernels::kMaxLineStride;
    if (stays || conv.groups <= op::kMostPlanes || node.inputs[0]->type != DType::kFloat32 ||
        node.inputs[1]->dim(1) != 1 || !each.is_constant() || each.constant() < 2 ||
        each.constant() >= kernels::kPanelCols) {
      return {};
    }
    const Val pixels = unsqueeze(move_axis(node.inputs[0], 1, -1), -1);
    Shape repeated = pixels->shape;
    repeated.back() = each;
    Shape joined(repeated.begin(), repeated.end() - 1);
    joined.back() = output->dim(1);
    conv.groups = checked_mul(conv.groups, each.constant());
    return emit(*output->graph, conv,
                {move_axis(reshape(broadcast_to(pixels, repeated), joined), -1, 1), node.inputs[1]},
                output->type, output->shape);
  }

  // Large windows that overlap share their maxima along the last axis.
  static Val separate_axes(const Node& node, op::Pool outer) {
    const auto overlaps = [](const op::WindowAxis& axis) {
      return axis.taps / 4 >= axis.stride && axis.dilation == 1;
    };
    if (outer.window.size() < 2 || !std::ranges::all_of(outer.window, overlaps)) return {};
    op::Pool lines{std::vector<op::WindowAxis>(outer.window.size()), outer.op};
    std::swap(lines.window.back(), outer.window.back());
    const Value* output = node.outputs[0];
    Shape shape = node.inputs[0]->shape;
    shape.back() = output->shape.back();
    const Val across = emit(*output->graph, lines, {node.inputs[0]}, output->type, shape);
    return emit(*output->graph, outer, {across}, output->type, output->shape);
  }

  // A pointwise convolution commutes with an average, which leaves it fewer pixels.
  Val average_first(const Node& node, const op::Pool& pool) {
    const auto shrinks = [](const op::WindowAxis& axis) { return axis.stride > 1; };
    const auto is_whole = [](const op::WindowAxis& axis) {
      return axis.pad_before == 0 && axis.pad_after == 0;
    };
    const auto keeps_pixels = [](const op::WindowAxis& axis) {
      return axis.is_pointwise() && axis.stride == 1;
    };
    if ((pool.op != PoolOp::kAverage && pool.op != PoolOp::kAverageWithPadding) ||
        std::ranges::none_of(pool.window, shrinks) || !std::ranges::all_of(pool.window, is_whole) ||
        !match_.find(node, {averaged_, averaged_with_bias_})) {
      return {};
    }
    const Node& conv = *match_[mixed_]->producer;
    const Val bias = match_[bias_];
    const Shape& shape = node.outputs[0]->shape;
    if (!std::ranges::all_of(conv.as<op::Conv>()->window, keeps_pixels) ||
        match_[x_]->type != DType::kFloat32 || match_[mixed_]->shape != node.inputs[0]->shape ||
        (bias && !varies_only_along(bias, shape, 1))) {
      return {};
    }
    Shape pooled = shape;
    pooled[1] = match_[x_]->dim(1);
    Graph& graph = *node.outputs[0]->graph;
    const Val fewer = emit(graph, pool, {match_[x_]}, DType::kFloat32, pooled);
    graph.continue_from(conv);
    const Val mixed = emit(graph, conv.op, {fewer, match_[weights_]}, DType::kFloat32, shape);
    return bias ? mixed + bias : mixed;
  }

  static Val merge_transposes(const Node& node, const op::Transpose& outer) {
    const Node* before = node.inputs[0]->producer;
    const auto* inner = before != nullptr ? before->as<op::Transpose>() : nullptr;
    if (inner == nullptr) return {};
    std::vector<int64_t> order;
    for (const int axis : outer.order) order.push_back(inner->order[axis]);
    return graph::transpose(before->inputs[0], order);
  }

  Pattern x_ = any();
  Pattern exponent_ = any_scalar();
  Pattern power_ = map_of(MapOp::kPow, {x_, exponent_});
  Pattern merged_ = node_of<op::Reshape>({x_});
  Pattern swapped_ = node_of<op::Transpose>({merged_});
  Pattern regrouped_ = node_of<op::Reshape>({swapped_});
  Pattern weights_ = any();
  Pattern bias_ = any();
  Pattern mixed_ = node_of<op::Conv>({x_, weights_});
  Pattern averaged_ = node_of<op::Pool>({mixed_});
  Pattern averaged_with_bias_ = node_of<op::Pool>({mixed_ + bias_});
  Match match_;
  bool has_lone_window_;
};

}  // namespace

void simplify(Graph& graph) { rewrite(graph, Simplifier(graph)); }

}  // namespace corten::compiler
