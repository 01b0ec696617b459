#include "graph/graph.h"

#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "corten/tensor.h"

namespace corten::graph {

Dim Value::dim(int axis) const {
  if (axis < -rank() || axis >= rank()) {
    fail(ErrorKind::kInvalidModel, "a tensor of rank ", rank(), " has no axis ", axis);
  }
  return shape[axis < 0 ? axis + rank() : axis];
}

std::vector<Region*> Node::regions() {
  if (auto* branches = std::get_if<op::If>(&op)) {
    return {&branches->then_branch, &branches->else_branch};
  }
  if (auto* loop = std::get_if<op::Loop>(&op)) return {&loop->body};
  return {};
}

Value* Graph::new_value(DType type, Shape shape) {
  if (shape.size() > kMaxRank) {
    fail(ErrorKind::kUnsupported, "a tensor has ", shape.size(), " axes; the limit is ", kMaxRank);
  }
  return &values_.emplace_back(Value{.graph = this, .type = type, .shape = std::move(shape)});
}

Node* Graph::add(Primitive op, std::vector<Value*> node_inputs, std::vector<Value*> node_outputs) {
  if (nodes_.size() >= kMaxNodes) {
    fail(ErrorKind::kUnsupported, "the model needs more than ", kMaxNodes, " operations");
  }
  Node& node = nodes_.emplace_back(
      Node{std::move(op), std::move(node_inputs), std::move(node_outputs), origin_});
  for (Value* input : node.inputs) ++input->uses;
  for (Value* output : node.outputs) output->producer = &node;
  keep(node);
  return &node;
}

void Graph::keep(Node& node) {
  node.region = scope_->id_;
  scope_->region_.nodes.push_back(&node);
}

std::span<std::byte> Graph::new_bytes(size_t count) {
  stored_bytes_ = checked_add(stored_bytes_, static_cast<int64_t>(count));
  expect_within_limit("the weights", stored_bytes_, memory_limit);
  return storage_.emplace_back(count);
}

void Graph::note_rebuilt_loop() {
  constexpr int kMost = 10'000;
  if (++rebuilt_loops_ > kMost) {
    fail(ErrorKind::kUnsupported, "the model's loops change their values' shapes more than ", kMost,
         " times");
  }
}

void Graph::set_origin(std::string origin) {
  // Nested functions can ask for very many nodes that build nothing.
  if (origins_.size() >= kMaxNodes) {
    fail(ErrorKind::kUnsupported, "the model has more than ", kMaxNodes, " nodes");
  }
  origin_ = origins_.emplace_back(std::move(origin));
}

void Graph::assume(Dim condition) {
  scope_->assumed_.emplace(condition.polynomial(), condition.constant());
}

std::optional<bool> Graph::outcome_of(Dim condition) const {
  if (condition.is_constant()) return condition != 0;
  const Dim opposite = 1 - condition;
  for (const Scope* scope = scope_; scope != nullptr; scope = scope->outer_) {
    if (scope->assumed_.contains({condition.polynomial(), condition.constant()})) return true;
    if (scope->assumed_.contains({opposite.polynomial(), opposite.constant()})) return false;
  }
  return std::nullopt;
}

Graph::Scope::Scope(Graph& graph, Region& region)
    : graph_(graph),
      region_(region),
      outer_(std::exchange(graph.scope_, this)),
      id_(graph.scopes_opened_++) {}

Graph::Scope::~Scope() { graph_.scope_ = outer_; }

}  // namespace corten::graph
