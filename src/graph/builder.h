// Adds primitives to a graph. Each function checks its arguments, computes the result's shape and
// returns the result; shapes are inferred here and nowhere else. What cannot be proved now becomes
// a check at run time.
#pragma once

#include <functional>

#include "base/fail.h"
#include "graph/graph.h"

namespace corten::graph {

// A value, with operators. Null stands for an absent optional input.
class Val {
 public:
  Val(Value* value = nullptr) : value_(value) {}
  Value* get() const { return value_; }
  Value* operator->() const {
    if (value_ == nullptr) {
      fail(ErrorKind::kInvalidModel, "a required input or attribute is missing");
    }
    return value_;
  }
  Graph& graph() const { return *(*this)->graph; }
  explicit operator bool() const { return value_ != nullptr; }
  bool operator==(const Val&) const = default;

 private:
  Value* value_;
};

using Vals = std::vector<Val>;

std::vector<Value*> pointers_of(const Vals& values);

// Adds a node with one output.
Val emit(Graph& graph, Primitive op, const Vals& inputs, DType type, Shape shape);

// Sizes and checks

void append_to(Message& message, const Shape& shape);
inline void append_to(Message& message, Dim dim) { message.emplace_back(dim); }
inline void append_to(Message& message, std::string_view text) {
  message.emplace_back(std::string(text));
}
void add_requirement(Graph& graph, Dim condition, Message message);

// The message is made of text, Dims and Shapes.
template <class... Parts>
void require(Graph& graph, Dim condition, const Parts&... parts) {
  if (condition == 1) return;
  Message message;
  (append_to(message, parts), ...);
  add_requirement(graph, condition, std::move(message));
}

// Checks an axis against a rank, and resolves a negative one.
int resolve_axis(int64_t axis, int rank);

// The elements of a small integer or bool tensor. Unknown ones are read at run time.
std::vector<Dim> read_dims(Val x);
Dim read_dim(Val x, int64_t low = INT64_MIN, int64_t high = INT64_MAX);

// A new size that is set at run time.
Dim late_symbol(Graph& graph, int64_t low = 0, int64_t high = kMaxAxisSize);

Shape broadcast_shapes(Graph& graph, const Shape& a, const Shape& b);

// Constants

// `data` must outlive the graph.
Val constant(Graph& graph, DType type, Shape shape, Bytes data);
Val scalar(Graph& graph, DType type, double value);
Val table(Graph& graph, DType type, const std::vector<double>& values);
Val literal(Graph& graph, std::vector<Dim> elements, Shape shape, DType type = DType::kInt64);
inline Val literal(Graph& graph, Dim element) { return literal(graph, {element}, {}); }
Val iota(Graph& graph, Dim count);

// The value of a one-element constant.
std::optional<double> scalar_of(Val x);

// One element of a constant.
std::optional<double> element_of(Val x, int64_t index);

// Elementwise

// The type in which arithmetic on `type` is done.
DType computed_type(DType type);

// How a narrow float takes a value that it cannot hold.
struct Narrowing {
  enum Rounding : uint8_t { kUp, kDown, kNearest };

