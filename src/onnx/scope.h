// The names of one ONNX graph, and the walk over its nodes.
#pragma once

#include <unordered_map>

#include "onnx/lowering.h"
#include "onnx/tensors.h"

namespace corten::onnx {

class Scope {
 public:
  explicit Scope(Importer& importer) : importer_(importer), opsets_(&importer.model.opsets) {}

  Importer& importer() const { return importer_; }
  void define(std::string_view name, Val value);
  Val constant(const TensorDef& tensor) const;

  // Lowers the nodes of a graph whose inputs are defined, and returns its outputs.
  Vals lower(const GraphDef& definition);

  // The same for a nested graph, which sees this one's names.
  Vals lower_nested(const GraphDef& definition, const Vals& inputs) const;

 private:
  Val look_up(std::string_view name) const;
  Scope continued() const;
  Scope inner_scope() const;
  NodeDef with_arguments(NodeDef node) const;
  Vals lower_from(std::span<const NodeDef* const> nodes, const GraphDef& definition);
  Call call_of(const NodeDef& node) const;
  Vals lower_call(Call& call, const NodeDef& node) const;
  void define_outputs(const NodeDef& node, const Vals& outputs);
  Vals lower_function(const FunctionDef& function, const NodeDef& caller, const Vals& inputs) const;

  Importer& importer_;
  const Opsets* opsets_;
  const Scope* outer_ = nullptr;
  int depth_ = 0;
  std::span<const AttributeDef> arguments_;  // of the function that this is in
  std::set<std::string_view> omitted_;       // its inputs that the caller left out
  std::unordered_map<std::string_view, Val>
      values_;  // null for an output that Corten does not give
};

}  // namespace corten::onnx
