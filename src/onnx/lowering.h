// What an operator's lowering sees. A lowering reads its attributes and calls the builder; it has
// no kernel or shape rule, and differences between opsets end in it.
#pragma once

#include "corten/tensor.h"
#include "graph/builder.h"
#include "onnx/importer.h"

namespace corten::onnx {

using graph::Dim;
using graph::Shape;
using graph::Val;
using graph::Vals;
using Ints = std::vector<int64_t>;

class Scope;

// One node. An attribute that its lowering does not ask for is an error.
class Call {
 public:
  Call(const Scope& scope, const NodeDef& node, int64_t opset, Vals inputs);

  Importer& importer() const;
  graph::Graph& graph() const { return importer().graph; }
  int64_t opset() const { return opset_; }
  size_t input_count() const { return inputs_.size(); }
  size_t output_count() const { return node_.outputs.size(); }

  Val operator[](size_t input) const;
  Val optional(size_t input) const;
  Vals inputs_from(size_t first) const;
  const Sequence& sequence(size_t input) const;
  // These may be absent, or stand for sequences.
  Val any(size_t input) const { return input < inputs_.size() ? inputs_[input] : Val(); }
  const Vals& all() const { return inputs_; }

  // The truth of a condition on sizes that a rank depends on. If it is not yet known,
  // the node and what follows it are lowered for each answer.
  bool decide(Dim condition) const;

  // Without a fallback, the attribute is required.
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {});
  bool flag(std::string_view name, bool fallback = false) {
    return integer(name, fallback ? 1 : 0) != 0;
  }
  float real(std::string_view name, std::optional<float> fallback = {});
  std::string_view text(std::string_view name, std::string_view fallback);
  std::optional<Ints> integers(std::string_view name);
  const AttributeDef* attribute(std::string_view name);
  // As constants; null if absent.
  Val tensor(std::string_view name);
  Val reals(std::string_view name);
  void ignore(std::string_view name) { attribute(name); }

  // A list that was an attribute in early opsets and is an input in later ones.
  std::optional<std::vector<Dim>> list(std::string_view name, size_t input);

  // The place among `options` of a text attribute. The first is the default.
  size_t choice(std::string_view name, std::initializer_list<std::string_view> options);

  // Applies `function` along the attribute "axis". Before opset 13, all axes from it on count as
  // one.
  Val along_axis(Val (*function)(Val, int));

  // Of an input that may be absent.
  void expect_shape(size_t input, const Shape& shape) const;

  // Lowers a standard operator, which reads this node's attributes, on these inputs.
  Vals lower_as(std::string_view name, Vals inputs, int64_t opset = 21);

  const GraphDef& graph_attribute(std::string_view name);
  Vals lower_graph(std::string_view name, const Vals& inputs = {});

  [[noreturn]] static void refuse(std::string_view name, std::string_view value);
  void check_all_attributes_read() const;

 private:
  const Scope& scope_;
  const NodeDef& node_;
  int64_t opset_;
  Vals inputs_;
  std::vector<bool> read_;
};

using Lowering = Vals (*)(Call&);

inline constexpr std::string_view kMicrosoft = "com.microsoft";

struct Operator {
  std::string_view name;
  Lowering lower;
  std::string_view domain{};
};

// One table per family.
std::vector<Operator> attention_operators();
std::vector<Operator> control_operators();
std::vector<Operator> convolution_operators();
std::vector<Operator> einsum_operators();
std::vector<Operator> elementwise_operators();
std::vector<Operator> indexing_operators();
std::vector<Operator> layer_operators();
std::vector<Operator> loss_operators();
std::vector<Operator> pooling_operators();
std::vector<Operator> quantization_operators();
std::vector<Operator> quantized_layer_operators();
std::vector<Operator> random_operators();
std::vector<Operator> recurrent_operators();
std::vector<Operator> reduction_operators();
std::vector<Operator> resize_operators();
std::vector<Operator> sampling_operators();
std::vector<Operator> selection_operators();
std::vector<Operator> sequence_operators();
std::vector<Operator> shape_operators();
std::vector<Operator> signal_operators();

// All of them, by domain and name.
using OperatorTable = std::map<std::pair<std::string_view, std::string_view>, Lowering>;
const OperatorTable& operator_table();

std::string qualified_name(std::string_view domain, std::string_view name);

// Null if the operator is not supported.
Lowering find_lowering(std::string_view domain, std::string_view name);

// first, first + 1 and so on, up to `end`.
Ints axis_range(int64_t first, int64_t end);

}  // namespace corten::onnx
