#include <unordered_map>
#include <unordered_set>

#include "compiler/emit.h"
#include "compiler/passes.h"
#include "runtime/executor.h"

namespace corten::compiler {
namespace {

// A larger result is kept only if it is not much larger than its sources, so that a short file
// cannot ask for much memory, and neither a broadcast nor a widened weight is stored.
constexpr int64_t kAlwaysFoldedBytes = 1 << 20;
constexpr int64_t kMostGrowthKept = 2;
constexpr int64_t kMostGrowthOnTheWay = 16;

int64_t bytes_of(const Value* value) { return (value->count() * size_of(value->type)).constant(); }

// These can fail, which must not happen for a branch that is never taken.
bool may_fail(const Node& node) {
  const auto* map = node.as<op::Map>();
  const bool divides = map != nullptr && !is_float(map->code[0].result) &&
                       (map->code[0].op == MapOp::kDiv || map->code[0].op == MapOp::kRem);
  return divides || node.as<op::Gather>() != nullptr || node.as<op::Blend>() != nullptr ||
         node.as<op::Scatter>() != nullptr;
}

bool has_symbolic_attributes(const Node& node) {
  Shape dims;
  if (const auto* literal = node.as<op::Literal>()) dims = literal->elements;
  if (const auto* pad = node.as<op::Pad>()) dims = pad->before;
  if (const auto* slice = node.as<op::Slice>()) {
    dims = slice->starts;
    dims.insert(dims.end(), slice->steps.begin(), slice->steps.end());
  }
  return !graph::constants_of(dims);
}

class Folder {
 public:
  // Finds the nodes that depend on constants alone, and which of their results others need.
  Folder(Graph& graph, bool may_dequantize) : graph_(graph) {
    const int64_t top = graph.main.nodes.empty() ? 0 : graph.main.nodes[0]->region;
    for_each_node(graph.main, [&](Node& node) {
      const auto* map = node.as<op::Map>();
      const bool waits = !may_dequantize && map != nullptr && map->code[0].op == MapOp::kDequantize;
      if (!waits && is_foldable(node, node.region == top)) {
        plan_.nodes.push_back(&node);
      } else {
        std::ranges::for_each(node.inputs, [&](Value* input) { want(input); });
      }
      for (const Region* inner : node.regions()) wanted_later_.push_back(inner);
    });
    wanted_later_.push_back(&graph.main);
    for (const Region* region : wanted_later_) {
      std::ranges::for_each(region->results, [&](Value* result) { want(result); });
    }
  }

  void fold() {
    if (plan_.results.empty()) return;
    drop_unneeded_nodes();
    graph::Declarations declared;
    declared.outputs.resize(plan_.results.size());
    const Image image = emit_program(make_schedule(plan_), declared, graph_.memory_limit, {});
    const runtime::Program program(image.bytes());
    // The baseline kernels, so that a program is the same whichever CPU compiled it.
    runtime::Executor executor(program, {.catalog = &kernels::full_catalog(),
                                         .isa = kernels::isa_of(Capability::kDefault),
                                         .memory_limit = graph_.memory_limit});
    executor.bind();
    std::unordered_map<const Value*, Bytes> results;
    for (size_t index = 0; index < plan_.results.size(); ++index) {
      const std::span<std::byte> bytes = graph_.new_bytes(bytes_of(plan_.results[index]));
      executor.set_output(index, bytes);
      results[plan_.results[index]] = bytes;
    }
    executor.run();
    rewrite(graph_, [&](const Node& node) {
      const Value* value = node.outputs[0];
      const auto found = results.find(value);
      return found != results.end() ? constant(graph_, value->type, value->shape, found->second)
                                    : Val();
    });
  }

 private:
  bool is_foldable(const Node& node, bool always_runs) {
    if (node.has_effect() || has_symbolic_attributes(node) || (!always_runs && may_fail(node)) ||
        !graph::constants_of(node.outputs[0]->shape)) {
      return false;
    }
    int64_t sources = 0;
    for (const Value* input : node.inputs) {
      const auto found = source_bytes_.find(input);
      if (!input->data && found == source_bytes_.end()) return false;
      sources =
          std::min(sources + (input->data ? bytes_of(input) : found->second), graph::kMaxAxisSize);
    }
    if (bytes_of(node.outputs[0]) > std::max(kAlwaysFoldedBytes, kMostGrowthOnTheWay * sources)) {
      return false;
    }
    source_bytes_[node.outputs[0]] = sources;
    return true;
  }

  // A view of a constant costs nothing as it is, so only a scalar one is folded.
  void want(Value* first) {
    for (std::vector<Value*> pending = {first}; !pending.empty();) {
      Value* value = pending.back();
      pending.pop_back();
      const auto sources = source_bytes_.find(value);
      if (sources == source_bytes_.end() || !wanted_.insert(value).second) continue;
      if ((value->producer->is_view() && value->count() != 1) ||
          bytes_of(value) > std::max(kAlwaysFoldedBytes, kMostGrowthKept * sources->second)) {
        pending.insert(pending.end(), value->producer->inputs.begin(),
                       value->producer->inputs.end());
      } else {
        plan_.results.push_back(value);
      }
    }
  }

  void drop_unneeded_nodes() {
    std::unordered_set<const Value*> needed(plan_.results.begin(), plan_.results.end());
    for (size_t index = plan_.nodes.size(); index-- > 0;) {
      const Node& node = *plan_.nodes[index];
      if (needed.contains(node.outputs[0])) needed.insert(node.inputs.begin(), node.inputs.end());
    }
    std::erase_if(plan_.nodes,
                  [&](const Node* node) { return !needed.contains(node->outputs[0]); });
  }

  Graph& graph_;
  Region plan_;
  std::unordered_map<const Value*, int64_t> source_bytes_;  // of each foldable value
  std::unordered_set<const Value*> wanted_;
  std::vector<const Region*> wanted_later_;
};

}  // namespace

void fold_constants(Graph& graph, bool may_dequantize) { Folder(graph, may_dequantize).fold(); }

const Value* behind_views(const Value* value) {
  while (value->producer != nullptr && value->producer->is_view()) {
    value = value->producer->inputs[0];
  }
  return value;
}

bool is_weight(const Value* value) {
  return graph::constants_of(value->shape) && behind_views(value)->data;
}

}  // namespace corten::compiler
