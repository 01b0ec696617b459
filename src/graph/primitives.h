// The primitives. Shapes are logical: where elements lie in memory is decided by the compiler.
#pragma once

#include <limits>
#include <string>
#include <variant>
#include <vector>

#include <optional>
#include "base/epilogue.h"
#include "base/operations.h"
#include "graph/dim.h"

namespace corten::graph {

struct Node;
struct Value;

// Nodes in the order they run. They may use any value of an enclosing region.
struct Region {
  std::vector<Value*> params;
  std::vector<Node*> nodes;
  std::vector<Value*> results;
};

// Text with sizes in it, which may be known only at run time.
using Message = std::vector<std::variant<std::string, Dim>>;

namespace op {

// An int64 tensor of symbolic elements.
struct Literal {
  std::vector<Dim> elements;
};

// 0, 1, 2 and so on, as int64.
struct Iota {};

// Elementwise, over inputs that broadcast to the output's shape.
struct Map {
  std::vector<MapInstruction> code;
};

// The five views move no data.
struct Reinterpret {};
struct Reshape {};
struct Broadcast {};
struct Transpose {
  std::vector<int> order;  // output axis i is input axis order[i]
};
struct Slice {
  Shape starts;
  Shape steps;
};

struct Concat {
  int axis;
};

// Inputs: the tensor, and a scalar for the new elements.
struct Pad {
  Shape before;
};

// Inputs: a source, and int64 indices [.., k] into its k axes from `axis` on. With
// `is_batched`, k is 1, and the indices have all the source's other axes: each picks one element.
struct Gather {
  int axis;
  bool is_batched = false;
};

// Inputs: a float32 source, and int64 indices into its `axis` and their weights, both [n, taps].
// Each of the n new positions is the weighted sum of its taps. A single tap has the weight 1.
struct Blend {
  int axis;
};

// Inputs: a tensor, int64 indices [.., k] into its first k axes, and the updates. They are applied
// in order, and replace elements unless there is an operation to combine them by.
struct Scatter {
  std::optional<MapOp> combine;
};

// The indices of the best elements along the last axis, best first.
struct TopK {
  bool largest;
};

// Non-maximum suppression: see suppress() in builder.h.
struct Suppress {};

// Running sums or products along the middle of three axes.
struct Accumulate {
  ReduceOp op;
};

// The coordinates of a bool tensor's true elements, [rank, count].
struct NonZero {};

// The reduced axes stay, with size 1.
struct Reduce {
  ReduceOp op;
  std::vector<bool> axes;
  bool of_squares = false;  // for a float32 sum or mean
};

// These work along the last axis. A norm's further inputs are its scale and bias.
struct Softmax {};
struct LogSoftmax {};
struct Norm {
  float epsilon;
  bool centred;
  bool has_scale = false;
  bool has_bias = false;
  bool is_by_row = false;  // both vary along the last axis but one, instead of the last
};

// From [images, channels, spatial axes] to [3, images, channels]: the centre, the factor and the
// offset for which (x - centre) * factor + offset is the norm over each group of channels.
struct Moments {
  int64_t groups;
  float epsilon;
};

// From float64 samples [rows, length, 1 or 2] to the first bins of their transform, [rows, bins,
// 2]. The inverse is not divided by the length.
struct Fourier {
  bool is_inverse;
};

// Turns the last axis into a pair: the least and the greatest of 0 and its elements, or else the
// scale and the zero that spread that range over uint8.
struct Range {
  bool gives_steps;
};

// Elementwise work that a product has absorbed. After the product's own inputs come the Slots that
// are present, and the further inputs of `code`, whose first input is the product so far.
struct Epilogue {
  int slots = 0;  // a bit for each
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  Requantization requantization{};
  std::vector<MapInstruction> code{};
};

// Weights in blocks: see block_matmul in narrow.h.
struct Blocks {
  int64_t bits;
  int64_t size;
  bool quantizes_rows = false;
  bool has_zeros = false;
};

// [.., M, K] by [.., K, N]; the leading axes broadcast. Here and in a Conv, the operands are of one
// type, or uint8 and int8, and a narrow depth fills whole 32-bit words. Blocks have two further
// inputs, the scales and the zeros.
struct MatMul {
  Epilogue epilogue{};
  std::optional<Blocks> blocks{};
};

struct WindowAxis {
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Dim pad_before = 0;
  Dim pad_after = 0;

  bool is_pointwise() const { return taps == 1 && pad_before == 0 && pad_after == 0; }
};

// An image of so few channels is better left in planes than turned channels-last.
inline constexpr int64_t kMostPlanes = 4;

// Inputs: [images, channels, spatial axes] and weights [outputs, channels per group, taps].
struct Conv {
  std::vector<WindowAxis> window;
  int64_t groups;
  Epilogue epilogue{};
};

struct Pool {
  std::vector<WindowAxis> window;
  PoolOp op;
};

// softmax(Q K * scale + mask) V. Inputs: Q, K [.., depth, keys], V and perhaps the mask.
struct Attention {
  float scale;
  bool nan_to_zero;
  bool mask_replaces;  // where it is not 0, it takes the place of the score
};

// Gives `symbol` the value of a one-element int64 tensor.
struct ReadDim {
  Dim symbol;
};

// Adds one to `symbol`, which lasts from call to call. It starts at 0, or at random without a seed.
struct Draw {
  Dim symbol;
  bool is_seeded;
};

// Stops the run unless `condition` holds.
struct Require {
  Dim condition;
  Message message;
};

// An output size that depends on data and differs from a branch's is a symbol, which that branch
// sets.
struct If {
  Dim condition;
  Region then_branch;
  Region else_branch;
};

// The inputs start the body's parameters, and its first results replace them; a parameter size that
// differs from the input's is a symbol that changes with it. The other results are stacked. The
// outputs are the final parameters, then the stacks.
struct Loop {
  Dim turn;   // a symbol: the number of turns done
  Dim going;  // a symbol: `starts`, and then the last turn's `continues`
  Dim limit;  // of turns
  Dim starts;
  Dim continues;  // evaluated in the body
  Region body;
};

}  // namespace op

using Primitive =
    std::variant<op::Literal, op::Iota, op::Map, op::Reshape, op::Broadcast, op::Transpose,
                 op::Slice, op::Concat, op::Pad, op::Gather, op::NonZero, op::Reduce, op::Softmax,
                 op::Norm, op::MatMul, op::Conv, op::Pool, op::Attention, op::ReadDim, op::Require,
                 op::If, op::Loop, op::Reinterpret, op::Scatter, op::TopK, op::Suppress,
                 op::Accumulate, op::Draw, op::Range, op::LogSoftmax, op::Blend, op::Moments,
                 op::Fourier>;

}  // namespace corten::graph
