// What all the scopes of one model share while it is lowered.
#pragma once

#include <unordered_map>

#include "onnx/messages.h"
#include "onnx/sequence.h"
#include "onnx/tensors.h"

namespace corten::onnx {

// Thrown by a lowering whose outputs' ranks depend on a condition. The rest of the graph is then
// lowered once for each side, as a variant. Without branches, the node itself is lowered again.
struct Fork {
  graph::Dim condition;
  graph::Branch then_branch{};
  graph::Branch else_branch{};
};

class Importer {
 public:
  using Val = graph::Val;
  using Vals = graph::Vals;

  static constexpr int kMaxForks = 256;

  Importer(graph::Graph& target, const ModelDef& definition, const ReadExternal& reader)
      : graph(target), model(definition), read_external(reader) {}

  // A sequence travels between nodes as a value that only stands for it.
  Val stand_in(Sequence sequence);
  // Null for a tensor.
  const Sequence* sequence_of(Val value) const;
  // Returns `values`, and throws if one is a sequence.
  Vals tensors(Vals values) const;
  // With two tensors in place of each sequence, and back. `like` tells where those are.
  Vals pack(const Vals& values) const;
  Vals unpack(const Vals& tensors, const Vals& like);
  // Stands for what may be either, so that it can serve as `like`.
  Val either(Val a, Val b);

  // The outputs of an If. Nothing if their ranks differ, unless they are the model's `results`.
  std::optional<Vals> branch(const Fork& fork, bool are_results = false);
  // A result of the model may have fewer axes than its value, whose last ones are then 1.
  graph::Dim rank_of(Val result) const;

  // Continues each side of `fork` by `rest`, and joins what that gives. `again` lowers what threw.
  using Rest = std::function<Vals(const Vals&)>;
  Vals in_variants(const Fork& fork, const graph::Branch& again, const Rest& rest,
                   bool are_results);
  // `rest` of the outputs of `first`, in variants if that forks.
  Vals chain(const graph::Branch& first, const Rest& rest, bool are_results = false);

  graph::Graph& graph;
  const ModelDef& model;
  const ReadExternal& read_external;

 private:
  std::unordered_map<const graph::Value*, Sequence> sequences_;
  std::unordered_map<const graph::Value*, graph::Dim> ranks_;
  int forks_ = 0;
};

}  // namespace corten::onnx
