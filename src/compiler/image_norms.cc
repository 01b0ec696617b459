// Normalises a convolution's channels-last image where it lies, instead of as planes.
#include "compiler/passes.h"
#include "compiler/pattern.h"

namespace corten::compiler {
namespace {

// Whether a convolution makes it, or a few steps after one that keep its layout.
bool comes_from_convolution(const Value* image, int most_steps) {
  const Node* node = image->producer;
  if (node == nullptr) return false;
  if (node->as<op::Conv>() != nullptr) return true;
  const bool keeps_layout = node->as<op::Map>() != nullptr || node->as<op::Pool>() != nullptr ||
                            node->as<op::Blend>() != nullptr || node->as<op::Concat>() != nullptr;
  return keeps_layout && most_steps > 0 &&
         std::ranges::any_of(node->inputs, [&](const Value* input) {
           return input->rank() == image->rank() && comes_from_convolution(input, most_steps - 1);
         });
}

Val before_reshape(Val x) {
  return x->producer != nullptr && x->producer->as<op::Reshape>() != nullptr
             ? Val(x->producer->inputs[0])
             : x;
}

bool is_moment(Val x) {
  const Node* source = behind_views(x.get())->producer;
  return source != nullptr && source->as<op::Moments>() != nullptr;
}

// A norm over [images, groups, the rest] becomes moments, and a map that what follows can join.
Val apply_moments(const Node& node, const op::Norm& norm) {
  constexpr int64_t kFewestChannels = 8;
  constexpr int kMostSteps = 5;
  const Val rows = node.inputs[0];
  const Val x = before_reshape(rows);
  if (!norm.centred || (node.inputs.size() > 1 && !norm.is_by_row) || rows->rank() != 3 ||
      x->rank() < 3 || rows->dim(0) != x->dim(0) ||
      !graph::constants_of({rows->dim(1), x->dim(1)})) {
    return {};
  }
  const int64_t groups = rows->dim(1).constant();
  const int64_t channels = x->dim(1).constant();
  if (channels < kFewestChannels || groups == 0 || channels % groups != 0 ||
      (norm.has_scale && !is_finite(node.inputs[1])) ||
      !comes_from_convolution(x.get(), kMostSteps)) {
    return {};
  }
  const Val moments =
      emit(x.graph(), op::Moments{groups, norm.epsilon}, {x}, x->type, {3, x->dim(0), channels});
  Shape shape(x->rank(), 1);
  std::copy_n(x->shape.begin(), 2, shape.begin());
  const auto moment = [&](int index) { return reshape(slice(moments, 0, index, 1), shape); };
  const auto by_channel = [&](Val by_group) {
    return along(broadcast_to(reshape(by_group, {groups, 1}), {groups, channels / groups}), 1,
                 x->rank());
  };
  Val factor = moment(1);
  Val offset = moment(2);
  if (norm.has_scale) {
    factor = factor * by_channel(node.inputs[1]);
    offset = offset * by_channel(node.inputs[1]);
  }
  if (norm.has_bias) offset = offset + by_channel(node.inputs.back());
  return reshape((x - moment(0)) * factor + offset, rows->shape);
}

Val undo_reshape(const Node& node) {
  const Val source = before_reshape(node.inputs[0]);
  return source->shape == node.outputs[0]->shape ? source : Val();
}

// Moves each channel's further scales and biases into the factor and the offset.
class AffineMerger {
 public:
  Val operator()(const Node& node) {
    if (!match_.find(node, {scaled_, shifted_}) || !is_moment(match_[centre_])) return {};
    const Val other = match_[other_];
    const Val centred = match_[centred_];
    if (!is_finite(other) || other->rank() > centred->rank() ||
        !varies_only_along(other, centred->shape, 1)) {
      return {};
    }
    return match_[scaled_] ? centred * (match_[factor_] * other) + match_[offset_] * other
                           : centred * match_[factor_] + (match_[offset_] + other);
  }

 private:
  Pattern centre_ = any();
  Pattern factor_ = any();
  Pattern offset_ = any();
  Pattern other_ = any();
  Pattern centred_ = any() - centre_;
  Pattern normed_ = centred_ * factor_ + offset_;
  Pattern scaled_ = normed_ * other_;
  Pattern shifted_ = normed_ + other_;
  Match match_;
};

}  // namespace

void normalize_images_in_place(Graph& graph) {
  rewrite(graph, [merge = AffineMerger()](const Node& node) mutable {
    if (const auto* norm = node.as<op::Norm>()) return apply_moments(node, *norm);
    return node.as<op::Reshape>() != nullptr ? undo_reshape(node) : merge(node);
  });
}

}  // namespace corten::compiler
