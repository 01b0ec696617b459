// The parts of an ONNX file that Corten uses. Text and weights point into the file's bytes.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "corten/sequence.h"

namespace corten::onnx {

struct TensorDef {
  std::string_view name;
  int64_t type = 0;
  std::vector<int64_t> dims;
  // The elements are in one of these three.
  std::optional<std::string_view> raw;  // little-endian
  std::vector<uint64_t> words;          // the bits of one element each
  std::map<std::string_view, std::string_view> external;
};

struct ValueDef {
  struct Axis {
    int64_t size = -1;
    std::string_view name;
  };
  std::string_view name;
  std::optional<PortKind> kind;  // nothing for a map, a sparse tensor or nested sequences
  int64_t type = 0;
  std::optional<std::vector<Axis>> shape;
};

struct GraphDef;

struct AttributeDef {
  std::string_view name;
  std::string_view reference;  // in a function: the caller's attribute that gives the value
  std::vector<int64_t> ints;   // a single value is a list of one
  std::vector<float> floats;
  std::vector<std::string_view> strings;
  std::optional<TensorDef> tensor;
  std::optional<ValueDef> type;
  std::shared_ptr<GraphDef> graph;
};

struct NodeDef {
  std::string_view name;
  std::string_view domain;  // empty for the default one
  std::string_view op_type;
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeDef> attributes;
};

struct GraphDef {
  std::string_view name;
  std::string_view description;
  std::vector<NodeDef> nodes;
  std::vector<TensorDef> initializers;
  std::vector<ValueDef> inputs;
  std::vector<ValueDef> outputs;
};

using Opsets = std::map<std::string_view, int64_t>;  // by domain

struct FunctionDef {
  GraphDef body;
  std::vector<AttributeDef> defaults;
  Opsets opsets;
};

// Domain, name and overload.
using FunctionKey = std::array<std::string_view, 3>;

struct ModelDef {
  int64_t ir_version = 0;
  std::map<std::string, std::string> fields;  // as in Metadata
  std::map<std::string, std::string> properties;
  Opsets opsets;
  std::map<FunctionKey, FunctionDef> functions;
  GraphDef graph;
};

inline constexpr int kMaxNesting = 32;

// Both throw if the bytes are not such a message.
ModelDef parse_model(Bytes file);
TensorDef parse_tensor(Bytes file);

}  // namespace corten::onnx
