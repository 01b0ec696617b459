// Operators that make tensors or change their shape.
#include "onnx/axes.h"
#include "onnx/lowering.h"
#include "onnx/tensors.h"

namespace corten::onnx {
namespace {

using graph::product;

Vals constant(Call& call) {
  if (const Val tensor = call.tensor("value")) return {tensor};
  if (const Val reals = call.reals("value_floats")) return {reals};
  if (const Val real = call.reals("value_float")) return {reshape(real, {})};
  if (const auto list = call.list("value_ints", SIZE_MAX)) {
    return {literal(call.graph(), *list, {std::ssize(*list)})};
  }
  if (call.attribute("value_int") != nullptr) {
    return {literal(call.graph(), call.integer("value_int"))};
  }
  fail(ErrorKind::kUnsupported, "only dense numeric constants are supported");
}

Vals eye_like(Call& call) {
  const Val x = call[0];
  if (x->rank() != 2) fail(ErrorKind::kShape, "expected a matrix, got shape ", x->shape);
  const Val diagonal = iota(call.graph(), x->dim(1)) - unsqueeze(iota(call.graph(), x->dim(0)), 1);
  const DType type = dtype_of_code(call.integer("dtype", static_cast<int64_t>(x->type)));
  return {cast(equal(diagonal, literal(call.graph(), call.integer("k", 0))), type)};
}

Vals constant_of_shape(Call& call) {
  const Val value = call.tensor("value");
  return {broadcast_to(value ? reshape(value, {}) : scalar(call.graph(), DType::kFloat32, 0),
                       read_dims(call[0]))};
}

Vals range(Call& call) {
  const Val start = reshape(call[0], {});
  const Val limit = reshape(call[1], {});
  const Val delta = reshape(call[2], {});
  call.ignore("stash_type");
  Dim count;
  if (is_float(start->type)) {
    const Val steps = cast(limit - start, DType::kFloat64) / cast(delta, DType::kFloat64);
    count = read_dim(cast(graph::map(MapOp::kCeil, {steps}), DType::kInt64));
  } else {
    const Dim step = read_dim(delta);
    require(call.graph(), 1 - equal(step, 0), "the step is zero");
    count = -floor_div(read_dim(start) - read_dim(limit), step);
    if (step == 1) count = read_dim(limit) - read_dim(start);
  }
  const Val index = cast(iota(call.graph(), max(count, 0)), start->type);
  return {scalar_of(start) == 0 && scalar_of(delta) == 1 ? index : index * delta + start};
}

Vals shape(Call& call) {
  const Shape& sizes = call[0]->shape;
  const int64_t rank = std::ssize(sizes);
  const auto resolve = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = resolve(call.integer("start", 0));
  const int64_t end = std::max(start, resolve(call.integer("end", rank)));
  return {literal(call.graph(), {sizes.begin() + start, sizes.begin() + end}, {end - start})};
}

Vals reshape_op(Call& call) {
  const Val x = call[0];
  const bool allow_zero = call.flag("allowzero");
  const Shape asked =
      call.opset() < 5 ? call.list("shape", 1).value_or(Shape()) : read_dims(call[1]);
  Shape shape = asked;
  Dim known = 1;
  Dim inferred_axes = 0;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    Dim& size = shape[axis];
    // A size taken from another shape is meant literally. If it is 0 the tensor is empty either
    // way, and reading it as "copy" would hide that it equals that other size.
    const bool is_literal = !size.is_constant() && !size.facts().late;
    if (!allow_zero && !is_literal && axis < x->rank()) {
      size = select(equal(size, 0), x->shape[axis], size);
    }
    const Dim is_inferred = is_literal && size.facts().low < -1 ? 0 : equal(size, -1);
    known = known * select(is_inferred, 1, size);
    inferred_axes = inferred_axes + is_inferred;
  }
  require(call.graph(), less_equal(inferred_axes, 1), "the shape ", asked, " has more than one -1");
  if (inferred_axes == 0) return {reshape(x, std::move(shape))};
  const Dim rest = floor_div(x->count(), known);
  require(call.graph(), either(equal(inferred_axes, 0), equal(rest * known, x->count())),
          "cannot reshape ", x->shape, " to ", asked);
  for (Dim& size : shape) {
    if (size.is_constant() || size.facts().late || size.facts().low == -1) {
      size = select(equal(size, -1), rest, size);
    }
  }
  return {reshape(x, std::move(shape))};
}

Vals flatten(Call& call) {
  const Val x = call[0];
  int64_t axis = call.integer("axis", 1);
  if (axis != x->rank()) axis = graph::resolve_axis(axis, x->rank());
  return {reshape(x, {product(x->shape, 0, axis), product(x->shape, axis)})};
}

Vals squeeze(Call& call) {
  const Val x = call[0];
  const Axes axes(call.graph(), call.list("axes", 1).value_or(Shape()), x->rank());
  if (axes.size() > 0) return {axes.drop_from(x)};
  Shape shape = x->shape;
  std::erase_if(shape, [&](Dim size) { return call.decide(equal(size, 1)); });
  return {reshape(x, std::move(shape))};
}

Vals unsqueeze_op(Call& call) {
  const Val x = call[0];
  const Shape list = call.list("axes", 1).value_or(Shape());
  const int rank = x->rank() + static_cast<int>(list.size());
  const Axes axes(call.graph(), list, rank);
  Shape shape;
  Dim taken = 0;
  for (int axis = 0; axis < std::min(rank, kMaxRank + 1); ++axis) {
    shape.push_back(select(axes.has(axis), 1, size_at(x->shape, taken)));
    taken = taken + 1 - axes.has(axis);
  }
  if (rank <= kMaxRank) {
    require(call.graph(), equal(taken, x->rank()), "an axis is repeated in ", list);
  }
  return {reshape(x, std::move(shape))};
}

Vals transpose_op(Call& call) {
  Ints backwards = axis_range(0, call[0]->rank());
  std::ranges::reverse(backwards);
  return {transpose(call[0], call.integers("perm").value_or(backwards))};
}

Vals expand(Call& call) {
  return {
      broadcast_to(call[0], broadcast_shapes(call.graph(), call[0]->shape, read_dims(call[1])))};
}

Vals tile(Call& call) {
  Val x = call[0];
  const std::vector<Dim> repeats = read_dims(call[1]);
  if (std::ssize(repeats) != x->rank()) {
    fail(ErrorKind::kShape, repeats.size(), " repeats were given for the shape ", x->shape);
  }
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    Shape spread = x->shape;
    Shape joined = x->shape;
    spread.insert(spread.begin() + axis, repeats[axis]);
    joined[axis] = joined[axis] * repeats[axis];
    x = x->shape[axis] == 1 ? broadcast_to(x, joined)
                            : reshape(broadcast_to(unsqueeze(x, axis), spread), joined);
  }
  return {x};
}

