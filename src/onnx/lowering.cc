#include "onnx/lowering.h"

#include <numeric>

#include "onnx/scope.h"

namespace corten::onnx {
namespace {

template <class T>
T only_value(const AttributeDef* attribute, std::vector<T> AttributeDef::* values,
             std::string_view name, std::optional<T> fallback) {
  if (attribute == nullptr && fallback) return *fallback;
  if (attribute == nullptr || (attribute->*values).size() != 1) {
    fail(ErrorKind::kInvalidModel, "the attribute '", name, "' is missing or of the wrong type");
  }
  return (attribute->*values)[0];
}

}  // namespace

Call::Call(const Scope& scope, const NodeDef& node, int64_t opset, Vals inputs)
    : scope_(scope),
      node_(node),
      opset_(opset),
      inputs_(std::move(inputs)),
      read_(node.attributes.size()) {}

Importer& Call::importer() const { return scope_.importer(); }

Val Call::optional(size_t input) const {
  if (importer().sequence_of(any(input)) != nullptr) {
    fail(ErrorKind::kInvalidModel, "input ", input,
         " is a sequence or optional; expected a tensor");
  }
  return any(input);
}

const Sequence& Call::sequence(size_t input) const {
  const Sequence* found = importer().sequence_of(any(input));
  if (found == nullptr) fail(ErrorKind::kInvalidModel, "input ", input, " is not a sequence");
  return *found;
}

bool Call::decide(Dim condition) const {
  if (const std::optional<bool> known = graph().outcome_of(condition)) return *known;
  throw Fork{condition};
}

Val Call::operator[](size_t input) const {
  if (!optional(input)) fail(ErrorKind::kInvalidModel, "input ", input, " is missing");
  return inputs_[input];
}

Vals Call::inputs_from(size_t first) const {
  Vals inputs;
  for (size_t input = first; input < std::max<size_t>(inputs_.size(), 1); ++input) {
    inputs.push_back((*this)[input]);
  }
  return inputs;
}

const AttributeDef* Call::attribute(std::string_view name) {
  const auto found = std::ranges::find(node_.attributes, name, &AttributeDef::name);
  if (found == node_.attributes.end()) return nullptr;
  read_[found - node_.attributes.begin()] = true;
  return &*found;
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> fallback) {
  return only_value(attribute(name), &AttributeDef::ints, name, fallback);
}

float Call::real(std::string_view name, std::optional<float> fallback) {
  return only_value(attribute(name), &AttributeDef::floats, name, fallback);
}

std::string_view Call::text(std::string_view name, std::string_view fallback) {
  return only_value(attribute(name), &AttributeDef::strings, name, std::optional(fallback));
}

std::optional<Ints> Call::integers(std::string_view name) {
  const AttributeDef* found = attribute(name);
  return found != nullptr ? std::optional(found->ints) : std::nullopt;
}

Val Call::tensor(std::string_view name) {
  const AttributeDef* found = attribute(name);
  if (found == nullptr) return {};
  if (!found->tensor) fail(ErrorKind::kInvalidModel, "the attribute '", name, "' is not a tensor");
  return scope_.constant(*found->tensor);
}

std::optional<std::vector<Dim>> Call::list(std::string_view name, size_t input) {
  if (const auto values = integers(name)) return std::vector<Dim>(values->begin(), values->end());
  return optional(input) ? std::optional(read_dims(optional(input))) : std::nullopt;
}

Val Call::reals(std::string_view name) {
  const AttributeDef* found = attribute(name);
  if (found == nullptr) return {};
  const std::span<std::byte> bytes = graph().new_bytes(found->floats.size() * sizeof(float));
  std::ranges::copy(std::as_bytes(std::span(found->floats)), bytes.begin());
  return graph::constant(graph(), DType::kFloat32, {std::ssize(found->floats)}, bytes);
}

size_t Call::choice(std::string_view name, std::initializer_list<std::string_view> options) {
  const std::string_view value = text(name, "");
  const auto* found = value.empty() ? options.begin() : std::ranges::find(options, value);
  if (found == options.end()) refuse(name, value);
  return found - options.begin();
}

Val Call::along_axis(Val (*function)(Val, int)) {
  const Val x = (*this)[0];
  const int axis = graph::resolve_axis(integer("axis", opset_ >= 13 ? -1 : 1), x->rank());
  if (opset_ >= 13 || axis == x->rank() - 1) return function(x, axis);
  const Val rows = reshape(x, {graph::product(x->shape, 0, axis), graph::product(x->shape, axis)});
  return reshape(function(rows, 1), x->shape);
}

void Call::expect_shape(size_t input, const Shape& shape) const {
  const Val x = optional(input);
  Dim fits = !x || x->shape.size() == shape.size() ? 1 : 0;
  for (size_t axis = 0; x && fits != 0 && axis < shape.size(); ++axis) {
    fits = both(fits, equal(x->shape[axis], shape[axis]));
  }
  if (x) {
    require(graph(), fits, cat("input ", input, " has shape "), x->shape, "; expected ", shape);
  }
}

Vals Call::lower_as(std::string_view name, Vals inputs, int64_t opset) {
  Call other(scope_, node_, opset, std::move(inputs));
  other.read_ = read_;
  Vals outputs = find_lowering("", name)(other);
  read_ = other.read_;
  return outputs;
}

const GraphDef& Call::graph_attribute(std::string_view name) {
  const AttributeDef* found = attribute(name);
  if (found == nullptr || !found->graph) {
    fail(ErrorKind::kInvalidModel, "the graph '", name, "' is missing");
  }
  return *found->graph;
}

Vals Call::lower_graph(std::string_view name, const Vals& inputs) {
  return scope_.lower_nested(graph_attribute(name), inputs);
}

void Call::refuse(std::string_view name, std::string_view value) {
  fail(ErrorKind::kUnsupported, name, " = '", value, "' is not supported");
}

void Call::check_all_attributes_read() const {
  for (size_t index = 0; index < read_.size(); ++index) {
    // Before opset 6, any node could have this hint about memory.
    if (!read_[index] && node_.attributes[index].name != "consumed_inputs") {
      fail(ErrorKind::kUnsupported, "the attribute '", node_.attributes[index].name,
           "' is not supported");
    }
  }
}

const OperatorTable& operator_table() {
  static const OperatorTable* const table = [] {
    auto* lowerings = new OperatorTable;
    for (const auto family : {attention_operators,       control_operators,
                              convolution_operators,     einsum_operators,
                              elementwise_operators,     indexing_operators,
                              layer_operators,           loss_operators,
                              pooling_operators,         quantization_operators,
                              quantized_layer_operators, random_operators,
                              recurrent_operators,       reduction_operators,
                              resize_operators,          sampling_operators,
                              selection_operators,       sequence_operators,
                              shape_operators,           signal_operators}) {
      for (const Operator& entry : family()) {
        lowerings->emplace(std::pair(entry.domain, entry.name), entry.lower);
      }
    }
    return lowerings;
  }();
  return *table;
}

Lowering find_lowering(std::string_view domain, std::string_view name) {
  const auto found = operator_table().find({domain, name});
  return found != operator_table().end() ? found->second : nullptr;
}

std::string qualified_name(std::string_view domain, std::string_view name) {
  return cat(domain, domain.empty() ? "" : ".", name);
}

Ints axis_range(int64_t first, int64_t end) {
  Ints axes(std::max<int64_t>(end - first, 0));
  std::ranges::iota(axes, first);
  return axes;
}

}  // namespace corten::onnx
