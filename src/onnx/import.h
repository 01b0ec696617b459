// Turns an ONNX model into a graph of primitives.
#pragma once

#include <map>
#include <set>
#include <string>

#include "graph/graph.h"
#include "onnx/tensors.h"

namespace corten::onnx {

// What the caller knows about the inputs beyond what the file says. See ModelOptions.
struct InputFacts {
  std::map<std::string, Extents> shapes;            // a negative size leaves the axis as declared
  std::map<std::string, Extents> max_shapes;        // upper limits, likewise
  std::map<std::string, double> scalars;            // these inputs become constants
  std::set<std::string, std::less<>> overridden{};  // these initializers become inputs
};

// The graph points into `file` and the external data, which must outlive it.
void import_model(Bytes file, const ReadExternal& read_external, const InputFacts& facts,
                  graph::Graph& graph);

}  // namespace corten::onnx
