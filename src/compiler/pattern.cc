#include "compiler/pattern.h"

#include <cmath>
#include <map>
#include <set>

namespace corten::compiler {
namespace {

Pattern leaf(Pattern::ValueTest test) { return Pattern({std::move(test), {}, {}}); }

}  // namespace

std::vector<Value*> operands_of(const Node& node) {
  const auto* map = node.as<op::Map>();
  if (map == nullptr) return node.inputs;
  std::vector<Value*> operands(traits_of(map->code[0].op).operands);
  for (size_t index = 0; index < operands.size(); ++index) {
    operands[index] = node.inputs[map->code[0].args[index]];
  }
  return operands;
}

Pattern::Pattern(double value)
    : Pattern(leaf([value](Val x) {
        return std::abs(scalar_of(x).value_or(NAN) - value) <= 2e-7 * std::abs(value);
      })) {}

Pattern any() {
  return leaf([](Val) { return true; });
}

Pattern any_scalar() {
  return leaf([](Val x) { return scalar_of(x).has_value(); });
}

Pattern node_that(Pattern::NodeTest test, std::vector<Pattern> operands) {
  return Pattern({{}, std::move(test), std::move(operands)});
}

Pattern map_of(MapOp op, std::vector<Pattern> operands) {
  const auto test = [op](const Node& node) {
    const auto* map = node.as<op::Map>();
    return map != nullptr && map->code.size() == 1 && map->code[0].op == op;
  };
  return Pattern(
      {{}, test, std::move(operands), op == MapOp::kAdd || op == MapOp::kMul || op == MapOp::kXor});
}

bool Match::find(const Node& root, std::initializer_list<Pattern> formulas) {
  bound_.clear();
  return std::ranges::any_of(formulas, [&](const Pattern& formula) {
    return formula->node_test(root) && solve({{formula, root.outputs[0]}}, root);
  });
}

Val Match::operator[](const Pattern& pattern) const {
  const auto found = std::ranges::find(bound_, pattern, &Goal::first);
  return found != bound_.end() ? found->second : nullptr;
}

// Meets the last goal and then the rest, backing up if they fail.
bool Match::solve(std::vector<Goal> goals, const Node& root) {
  if (goals.empty()) return is_closed(root);
  const auto [pattern, value] = goals.back();
  goals.pop_back();
  if (const Val known = (*this)[pattern]) return known == value && solve(std::move(goals), root);

  const Node* node = value->producer;
  std::vector<Value*> operands;
  if (pattern->value_test) {
    if (!pattern->value_test(value)) return false;
  } else {
    if (node == nullptr || node->region != root.region || !pattern->node_test(*node)) return false;
    operands = operands_of(*node);
    if (operands.size() != pattern->operands.size()) return false;
  }
  bound_.emplace_back(pattern, value);
  for (int order = 0; order < (pattern->commutes ? 2 : 1);
       ++order, std::ranges::reverse(operands)) {
    std::vector<Goal> next = goals;
    for (size_t index = 0; index < operands.size(); ++index) {
      next.emplace_back(pattern->operands[index], operands[index]);
    }
    if (solve(std::move(next), root)) return true;
  }
  bound_.pop_back();
  return false;
}

bool Match::is_closed(const Node& root) const {
  std::set<const Node*> nodes;
  for (const auto& [pattern, value] : bound_) {
    if (pattern->node_test) nodes.insert(value->producer);
  }
  std::map<const Value*, int> inner_uses;
  for (const Node* node : nodes) {
    for (const Value* input : node->inputs) ++inner_uses[input];
  }
  return std::ranges::all_of(nodes, [&](const Node* node) {
    return node == &root || node->outputs[0]->uses == inner_uses[node->outputs[0]];
  });
}

}  // namespace corten::compiler
