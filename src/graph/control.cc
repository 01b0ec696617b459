#include "graph/builder.h"

namespace corten::graph {
namespace {

Region record(Graph& graph, const Branch& branch) {
  Region region;
  const Graph::Scope scope(graph, region);
  region.results = pointers_of(branch());
  return region;
}

// Gives a symbol to each size of `shape` that the body changes, and says whether there was one.
bool loosen(Graph& graph, Shape& shape, const Shape& initial, const Shape& next) {
  bool changed = false;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == initial[axis] && next[axis] != shape[axis]) {
      shape[axis] = late_symbol(graph);
      changed = true;
    }
  }
  return changed;
}

Value* stack_of(Graph& graph, Dim turns, Val element) {
  Shape shape = {turns};
  for (const Dim size : element->shape) {
    shape.push_back(
        size.facts().late ? late_symbol(graph, 0, std::max<int64_t>(size.facts().high, 1)) : size);
  }
  return graph.new_value(element->type, std::move(shape));
}

}  // namespace

void expect_alike(Val a, Val b, std::string_view what) {
  if (a->type != b->type) {
    fail(ErrorKind::kInvalidModel, what, " is ", a->type, " and then ", b->type);
  }
  if (a->rank() != b->rank()) {
    fail(ErrorKind::kUnsupported, what, " has shape ", a->shape, " and then ", b->shape,
         "; a rank that changes at run time is not supported");
  }
}

Vals loop(Graph& graph, Dim limit, Dim starts, const Vals& initial,
          const std::function<Turn(Dim turn, const Vals& carried)>& body) {
  const Dim turns = late_symbol(graph, 0, std::clamp<int64_t>(limit.facts().high, 1, kMaxAxisSize));
  std::vector<Shape> shapes;
  for (const Val value : initial) shapes.push_back(value->shape);

  Vals params;
  Turn turn;
  Region region;
  for (bool settled = false; !settled;) {
    params.clear();
    for (size_t index = 0; index < initial.size(); ++index) {
      params.emplace_back(graph.new_value(initial[index]->type, shapes[index]));
    }
    region = record(graph, [&] { return (turn = body(turns, params)).carried; });
    settled = true;
    for (size_t index = 0; index < initial.size(); ++index) {
      expect_alike(params[index], turn.carried.at(index), cat("the loop's value ", index));
      if (loosen(graph, shapes[index], initial[index]->shape, turn.carried[index]->shape)) {
        settled = false;
      }
    }
    if (!settled) graph.note_rebuilt_loop();
  }
  region.params = pointers_of(params);

  Vals outputs;
  for (const Val param : params) outputs.emplace_back(graph.new_value(param->type, param->shape));
  for (const Val element : turn.stacked) {
    region.results.push_back(element.get());
    outputs.emplace_back(
        stack_of(graph, starts == 1 && turn.continues == 1 ? max(limit, 0) : turns, element));
  }
  graph.add(
      op::Loop{turns, late_symbol(graph, 0, 1), limit, starts, turn.continues, std::move(region)},
      pointers_of(initial), pointers_of(outputs));
  return outputs;
}

}  // namespace corten::graph