  bool saturates = true;
  Rounding rounding = kUp;  // for E8M0 alone; the others take the nearest
  // Unless the model states the cast, operators after it may see the value before its rounding.
  bool is_stated = false;
};
Val cast(Val x, DType type, Narrowing narrowing = {});
Val reinterpret(Val x, DType type);
Val map(MapOp op, const Vals& args);
// The same for operands that have been checked, and converted to a computed type.
Val emit_map(MapOp op, const Vals& args, DType type);
Val power(Val x, double exponent);

inline Val like(Val x, double value) { return scalar(x.graph(), x->type, value); }

#define CORTEN_BINARY(function, op)                                        \
  inline Val function(Val a, Val b) { return map(MapOp::op, {a, b}); }     \
  inline Val function(Val a, double b) { return function(a, like(a, b)); } \
  inline Val function(double a, Val b) { return function(like(b, a), b); }
CORTEN_BINARY(operator+, kAdd)
CORTEN_BINARY(operator-, kSub)
CORTEN_BINARY(operator*, kMul)
CORTEN_BINARY(operator/, kDiv)
CORTEN_BINARY(operator<, kLess)
CORTEN_BINARY(operator<=, kLessEqual)
CORTEN_BINARY(operator&, kAnd)
CORTEN_BINARY(operator|, kOr)
CORTEN_BINARY(operator^, kXor)
CORTEN_BINARY(equal, kEqual)
CORTEN_BINARY(min, kMin)
CORTEN_BINARY(max, kMax)
#undef CORTEN_BINARY

inline Val logical_not(Val x) { return x ^ 1.0; }
inline Val select(Val condition, Val a, Val b) { return map(MapOp::kSelect, {condition, a, b}); }

// Data movement

Val reshape(Val x, Shape shape);
Val transpose(Val x, const std::vector<int64_t>& order);
Val move_axis(Val x, int from, int to);
Val broadcast_to(Val x, const Shape& shape);
Val unsqueeze(Val x, int axis);

// The caller keeps the elements within the axis.
Val slice(Val x, int axis, Dim start, Dim count, Dim step = 1);

Val reverse(Val x, int axis);

// The elements from `start` on, with zeros after them up to `count`.
Val crop_or_pad(Val x, int axis, Dim start, Dim count);

// All of `x`'s elements along one axis of `rank`, for broadcasting.
Val along(Val x, int axis, int rank);

Vals split(Val x, int axis, const Shape& sizes);
Val concat(const Vals& parts, int axis);

// The amounts are not negative.
Val pad(Val x, const Shape& before, const Shape& after, Val value);

// Indices

// The index along `axis` of each element of a tensor of this shape.
Val coordinates(Graph& graph, const Shape& shape, int axis);

// For each element of `indices`, its own coordinates with that along `axis` replaced by its value.
Val element_tuples(Val indices, int axis);

// Each index replaces one axis.
Val gather(Val x, Val indices, int axis);

// Replaces an axis by n weighted sums. The indices and weights are [n, taps], and a single tap must
// have the weight 1.
Val blend(Val x, Val indices, Val weights, int axis);

// The last axis of `indices` holds coordinates for the axes from `axis` on.
Val gather_tuples(Val x, Val indices, int axis);

// As in NumPy's take_along_axis.
Val take_along(Val x, Val indices, int axis);

Val scatter(Val x, Val tuples, Val updates, std::optional<MapOp> combine = {});
// The reverse of take_along.
Val put_along(Val x, Val indices, Val updates, int axis, std::optional<MapOp> combine = {});
Val nonzero(Val x);

// The indices of the best `count` along an axis. Equal elements keep their order.
Val top_k(Val x, int axis, Dim count, bool largest);

// For boxes [batch, n, 4] as low and high corners and scores [batch, classes, n], gives the indices
// [batch, classes, count] that non-maximum suppression keeps, and then -1. `limits` holds the
// largest overlap and the score to exceed.
Val suppress(Val boxes, Val scores, Val limits, Dim count);

// Arithmetic over axes

// The reduced axes stay, with size 1.
Val reduce(ReduceOp op, Val x, const std::vector<int64_t>& axes);
Val drop_axes(Val x, const std::vector<int64_t>& axes);
Val softmax(Val x, int axis);
Val log_softmax(Val x, int axis);

// Running sums or products along the middle of three axes.
Val accumulate(ReduceOp op, Val x);

// Over all axes from `first_axis` on.
Val norm(Val x, int first_axis, float epsilon, bool centred);

// As in NumPy.
Val matmul(Val a, Val b);
// For operands of two axes or more, which it checks.
Shape product_shape(Val a, Val b);

// Windows

// The images, `channels` and the output's spatial sizes.
Shape slide(Val x, Dim channels, const std::vector<op::WindowAxis>& window, bool round_up);
// It checks the operands.
Shape convolved_shape(Val x, Val weights, const std::vector<op::WindowAxis>& window,
                      int64_t groups);
Val conv(Val x, Val weights, std::vector<op::WindowAxis> window, int64_t groups);
// Whether the kernel takes a maximum of these as they are.
bool can_pool_bytes(Val x);
Val pool(PoolOp op, Val x, std::vector<op::WindowAxis> window, bool round_up);
// [taps, outputs]: the number of the pixel under each tap, or -1 in the padding.
Val window_positions(Graph& graph, const Shape& sizes, const Shape& taps, const Shape& outputs,
                     const std::vector<op::WindowAxis>& window);
Val window_positions(Val x, const std::vector<op::WindowAxis>& window, const Shape& result);
// [images, channels, taps, outputs]
Val patches(Val x, Val positions, double padding);
// The convolution of such patches, [images, groups, outputs of a group, pixels].
Val multiply_patches(Val patches, Val weights, int64_t groups);

// Random numbers

// They are new each time that they are computed, and of the type that `type` is computed in. With a
// seed, each context gives the same series.
Val random_uniform(Graph& graph, const Shape& shape, DType type, std::optional<uint64_t> seed);
Val random_normal(Graph& graph, const Shape& shape, DType type, std::optional<uint64_t> seed);

// Control flow

using Branch = std::function<Vals()>;  // see branches.h

// Throws unless the two values that `what` takes have one type and rank.
void expect_alike(Val a, Val b, std::string_view what);

struct Turn {
  Dim continues;
  Vals carried;
  Vals stacked;
};

// Returns the final carried values, then the stacks. `body` is called again whenever it turns out
// to change a carried value's shape.
Vals loop(Graph& graph, Dim limit, Dim starts, const Vals& initial,
          const std::function<Turn(Dim turn, const Vals& carried)>& body);

}  // namespace corten::graph