int64_t block_size(Call& call) {
  const int64_t size = call.integer("blocksize");
  if (call[0]->rank() != 4 || size < 1) {
    fail(ErrorKind::kShape, "blocks of ", size, " do not suit the shape ", call[0]->shape);
  }
  return size;
}

Vals depth_to_space(Call& call) {
  const Val x = call[0];
  const Dim b = block_size(call);
  const Dim channels = floor_div(x->dim(1), b * b);
  const Val blocks = call.choice("mode", {"DCR", "CRD"}) == 0
                         ? transpose(reshape(x, {x->dim(0), b, b, channels, x->dim(2), x->dim(3)}),
                                     {0, 4, 1, 5, 2, 3})
                         : transpose(reshape(x, {x->dim(0), channels, b, b, x->dim(2), x->dim(3)}),
                                     {0, 4, 2, 5, 3, 1});
  // Joined channels-last, as convolutions want it.
  return {move_axis(reshape(blocks, {x->dim(0), x->dim(2) * b, x->dim(3) * b, channels}), -1, 1)};
}

Vals space_to_depth(Call& call) {
  const Val x = call[0];
  const Dim b = block_size(call);
  const Dim rows = floor_div(x->dim(2), b);
  const Dim cols = floor_div(x->dim(3), b);
  const Val blocks =
      transpose(reshape(x, {x->dim(0), x->dim(1), rows, b, cols, b}), {0, 2, 4, 3, 5, 1});
  return {move_axis(reshape(blocks, {x->dim(0), rows, cols, x->dim(1) * b * b}), -1, 1)};
}

Vals concat_op(Call& call) {
  const int axis = graph::resolve_axis(
      call.opset() < 4 ? call.integer("axis", 1) : call.integer("axis"), call[0]->rank());
  return {concat(call.inputs_from(0), axis)};
}

}  // namespace

std::vector<Operator> shape_operators() {
  return {
      {"Concat", concat_op},
      {"Constant", constant},
      {"ConstantOfShape", constant_of_shape},
      {"DepthToSpace", depth_to_space},
      {"Expand", expand},
      {"EyeLike", eye_like},
      {"Flatten", flatten},
      {"Range", range},
      {"Reshape", reshape_op},
      {"Shape", shape},
      {"Size", [](Call& call) { return Vals{literal(call.graph(), call[0]->count())}; }},
      {"SpaceToDepth", space_to_depth},
      {"Squeeze", squeeze},
      {"Tile", tile},
      {"Transpose", transpose_op},
      {"Unsqueeze", unsqueeze_op},
  };
}

}  // namespace corten::onnx
