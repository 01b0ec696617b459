// A graph of primitives, and the values that flow between them.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <set>
#include <span>

#include "base/bytes.h"
#include "corten/dtype.h"
#include "corten/sequence.h"
#include "graph/primitives.h"

namespace corten::graph {

class Graph;

struct Value {
  Graph* graph = nullptr;
  DType type = DType::kFloat32;
  Shape shape;
  Node* producer = nullptr;  // null for parameters and constants

  // A constant's dense elements in this machine's byte order, at any alignment.
  std::optional<Bytes> data{};

  // The elements of a small integer or bool tensor, where they are known as expressions.
  std::optional<std::vector<Dim>> contents{};

  // Of a 16-bit float or a zero point that an operator has computed: the float32 that gave it.
  Value* unrounded = nullptr;
  // Kept by the compiler's passes.
  int uses = 0;
  bool is_visible = false;
  Value* replacement = nullptr;

  int rank() const { return static_cast<int>(shape.size()); }
  // Negative axes count from the end. Fails for an axis that it lacks.
  Dim dim(int axis) const;
  Dim count() const { return product(shape); }
};

struct Node {
  Primitive op;
  std::vector<Value*> inputs;
  std::vector<Value*> outputs;
  std::string_view origin;                   // the model's node that it came from
  std::vector<std::string_view> absorbed{};  // the origins of other nodes that it stands for
  int64_t region = 0;                        // equal for nodes of one region

  template <class Op>
  const Op* as() const {
    return std::get_if<Op>(&op);
  }
  bool is_view() const {
    return as<op::Reinterpret>() != nullptr || as<op::Reshape>() != nullptr ||
           as<op::Broadcast>() != nullptr || as<op::Transpose>() != nullptr ||
           as<op::Slice>() != nullptr;
  }
  // Whether it must run even if no output is used: it checks or defines sizes.
  bool has_effect() const {
    return as<op::ReadDim>() != nullptr || as<op::Draw>() != nullptr ||
           as<op::Require>() != nullptr || as<op::If>() != nullptr || as<op::Loop>() != nullptr;
  }
  std::vector<Region*> regions();
};

// How an input or output is declared.
struct Signature {
  struct Axis {
    int64_t size = -1;  // if fixed
    std::string name{};
  };
  std::string name;
  std::vector<Axis> axes;
  PortKind kind = PortKind::kTensor;
  std::optional<Dim> rank{};  // of an output that may have fewer axes than its value
};

// What a program carries for its users, and does not run on.
struct Declarations {
  std::vector<Signature> inputs;
  std::vector<Signature> outputs;
  std::vector<std::pair<Signature, DType>> overridable;
  std::map<std::string, std::string> fields;  // see Metadata
  std::map<std::string, std::string> properties;
};

inline constexpr size_t kMaxNodes = 2'000'000;

class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  Value* new_value(DType type, Shape shape);

  // Appends a node to the open region.
  Node* add(Primitive op, std::vector<Value*> inputs, std::vector<Value*> outputs = {});

  // Memory for a constant, which lives as long as the graph.
  std::span<std::byte> new_bytes(size_t count);

  // Names the nodes that are added from now on.
  void set_origin(std::string origin);
  void continue_from(const Node& node) { origin_ = node.origin; }
  std::string_view origin() const { return origin_; }

  // Nested loops that change their shapes are built a number of times that is exponential.
  void note_rebuilt_loop();

  // Notes that a condition holds from here to the end of the open region.
  void assume(Dim condition);
  // Nothing unless the condition is constant, or it or its opposite has been assumed.
  std::optional<bool> outcome_of(Dim condition) const;

  // While it lives, new nodes go to `region`.
  class Scope {
   public:
    Scope(Graph& graph, Region& region);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    friend class Graph;
    Graph& graph_;
    Region& region_;
    Scope* outer_;
    int64_t id_;
    std::set<std::pair<const Polynomial*, int64_t>> assumed_;
  };

  // Keeps a node in the open region, as a pass walks over it.
  void keep(Node& node);

  DimPool dims;
  Region main;
  Declarations declared;  // its inputs are those of main.params, and its outputs of main.results
  int64_t memory_limit =
      0;  // for the constants that it makes and for those of its program; 0 is none

 private:
  std::deque<Value> values_;
  std::deque<Node> nodes_;
  std::deque<std::string> origins_;
  std::deque<std::vector<std::byte>> storage_;
  int64_t stored_bytes_ = 0;
  std::string_view origin_;
  int64_t scopes_opened_ = 0;
  int rebuilt_loops_ = 0;
  Scope* scope_ = nullptr;
  Scope main_scope_{*this, main};
};

// One line per node, for tests and debugging.
std::string to_string(const Graph& graph);

// Such as "mul add max".
std::string describe(std::span<const MapInstruction> code);

}  // namespace corten::graph
