#include "onnx/scope.h"

#include <queue>
#include <unordered_set>

namespace corten::onnx {
namespace {

// The names that a node reads, those that its graphs take from outside included.
void collect_reads(const NodeDef& node, std::vector<std::string_view>& reads) {
  reads.insert(reads.end(), node.inputs.begin(), node.inputs.end());
  for (const AttributeDef& attribute : node.attributes) {
    if (!attribute.graph) continue;
    std::unordered_set<std::string_view> own;
    std::vector<std::string_view> inner;
    for (const ValueDef& input : attribute.graph->inputs) own.insert(input.name);
    for (const TensorDef& tensor : attribute.graph->initializers) own.insert(tensor.name);
    for (const ValueDef& output : attribute.graph->outputs) inner.push_back(output.name);
    for (const NodeDef& inner_node : attribute.graph->nodes) {
      own.insert(inner_node.outputs.begin(), inner_node.outputs.end());
      collect_reads(inner_node, inner);
    }
    std::ranges::copy_if(inner, std::back_inserter(reads),
                         [&](auto name) { return !own.contains(name); });
  }
}

// The file's order, mended where a tool that edits graphs has left a node before its inputs.
std::vector<const NodeDef*> in_running_order(const std::vector<NodeDef>& nodes) {
  std::unordered_map<std::string_view, size_t> writers;
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (const std::string_view name : nodes[index].outputs) writers.emplace(name, index);
  }
  writers.erase("");
  std::vector<std::vector<size_t>> readers(nodes.size());
  std::vector<int> waits(nodes.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t index = 0; index < nodes.size(); ++index) {
    std::vector<std::string_view> reads;
    collect_reads(nodes[index], reads);
    for (const std::string_view name : reads) {
      if (const auto writer = writers.find(name); writer != writers.end()) {
        readers[writer->second].push_back(index);
        ++waits[index];
      }
    }
    if (waits[index] == 0) ready.push(index);
  }
  std::vector<const NodeDef*> order;
  while (!ready.empty()) {
    const size_t index = ready.top();
    ready.pop();
    order.push_back(&nodes[index]);
    for (const size_t reader : readers[index]) {
      if (--waits[reader] == 0) ready.push(reader);
    }
  }
  if (order.size() < nodes.size()) fail(ErrorKind::kInvalidModel, "the graph has a cycle");
  return order;
}

}  // namespace

void Scope::define(std::string_view name, Val value) {
  if (!name.empty() && !values_.emplace(name, value).second) {
    fail(ErrorKind::kInvalidModel, "the value '", name, "' is defined twice");
  }
}

Val Scope::look_up(std::string_view name) const {
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
    const auto found = scope->values_.find(name);
    if (found == scope->values_.end()) continue;
    if (!found->second) {
      fail(ErrorKind::kUnsupported, "'", name, "' is an optional output that is not supported");
    }
    return found->second;
  }
  fail(ErrorKind::kInvalidModel, "the value '", name, "' is not defined");
}

Val Scope::constant(const TensorDef& tensor) const {
  const Bytes elements = elements_of(tensor, importer_.read_external, [&](size_t bytes) {
    return importer_.graph.new_bytes(bytes);
  });
  return graph::constant(importer_.graph, dtype_of_code(tensor.type),
                         {tensor.dims.begin(), tensor.dims.end()}, elements);
}

Vals Scope::lower(const GraphDef& definition) {
  for (const TensorDef& tensor : definition.initializers) {
    values_.emplace(tensor.name, constant(tensor));
  }
  return lower_from(in_running_order(definition.nodes), definition);
}

Vals Scope::lower_from(std::span<const NodeDef* const> nodes, const GraphDef& definition) {
  while (!nodes.empty()) {
    const NodeDef& written = *std::exchange(nodes, nodes.subspan(1)).front();
    const NodeDef filled = depth_ > 0 ? with_arguments(written) : NodeDef();
    const NodeDef& node = depth_ > 0 ? filled : written;
    const std::string_view name =
        !node.name.empty() || node.outputs.empty() ? node.name : node.outputs[0];
    importer_.graph.set_origin(cat(node.op_type, " '", name, "'"));
    const ErrorScope context([origin = importer_.graph.origin()] { return std::string(origin); });
    Call call = call_of(node);
    try {
      define_outputs(node, lower_call(call, node));
    } catch (const Fork& fork) {
      const auto rest = [&](const Vals& outputs) {
        Scope variant = continued();
        variant.define_outputs(node, outputs);
        return variant.lower_from(nodes, definition);
      };
      return importer_.in_variants(fork, [&] { return lower_call(call, node); }, rest, depth_ == 0);
    }
  }
  Vals outputs;
  for (const ValueDef& output : definition.outputs) outputs.push_back(look_up(output.name));
  return outputs;
}

