// Constants, sizes and checks.
#include "base/arithmetic.h"
#include "base/elements.h"
#include "base/small_types.h"
#include "graph/builder.h"
#include "graph/contents.h"

namespace corten::graph {
namespace {

template <class To>
To read_element(DType type, Bytes data, size_t index) {
  if (is_small(type)) return convert<To>(small_value(type, static_cast<uint8_t>(data[index])));
  return visit_type(type, [&]<class T>(T) {
    using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
    return convert<To>(static_cast<T>(load<Stored>(data.data() + index * sizeof(T))));
  });
}

template <class From>
Val constant_from(Graph& graph, DType type, Shape shape, const std::vector<From>& values) {
  const std::span<std::byte> bytes = graph.new_bytes(values.size() * size_of(type));
  visit_type(type, [&]<class T>(T) {
    std::ranges::transform(values, reinterpret_cast<T*>(bytes.data()), convert<T, From>);
  });
  return constant(graph, type, std::move(shape), bytes);
}

}  // namespace

std::vector<Value*> pointers_of(const Vals& values) {
  std::vector<Value*> pointers(values.size());
  std::ranges::transform(values, pointers.begin(), &Val::get);
  return pointers;
}

Val emit(Graph& graph, Primitive op, const Vals& inputs, DType type, Shape shape) {
  Value* output = graph.new_value(type, std::move(shape));
  graph.add(std::move(op), pointers_of(inputs), {output});
  return output;
}

void append_to(Message& message, const Shape& shape) {
  message.emplace_back("[");
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis > 0) message.emplace_back(", ");
    message.emplace_back(shape[axis]);
  }
  message.emplace_back("]");
}

void add_requirement(Graph& graph, Dim condition, Message message) {
  if (graph.outcome_of(condition) == false) {
    std::string text;
    for (const auto& part : message) {
      text += std::visit([](const auto& piece) { return cat(piece); }, part);
    }
    fail(ErrorKind::kShape, text);
  }
  if (graph.outcome_of(condition)) return;
  graph.assume(condition);
  if (!graph.origin().empty()) message.emplace(message.begin(), cat(graph.origin(), ": "));
  graph.add(op::Require{condition, std::move(message)}, {});
}

int resolve_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    fail(ErrorKind::kShape, "the axis ", axis, " is out of range for rank ", rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Dim late_symbol(Graph& graph, int64_t low, int64_t high) {
  constexpr int64_t kTypicalSize = 16;
  return graph.dims.symbol("?", {low, high, std::clamp(kTypicalSize, low, high), 0, true});
}

Dim read_dim(Val x, int64_t low, int64_t high) {
  Graph& graph = x.graph();
  if (is_float(x->type)) fail(ErrorKind::kInvalidModel, "expected an integer, got ", x->type);
  require(graph, equal(x->count(), 1), "expected a single value, got shape ", x->shape);
  if (x->contents) return x->contents->front();
  const bool is_flag = x->type == DType::kBool;
  const Dim symbol = late_symbol(graph, is_flag ? 0 : low, is_flag ? 1 : high);
  graph.add(op::ReadDim{symbol}, {cast(x, DType::kInt64).get()});
  return symbol;
}

std::vector<Dim> read_dims(Val x) {
  if (x->contents) return *x->contents;
  const Dim count = x->count();
  if (!count.is_constant()) {
    fail(ErrorKind::kUnsupported, "a list of sizes has a length that is not fixed: ", x->shape);
  }
  constexpr int64_t kLongest = 100'000;
  if (count.constant() > kLongest) {
    fail(ErrorKind::kUnsupported, "a list of sizes has ", count, " entries; the limit is ",
         kLongest);
  }
  if (is_float(x->type)) fail(ErrorKind::kInvalidModel, "expected integers, got ", x->type);
  std::vector<Dim> dims;
  const Val flat = x->data ? x : reshape(cast(x, DType::kInt64), {count});
  for (int64_t index = 0; index < count.constant(); ++index) {
    const std::optional<Dim> known =
        x->data ? Dim(read_element<int64_t>(x->type, *x->data, index)) : known_element(x, index);
    dims.push_back(known ? *known : read_dim(slice(flat, 0, index, 1)));
  }
  return dims;
}

Shape broadcast_shapes(Graph& graph, const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shapes(graph, b, a);
  Shape result = a;
  for (size_t axis = 0; axis < b.size(); ++axis) {
    Dim& size = result[a.size() - b.size() + axis];
    const Dim other = b[axis];
    if (!is_broadcast_into(size, other) && !is_broadcast_into(other, size)) {
      require(graph, either(equal(size, other), either(equal(size, 1), equal(other, 1))),
              "cannot broadcast the shapes ", a, " and ", b);
    }
    size = broadcast(size, other);
  }
  return result;
}

Val constant(Graph& graph, DType type, Shape shape, Bytes data) {
  Value* value = graph.new_value(type, std::move(shape));
  value->data = data;
  if (can_have_contents(type, value->shape)) {
    value->contents.emplace();
    for (size_t index = 0; index < data.size() / size_of(type); ++index) {
      value->contents->emplace_back(read_element<int64_t>(type, data, index));
    }
  }
  return value;
}

Val table(Graph& graph, DType type, const std::vector<double>& values) {
  return constant_from(graph, type, {std::ssize(values)}, values);
}

Val scalar(Graph& graph, DType type, double value) {
  if (is_small(type)) return cast(scalar(graph, DType::kFloat64, value), type);
  return constant_from<double>(graph, type, {}, {value});
}

Val literal(Graph& graph, std::vector<Dim> elements, Shape shape, DType type) {
  if (const auto values = constants_of(elements)) {
    return constant_from(graph, type, std::move(shape), *values);
  }
  Val result = emit(graph, op::Literal{elements}, {}, DType::kInt64, std::move(shape));
  result = cast(result, type);
  result->contents = std::move(elements);
  return result;
}

Val iota(Graph& graph, Dim count) {
  if (!can_have_contents(DType::kInt64, {count})) {
    return emit(graph, op::Iota{}, {}, DType::kInt64, {count});
  }
  std::vector<Dim> elements;
  for (int64_t index = 0; index < count.constant(); ++index) elements.emplace_back(index);
  return literal(graph, std::move(elements), {count});
}

std::optional<double> scalar_of(Val x) {
  return x->data && x->count() == 1 ? element_of(x, 0) : std::nullopt;
}

std::optional<double> element_of(Val x, int64_t index) {
  if (!x->data || index >= x->count().constant()) return std::nullopt;
  return read_element<double>(x->type, *x->data, index);
}

}  // namespace corten::graph
