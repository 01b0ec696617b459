// Sequences and optional values, which the graph has no type for.
#pragma once

#include "corten/sequence.h"
#include "graph/builder.h"

namespace corten::onnx {

// While its length is fixed, a sequence is a list of values and costs nothing. Otherwise, and to
// cross a branch, a loop or the model's edge, it is two tensors, as in PackedSequence.
class Sequence {
 public:
  using Val = graph::Val;
  using Dim = graph::Dim;

  // A bit for each rank that a tensor may have.
  using Ranks = uint32_t;
  static constexpr Ranks kAnyRank = (2U << kMaxRank) - 1;

  Sequence(graph::Graph& graph, DType type, graph::Vals list);
  Sequence(Val elements, Val shapes, Ranks ranks);
  static Sequence absent(graph::Graph& graph, DType type, Ranks ranks);
  // Parts of these lengths along an axis of `x`, which is dropped unless it is `kept`.
  static Sequence split(Val x, int axis, Val lengths, bool kept);

  DType type() const { return type_; }
  Ranks ranks() const { return ranks_; }
  const std::optional<graph::Vals>& list() const { return list_; }
  Dim length() const { return list_ ? Dim(std::ssize(*list_)) : shapes_->dim(0); }
  Val elements() const;
  Val shapes() const;
  Val is_present() const;

  // Negative positions count from the end. `at` gives each tensor the rank that it is asked for.
  Dim rank_at(Dim position) const;
  Val at(Dim position, int rank) const;
  Sequence with(Dim position, Val tensor) const;
  Sequence without(Dim position) const;
  // Joins the tensors along one of their axes, or along a new one.
  Val joined(int64_t axis, bool is_new_axis) const;

  PortKind kind = PortKind::kSequence;

 private:
  Dim resolve(Dim position, Dim last) const;
  Dim elements_before(Dim position) const;
  Sequence spliced(Dim position, Dim removed, const Sequence& added) const;

  graph::Graph* graph_;
  DType type_;
  Ranks ranks_ = 0;
  std::optional<graph::Vals> list_;
  Val elements_;
  Val shapes_;
};

}  // namespace corten::onnx
