// Building an If in two steps, for callers that must look at the branches before they are joined.
#pragma once

#include "graph/builder.h"

namespace corten::graph {

class Branches {
 public:
  // Builds both, each knowing its side of `condition`, which is 0 or 1. Where the condition is
  // known, or one branch has sizes that can never fit, only the other remains, and no If.
  Branches(Graph& graph, Dim condition, const Branch& then_branch, const Branch& else_branch);

  // The first is the then-branch. They are the same if only one remains.
  const std::vector<Value*>& results(int side) const {
    return regions_[is_single_ ? 0 : side].results;
  }
  bool ranks_agree() const;
  // Gives the lower of two ranks further axes of size 1, at its end.
  void equalize_ranks();
  // Adds the If, and returns its outputs.
  Vals join();

 private:
  Dim side_is(int side) const { return side == 0 ? condition_ : 1 - condition_; }

  Graph& graph_;
  Dim condition_;
  std::array<Region, 2> regions_;
  bool is_single_ = false;
};

}  // namespace corten::graph
