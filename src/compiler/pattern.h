// A small matcher, so that a fusion can be written as its formula.
#pragma once

#include <memory>

#include "compiler/rewrite.h"

namespace corten::compiler {

// A pattern that appears twice in a formula must match the same value both times.
class Pattern {
 public:
  using ValueTest = std::function<bool(Val)>;
  using NodeTest = std::function<bool(const Node&)>;

  struct Definition {
    ValueTest value_test;  // for a leaf
    NodeTest node_test;    // otherwise
    std::vector<Pattern> operands;
    bool commutes = false;
  };

  explicit Pattern(Definition definition)
      : definition_(std::make_shared<Definition>(std::move(definition))) {}

  // A one-element constant equal to `value`, to float32's precision.
  Pattern(double value);

  const Definition* operator->() const { return definition_.get(); }
  bool operator==(const Pattern&) const = default;

 private:
  std::shared_ptr<const Definition> definition_;
};

Pattern any();
Pattern any_scalar();  // a one-element constant
Pattern node_that(Pattern::NodeTest test, std::vector<Pattern> operands);
Pattern map_of(MapOp op, std::vector<Pattern> operands);

template <class Op>
Pattern node_of(std::vector<Pattern> operands) {
  return node_that([](const Node& node) { return node.as<Op>() != nullptr; }, std::move(operands));
}

inline Pattern operator+(const Pattern& a, const Pattern& b) { return map_of(MapOp::kAdd, {a, b}); }
inline Pattern operator-(const Pattern& a, const Pattern& b) { return map_of(MapOp::kSub, {a, b}); }
inline Pattern operator*(const Pattern& a, const Pattern& b) { return map_of(MapOp::kMul, {a, b}); }
inline Pattern operator/(const Pattern& a, const Pattern& b) { return map_of(MapOp::kDiv, {a, b}); }

// A map lists an input once, however often its instruction names it; this gives each operand.
std::vector<Value*> operands_of(const Node& node);

class Match {
 public:
  // Tries each formula on the node's output. A match counts only if nothing outside it uses one of
  // its inner values, so that a fusion never leaves the work to be done twice.
  bool find(const Node& root, std::initializer_list<Pattern> formulas);

  // Null for a pattern that the formula found does not have.
  Val operator[](const Pattern& pattern) const;

 private:
  using Goal = std::pair<Pattern, Value*>;

  bool solve(std::vector<Goal> goals, const Node& root);
  bool is_closed(const Node& root) const;

  std::vector<Goal> bound_;
};

}  // namespace corten::compiler
