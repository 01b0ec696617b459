// The graph passes, in the order they run. None changes a result by more than rounding.
#pragma once

#include "compiler/rewrite.h"
#include "corten/precision.h"

namespace corten::compiler {

// Computes what depends only on constants, with the real kernels.
void fold_constants(Graph& graph, bool may_dequantize);

// Brings the ways that exporters write one thing to a single form.
void simplify(Graph& graph);

// Turns float operators between quantized tensors into integer ones.
void find_integer_arithmetic(Graph& graph);

// Finds GELU, normalisation, softmax and attention among the primitives.
void recognize_layers(Graph& graph);

// Unlike the others, this changes results. `choose` takes the origin of a float product.
using PrecisionOf = std::function<Precision(std::string_view)>;
void lower_precision(Graph& graph, const PrecisionOf& choose);

// Moves elementwise work back across reshapes and transposes, to the product that it can then join.
void hoist_maps(Graph& graph);

// Moves a scale, a bias, an addend, bounds and quantizing into the product or norm before them.
void finish_in_registers(Graph& graph);

// Turns the instance and group norms of channels-last images into moments and a map.
void normalize_images_in_place(Graph& graph);

// Computes a lone pointwise convolution as its weights times the planes of its input.
void multiply_planes(Graph& graph);

// Merges the elementwise work that is left, and hangs it on the products before it.
void fuse_elementwise(Graph& graph);

// Computes a few rows times a transposed, computed matrix as that matrix times as many columns.
void turn_vector_products(Graph& graph);

// The node that makes `value`, if `user` is all that it serves and has its shape.
const Node* absorber(const Value* value, const Node& user);

// Whether there is only one convolution or pool, which then has no channels-last neighbour to share
// the turning of its image with.
bool has_lone_window(const Region& main);

// The value that this one is a view of, or itself.
const Value* behind_views(const Value* value);

// Whether it is a constant without an infinity or NaN.
bool is_finite(Val x);

// Whether `x` is one element, or has one for each index along an axis of `whole` and no more.
bool varies_only_along(Val x, const Shape& whole, int axis);

// Whether it is a constant, or a view of one with a fixed shape.
bool is_weight(const Value* value);

// Whether a map may run with subnormals flushed to zero.
bool tolerates_flushing(std::span<const MapInstruction> code, std::span<Value* const> inputs);

}  // namespace corten::compiler
