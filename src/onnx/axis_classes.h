// Which of the inputs' dynamic axes share a symbol.
//
// ONNX gives axes of one name one size, and knowing that lets the compiler prove much. But real
// callers break the rule for inputs that never meet, such as a dummy cache. So a model is first
// lowered with a symbol for each axis, and then those of one name that it compared are joined.
#pragma once

#include "graph/graph.h"

namespace corten::onnx {

// Some exporters name every unknown size "?" or "-1", and mean no more by it.
inline bool is_telling(std::string_view name) {
  return !name.empty() && name != "?" && name != "-1" && name != "None";
}

// At first, each axis is a class of its own.
class AxisClasses {
 public:
  static AxisClasses by_name();
  // For lowering again what was lowered into `trial` with these classes.
  AxisClasses joined_as_in(const graph::Graph& trial) const;

  // Each lowering asks for its axes in the same order.
  graph::Dim next_axis(graph::Graph& graph, const std::string& name, graph::DimFacts facts);

 private:
  size_t class_of(size_t axis);

  bool joins_all_ = false;
  std::vector<size_t> parents_;  // of each axis, in a forest of classes
  std::vector<graph::Dim> symbols_;
  std::map<std::string, size_t> first_of_name_;
};

}  // namespace corten::onnx
