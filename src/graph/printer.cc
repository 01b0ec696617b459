#include <map>

#include "base/fail.h"
#include "graph/graph.h"

namespace corten::graph {
namespace {

// In the order of Primitive's alternatives.
constexpr std::array<std::string_view, std::variant_size_v<Primitive>> kNames = {
    "literal", "iota",        "map",     "reshape",   "broadcast", "transpose",  "slice",
    "concat",  "pad",         "gather",  "nonzero",   "reduce",    "softmax",    "norm",
    "matmul",  "conv",        "pool",    "attention", "read_dim",  "require",    "if",
    "loop",    "reinterpret", "scatter", "top_k",     "suppress",  "accumulate", "draw",
    "range",   "log_softmax", "blend",   "moments",   "fourier"};

class Printer {
 public:
  std::string print(const Region& region, const std::string& indent) {
    std::string text = cat(indent, "(", declare(region.params), ")\n");
    for (Node* node : region.nodes) {
      text += cat(indent, declare(node->outputs), node->outputs.empty() ? "" : " = ",
                  kNames[node->op.index()]);
      if (const auto* map = node->as<op::Map>()) text += cat(" ", describe(map->code));
      text += cat("(", mention(node->inputs), ")\n");
      for (const Region* inner : node->regions()) text += print(*inner, indent + "  ");
    }
    return cat(text, indent, "return ", mention(region.results), "\n");
  }

 private:
  std::string declare(const std::vector<Value*>& values) {
    std::vector<std::string> texts;
    for (const Value* value : values) {
      const size_t number = numbers_.emplace(value, numbers_.size()).first->second;
      texts.push_back(cat("%", number, ": ", value->type, value->shape));
    }
    return join(texts);
  }

  std::string mention(const std::vector<Value*>& values) {
    std::vector<std::string> texts;
    for (const Value* value : values) {
      texts.push_back(value->data ? cat(value->type, value->shape) : cat("%", numbers_.at(value)));
    }
    return join(texts);
  }

  std::map<const Value*, size_t> numbers_;
};

}  // namespace

std::string to_string(const Graph& graph) { return Printer().print(graph.main, ""); }

std::string describe(std::span<const MapInstruction> code) {
  std::vector<std::string_view> names;
  for (const MapInstruction& instruction : code) names.push_back(traits_of(instruction.op).name);
  return join(names, " ");
}

}  // namespace corten::graph
