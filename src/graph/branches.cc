#include "graph/branches.h"

namespace corten::graph {

Branches::Branches(Graph& graph, Dim condition, const Branch& then_branch,
                   const Branch& else_branch)
    : graph_(graph), condition_(condition) {
  if (const std::optional<bool> known = graph.outcome_of(condition)) {
    regions_[0].results = pointers_of(*known ? then_branch() : else_branch());
    is_single_ = true;
    return;
  }
  std::array<std::optional<ShapeError>, 2> misfits;
  for (const int side : {0, 1}) {
    const Graph::Scope scope(graph, regions_[side]);
    graph.assume(side_is(side));
    misfits[side] = try_shapes(
        [&] { regions_[side].results = pointers_of(side == 0 ? then_branch() : else_branch()); });
  }
  if (misfits[0] && misfits[1]) raise_again(*misfits[0]);
  if (misfits[0] || misfits[1]) {
    const int sound = misfits[0] ? 1 : 0;
    graph.assume(side_is(sound));
    graph.add(op::Require{side_is(sound), {misfits[1 - sound]->what()}}, {});
    for (Node* node : regions_[sound].nodes) graph.keep(*node);
    regions_[0].results = regions_[sound].results;
    is_single_ = true;
  }
  if (results(0).size() != results(1).size()) {
    fail(ErrorKind::kInvalidModel, "the branches have ", results(0).size(), " and ",
         results(1).size(), " outputs");
  }
}

bool Branches::ranks_agree() const {
  return std::ranges::equal(results(0), results(1), {}, &Value::rank, &Value::rank);
}

void Branches::equalize_ranks() {
  if (is_single_) return;
  for (size_t index = 0; index < results(0).size(); ++index) {
    for (const int side : {0, 1}) {
      Value*& result = regions_[side].results[index];
      if (result->rank() >= results(1 - side)[index]->rank()) continue;
      const Graph::Scope scope(graph_, regions_[side]);
      // The 1 is written as the condition, so that the shape is known no sooner than the rank.
      Shape shape = result->shape;
      shape.resize(results(1 - side)[index]->rank(), side_is(side));
      result = reshape(result, std::move(shape)).get();
    }
  }
}

Vals Branches::join() {
  if (is_single_) return {results(0).begin(), results(0).end()};
  Vals outputs;
  for (size_t index = 0; index < results(0).size(); ++index) {
    const Val first = results(0)[index];
    const Val second = results(1)[index];
    expect_alike(first, second, cat("the branches' output ", index));
    Shape shape;
    for (int axis = 0; axis < first->rank(); ++axis) {
      const Dim size = select(condition_, first->shape[axis], second->shape[axis]);
      const bool is_set_by_branch = size.facts().late && first->shape[axis] != second->shape[axis];
      shape.push_back(is_set_by_branch
                          ? late_symbol(graph_, 0, std::max<int64_t>(size.facts().high, 1))
                          : size);
    }
    outputs.emplace_back(graph_.new_value(first->type, std::move(shape)));
  }
  graph_.add(op::If{condition_, std::move(regions_[0]), std::move(regions_[1])}, {},
             pointers_of(outputs));
  return outputs;
}

}  // namespace corten::graph
