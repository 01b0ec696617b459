// Moves elementwise work back across the views that part it from a product.
#include <ranges>

#include "compiler/passes.h"
#include "compiler/windows.h"

namespace corten::compiler {
namespace {

// Whether a product makes it, or a few operations on one, that nothing else needs. The norm of an
// image's channels takes a scale and a bias as a product does.
bool follows_product(const Value* value, const Node& user, int most_operations, bool is_image) {
  if (sole_producer<op::Conv>(value, user) != nullptr) return true;
  if (sole_producer<op::MatMul>(value, user) != nullptr) return true;
  if (is_image && sole_producer<op::Norm>(value, user) != nullptr) return true;
  const Node* map = most_operations > 0 ? sole_producer<op::Map>(value, user) : nullptr;
  return map != nullptr && std::ranges::any_of(map->inputs, [&](const Value* input) {
           return input->shape == value->shape &&
                  follows_product(input, user, most_operations - 1, is_image);
         });
}

// Images are channels-last in memory, so undoing this view leaves another image's rows dense.
bool makes_image(const Node& view) {
  const auto* transpose = view.as<op::Transpose>();
  const int rank = view.outputs[0]->rank();
  return transpose != nullptr && rank >= 4 && transpose->order == inverse(channels_last(rank));
}

Val hoist_over(const Node& node, const Value* viewed) {
  constexpr size_t kMostViews = 12;
  constexpr int kMostOperations = 3;
  std::vector<const Node*> views;
  Value* source = nullptr;
  for (const Value* at = viewed; views.size() < kMostViews; at = source) {
    const Node* view = sole_producer<op::Reshape>(at, node);
    if (view == nullptr) view = sole_producer<op::Transpose>(at, node);
    if (view == nullptr) break;
    views.push_back(view);
    source = view->inputs[0];
  }
  const bool is_image = views.size() == 1 && makes_image(*views[0]);
  if (views.empty() || !follows_product(source, node, kMostOperations, is_image)) return {};
  const auto is_scalar = [](const Value* input) { return input->count() == 1; };
  const auto can_go = [&](const Value* input) {
    return input == viewed || is_scalar(input) || (is_image && input->rank() + 1 >= viewed->rank());
  };
  if (!std::ranges::all_of(node.inputs, can_go)) return {};

  Vals inputs;
  for (Value* input : node.inputs) {
    inputs.push_back(input == viewed                  ? Val(source)
                     : is_scalar(input)               ? reshape(input, {})
                     : input->rank() < viewed->rank() ? graph::move_axis(input, 0, -1)
                                                      : graph::move_axis(input, 1, -1));
  }
  Val result = emit(*viewed->graph, node.op, inputs, viewed->type, source->shape);
  for (const Node* view : views | std::views::reverse) {
    result = emit(*viewed->graph, view->op, {result}, viewed->type, view->outputs[0]->shape);
  }
  return result;
}

Val hoist(const Node& node) {
  if (node.as<op::Map>() == nullptr || node.has_effect()) return {};
  const Value* output = node.outputs[0];
  for (const Value* input : node.inputs) {
    if (input->type != DType::kFloat32 || output->type != input->type ||
        input->shape != output->shape) {
      continue;
    }
    if (const Val found = hoist_over(node, input)) return found;
  }
  return {};
}

}  // namespace

void hoist_maps(Graph& graph) { rewrite(graph, hoist); }

}  // namespace corten::compiler