Scope Scope::continued() const {
  Scope inner(importer_);
  inner.opsets_ = opsets_;
  inner.outer_ = this;
  inner.depth_ = depth_;
  inner.arguments_ = arguments_;
  inner.omitted_ = omitted_;
  return inner;
}

Scope Scope::inner_scope() const {
  if (depth_ >= kMaxNesting) {
    fail(ErrorKind::kUnsupported, "graphs and functions are nested more than ", kMaxNesting,
         " deep");
  }
  Scope inner = continued();
  ++inner.depth_;
  return inner;
}

Vals Scope::lower_function(const FunctionDef& function, const NodeDef& caller,
                           const Vals& inputs) const {
  std::vector<AttributeDef> arguments = caller.attributes;
  arguments.insert(arguments.end(), function.defaults.begin(), function.defaults.end());
  Scope inner = inner_scope();
  inner.opsets_ = &function.opsets;
  inner.outer_ = nullptr;
  inner.arguments_ = arguments;
  inner.omitted_.clear();
  for (size_t index = 0; index < function.body.inputs.size(); ++index) {
    const std::string_view name = function.body.inputs[index].name;
    if (index < inputs.size() && inputs[index]) {
      inner.define(name, inputs[index]);
    } else {
      inner.omitted_.insert(name);
    }
  }
  return inner.lower(function.body);
}

// Fills in the attributes that refer to the calling node's, and drops those that it lacks.
NodeDef Scope::with_arguments(NodeDef node) const {
  for (AttributeDef& attribute : std::exchange(node.attributes, {})) {
    const auto given = std::ranges::find(arguments_, attribute.reference, &AttributeDef::name);
    if (attribute.reference.empty()) {
      node.attributes.push_back(std::move(attribute));
    } else if (given != arguments_.end()) {
      node.attributes.emplace_back(*given).name = attribute.name;
    }
  }
  return node;
}

Vals Scope::lower_nested(const GraphDef& definition, const Vals& inputs) const {
  if (definition.inputs.size() < inputs.size()) {
    fail(ErrorKind::kInvalidModel, "a nested graph takes ", definition.inputs.size(),
         " inputs; expected ", inputs.size());
  }
  Scope inner = inner_scope();
  for (size_t index = 0; index < inputs.size(); ++index) {
    inner.define(definition.inputs[index].name, inputs[index]);
  }
  const std::string origin(importer_.graph.origin());
  Vals outputs = inner.lower(definition);
  importer_.graph.set_origin(origin);
  return outputs;
}

Call Scope::call_of(const NodeDef& node) const {
  Vals inputs;
  for (const std::string_view input : node.inputs) {
    inputs.push_back(input.empty() || omitted_.contains(input) ? Val() : look_up(input));
  }
  const auto opset = opsets_->find(node.domain);
  return {*this, node, opset != opsets_->end() ? opset->second : 0, std::move(inputs)};
}

Vals Scope::lower_call(Call& call, const NodeDef& node) const {
  const Lowering lowering = find_lowering(node.domain, node.op_type);
  if (lowering == nullptr) {
    return lower_function(importer_.model.functions.at({node.domain, node.op_type, node.overload}),
                          node, call.all());
  }
  // ONNX Runtime's optimiser leaves out the opset of its own operators, which have one version.
  if (call.opset() < 1 && node.domain.empty()) {
    fail(ErrorKind::kInvalidModel, "the model imports no opset for this operator");
  }
  Vals outputs = lowering(call);
  call.check_all_attributes_read();
  return outputs;
}

void Scope::define_outputs(const NodeDef& node, const Vals& outputs) {
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    define(node.outputs[index], index < outputs.size() ? outputs[index] : Val());
  }
}

}  // namespace corten::onnx
