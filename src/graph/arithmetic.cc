// Operations that combine elements along axes.
#include "base/small_types.h"
#include "graph/builder.h"
#include "graph/contents.h"

namespace corten::graph {
namespace {

std::vector<bool> mark_axes(Val x, const std::vector<int64_t>& axes) {
  std::vector<bool> marked(x->rank());
  for (const int64_t axis : axes) marked[resolve_axis(axis, x->rank())] = true;
  return marked;
}

void expect_float(Val x, std::string_view operation) {
  if (!is_float(x->type)) fail(ErrorKind::kInvalidArgument, operation, " does not take ", x->type);
}

// In float32, with `axis` as the last.
Val along_rows(const Primitive& op, Val x, int axis) {
  const Val rows = cast(move_axis(x, axis, -1), DType::kFloat32);
  return move_axis(cast(emit(x.graph(), op, {rows}, rows->type, rows->shape), x->type), -1, axis);
}

}  // namespace

Val reduce(ReduceOp op, Val x, const std::vector<int64_t>& axes) {
  std::vector<bool> marked = mark_axes(x, axes);
  const bool gives_index = op == ReduceOp::kArgMin || op == ReduceOp::kArgMax;
  Shape shape = x->shape;
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (!marked[axis]) continue;
    if (gives_index) {
      require(x.graph(), less(0, shape[axis]), "an empty axis of ", x->shape,
              " has no best element");
    }
    shape[axis] = 1;
  }
  if (const Val known = reduce_contents(op, x, shape)) return known;
  if (!gives_index && shape == x->shape) return x;
  const DType computed = x->type == DType::kBool ? DType::kInt32 : computed_type(x->type);
  Val result = emit(x.graph(), op::Reduce{op, std::move(marked)}, {cast(x, computed)},
                    gives_index ? DType::kInt64 : computed, std::move(shape));
  if (gives_index) return result;
  // The extreme of no elements is the wide type's limit, which must become the narrow type's.
  if ((op == ReduceOp::kMin || op == ReduceOp::kMax) && computed != x->type &&
      !is_float(computed)) {
    result =
        op == ReduceOp::kMin ? min(result, highest_of(x->type)) : max(result, lowest_of(x->type));
  }
  return cast(result, x->type);
}

Val drop_axes(Val x, const std::vector<int64_t>& axes) {
  const std::vector<bool> marked = mark_axes(x, axes);
  Shape shape;
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (marked[axis]) {
      require(x.graph(), equal(x->shape[axis], 1), "cannot drop axis ", Dim(axis), " of ",
              x->shape);
    } else {
      shape.push_back(x->shape[axis]);
    }
  }
  return reshape(x, std::move(shape));
}

Val accumulate(ReduceOp op, Val x) {
  if (x->type == DType::kBool) {
    fail(ErrorKind::kInvalidArgument, "a running total does not take bool");
  }
  const Val wide = cast(x, computed_type(x->type));
  return cast(emit(x.graph(), op::Accumulate{op}, {wide}, wide->type, x->shape), x->type);
}

Val softmax(Val x, int axis) {
  expect_float(x, "softmax");
  if (x->type == DType::kFloat64) {
    const Val e = map(MapOp::kExp, {x - reduce(ReduceOp::kMax, x, {axis})});
    return e / reduce(ReduceOp::kSum, e, {axis});
  }
  return along_rows(op::Softmax{}, x, axis);
}

Val log_softmax(Val x, int axis) {
  expect_float(x, "softmax");
  if (x->type == DType::kFloat64) {
    const Val shifted = x - reduce(ReduceOp::kMax, x, {axis});
    return shifted -
           map(MapOp::kLog, {reduce(ReduceOp::kSum, map(MapOp::kExp, {shifted}), {axis})});
  }
  return along_rows(op::LogSoftmax{}, x, axis);
}

Val norm(Val x, int first_axis, float epsilon, bool centred) {
  expect_float(x, "normalisation");
  first_axis = resolve_axis(first_axis, x->rank());
  Shape shape(x->shape.begin(), x->shape.begin() + first_axis);
  shape.push_back(product(x->shape, first_axis));
  Val rows = cast(reshape(x, shape), computed_type(x->type));
  if (rows->type == DType::kFloat64) {
    if (centred) rows = rows - reduce(ReduceOp::kMean, rows, {-1});
    rows = rows / map(MapOp::kSqrt, {reduce(ReduceOp::kMean, rows * rows, {-1}) + epsilon});
  } else {
    rows = emit(x.graph(), op::Norm{epsilon, centred}, {rows}, rows->type, shape);
  }
  return reshape(cast(rows, x->type), x->shape);
}

Shape product_shape(Val a, Val b) {
  const Dim fits = a->rank() > 1 && b->rank() > 1 ? equal(a->dim(-1), b->dim(-2)) : 0;
  require(a.graph(), fits, "cannot multiply matrices of shapes ", a->shape, " and ", b->shape);
  Shape shape = broadcast_shapes(a.graph(), {a->shape.begin(), a->shape.end() - 2},
                                 {b->shape.begin(), b->shape.end() - 2});
  shape.insert(shape.end(), {a->dim(-2), b->dim(-1)});
  return shape;
}

Val matmul(Val a, Val b) {
  if (a->type != b->type || a->type == DType::kBool) {
    fail(ErrorKind::kInvalidArgument, "cannot multiply matrices of ", a->type, " and ", b->type);
  }
  if (a->rank() > 0 && b->rank() == 1) return drop_axes(matmul(a, unsqueeze(b, 1)), {-1});
  if (a->rank() == 1) return drop_axes(matmul(unsqueeze(a, 0), b), {-2});
  Shape shape = product_shape(a, b);
  const DType type = is_float(a->type) ? computed_type(a->type) : DType::kInt64;
  return cast(emit(a.graph(), op::MatMul{}, {cast(a, type), cast(b, type)}, type, std::move(shape)),
              a->type);
}

}  // namespace corten::graph
