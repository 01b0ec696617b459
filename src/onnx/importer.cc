#include "onnx/importer.h"

#include "graph/branches.h"

namespace corten::onnx {

using graph::Val;
using graph::Vals;

Val Importer::stand_in(Sequence sequence) {
  graph::Value* value = graph.new_value(sequence.type(), {});
  sequences_.emplace(value, std::move(sequence));
  return value;
}

const Sequence* Importer::sequence_of(Val value) const {
  const auto found = sequences_.find(value.get());
  return found != sequences_.end() ? &found->second : nullptr;
}

Vals Importer::tensors(Vals values) const {
  if (std::ranges::any_of(values, [&](Val value) { return sequence_of(value) != nullptr; })) {
    fail(ErrorKind::kInvalidModel,
         "a nested graph gives a sequence or optional; expected a tensor");
  }
  return values;
}

Vals Importer::pack(const Vals& values) const {
  Vals tensors;
  for (const Val value : values) {
    const Sequence* sequence = sequence_of(value);
    tensors.push_back(sequence != nullptr ? sequence->elements() : value);
    if (sequence != nullptr) tensors.push_back(sequence->shapes());
  }
  return tensors;
}

Vals Importer::unpack(const Vals& tensors, const Vals& like) {
  Vals values;
  size_t next = 0;
  for (const Val pattern : like) {
    values.push_back(tensors.at(next++));
    if (const Sequence* other = sequence_of(pattern)) {
      Sequence sequence(values.back(), tensors.at(next++), other->ranks());
      sequence.kind = other->kind;
      values.back() = stand_in(std::move(sequence));
    }
  }
  values.insert(values.end(), tensors.begin() + static_cast<int64_t>(next), tensors.end());
  return values;
}

Val Importer::either(Val a, Val b) {
  const Sequence* first = sequence_of(a);
  const Sequence* second = sequence_of(b);
  if ((first == nullptr) != (second == nullptr)) {
    fail(ErrorKind::kUnsupported,
         "a value that is a tensor, and then a sequence or optional, is not supported");
  }
  if (first == nullptr) return a;
  Sequence merged(a, a, first->ranks() | second->ranks());
  merged.kind = std::max(first->kind, second->kind);
  return stand_in(std::move(merged));
}

std::optional<Vals> Importer::branch(const Fork& fork, bool are_results) {
  if (const std::optional<bool> known = graph.outcome_of(fork.condition)) {
    return *known ? fork.then_branch() : fork.else_branch();
  }
  std::optional<Vals> like;
  const auto packed = [&](const graph::Branch& side) {
    Vals values = side();
    const Vals tensors = pack(values);
    for (size_t index = 0; like && index < std::min(values.size(), like->size()); ++index) {
      values[index] = either(values[index], (*like)[index]);
    }
    like = values;
    return tensors;
  };
  graph::Branches branches(
      graph, fork.condition, [&] { return packed(fork.then_branch); },
      [&] { return packed(fork.else_branch); });
  if (!branches.ranks_agree() && !are_results) return std::nullopt;

  graph::Shape ranks;
  for (size_t index = 0; index < branches.results(0).size(); ++index) {
    ranks.push_back(select(fork.condition, rank_of(branches.results(0)[index]),
                           rank_of(branches.results(1)[index])));
  }
  branches.equalize_ranks();
  const Vals outputs = branches.join();
  for (size_t index = 0; index < outputs.size(); ++index) {
    ranks_[outputs[index].get()] = ranks[index];
  }
  return unpack(outputs, like.value_or(Vals()));
}

graph::Dim Importer::rank_of(Val result) const {
  const auto found = ranks_.find(result.get());
  return found != ranks_.end() ? found->second : result->rank();
}

Vals Importer::in_variants(const Fork& fork, const graph::Branch& again, const Rest& rest,
                           bool are_results) {
  if (++forks_ > kMaxForks) {
    fail(ErrorKind::kUnsupported, "the model's ranks depend on its inputs at more than ", kMaxForks,
         " points; fix the shapes of its inputs");
  }
  const auto variant = [&, origin = graph.origin()](const graph::Branch& side) -> graph::Branch {
    return [&, origin] {
      graph.set_origin(std::string(origin));
      return chain(side ? side : again, rest, are_results);
    };
  };
  const auto outputs =
      branch({fork.condition, variant(fork.then_branch), variant(fork.else_branch)}, are_results);
  if (outputs) return *outputs;
  // The variants have reached the end of a nested graph with different ranks. The node that owns
  // that graph can fork in turn, if the condition means something outside it.
  if (fork.condition.facts().late) {
    fail(ErrorKind::kUnsupported,
         "a nested graph whose outputs' ranks depend on data is not supported");
  }
  throw Fork{fork.condition};
}

Vals Importer::chain(const graph::Branch& first, const Rest& rest, bool are_results) {
  Vals outputs;
  try {
    outputs = first();
  } catch (const Fork& fork) {
    return in_variants(fork, first, rest, are_results);
  }
  return rest(outputs);
}

}  // namespace corten::onnx
