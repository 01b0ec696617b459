#include "graph/contents.h"

#include <numeric>

namespace corten::graph {
namespace {

constexpr int64_t kMaxContents = 64;

bool have_contents(const Vals& values) {
  return std::ranges::all_of(values, [](Val value) { return value->contents.has_value(); });
}

// Everything but the elements is constant.
std::vector<Dim> pick(const std::vector<Dim>& elements, const Shape& shape, Dim offset,
                      const Shape& strides) {
  std::vector<Dim> picked;
  for (int64_t index = 0; index < product(shape).constant(); ++index) {
    int64_t at = offset.constant();
    int64_t rest = index;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis].constant()) {
      at += rest % shape[axis].constant() * strides[axis].constant();
    }
    picked.push_back(elements.at(at));
  }
  return picked;
}

// Tensor arithmetic wraps where a Dim's would fail, so large constants are left to the kernels.
bool is_size_like(Dim value) {
  return value.constant() > INT32_MIN && value.constant() < INT32_MAX;
}

std::optional<Dim> evaluate(MapOp op, DType type, Dim a, Dim b, Dim c) {
  const bool arithmetic = is_size_like(a) && is_size_like(b);
  const bool divisible = arithmetic && a.facts().low >= 0 && b.facts().low > 0;
  const bool logical = type == DType::kBool;
  if (op == MapOp::kCast && logical) return 1 - equal(a, 0);
  if (op == MapOp::kCast && (type == DType::kInt64 || arithmetic)) return a;
  if (op == MapOp::kNeg && arithmetic) return -a;
  if (op == MapOp::kAbs && arithmetic) return max(a, -a);
  if (op == MapOp::kAdd && arithmetic) return a + b;
  if (op == MapOp::kSub && arithmetic) return a - b;
  if (op == MapOp::kMul && arithmetic) return a * b;
  if (op == MapOp::kDiv && divisible) return floor_div(a, b);
  if (op == MapOp::kRem && divisible) return a - floor_div(a, b) * b;
  if (op == MapOp::kMin || (op == MapOp::kAnd && logical)) return min(a, b);
  if (op == MapOp::kMax || (op == MapOp::kOr && logical)) return max(a, b);
  if (op == MapOp::kXor && logical) return 1 - equal(a, b);
  if (op == MapOp::kEqual) return equal(a, b);
  if (op == MapOp::kLess) return less(a, b);
  if (op == MapOp::kLessEqual) return less_equal(a, b);
  if (op == MapOp::kSelect) return select(a, b, c);
  return std::nullopt;
}

}  // namespace

bool can_have_contents(DType type, const Shape& shape) {
  return (type == DType::kInt64 || type == DType::kInt32 || type == DType::kBool) &&
         constants_of(shape) && product(shape).constant() <= kMaxContents;
}

Shape broadcast_strides(const Shape& from, const Shape& strides, const Shape& to) {
  Shape result(to.size(), 0);
  for (size_t axis = 0; axis < from.size(); ++axis) {
    const size_t target = to.size() - from.size() + axis;
    result[target] =
        from[axis] == to[target] ? strides[axis] : select(equal(from[axis], 1), 0, strides[axis]);
  }
  return result;
}

Val view_contents(Val x, const Shape& shape, Dim offset, const Shape& strides) {
  if (!x->contents || !can_have_contents(x->type, shape) || !offset.is_constant() ||
      !constants_of(strides)) {
    return {};
  }
  return literal(x.graph(), pick(*x->contents, shape, offset, strides), shape, x->type);
}

std::optional<Dim> known_element(Val x, int64_t index) {
  constexpr int kMostSteps = 16;
  for (int step = 0; step < kMostSteps && !x->contents; ++step) {
    const Node* node = x->producer;
    const auto is_fixed = [](const Value* value) { return constants_of(value->shape).has_value(); };
    if (node == nullptr || node->inputs.empty() || !is_fixed(x.get()) ||
        !std::ranges::all_of(node->inputs, is_fixed)) {
      return {};
    }
    Shape place(x->rank());
    for (int axis = x->rank(); axis-- > 0; index /= x->shape[axis].constant()) {
      place[axis] = index % x->shape[axis].constant();
    }
    auto source = node->inputs.begin();
    Shape strides = dense_strides((*source)->shape);
    if (const auto* concat = node->as<op::Concat>()) {
      for (Dim& at = place[concat->axis]; less(at, (*source)->dim(concat->axis)) == 0; ++source) {
        at = at - (*source)->dim(concat->axis);
      }
      strides = dense_strides((*source)->shape);
    } else if (const auto* slice = node->as<op::Slice>()) {
      for (int axis = 0; axis < x->rank(); ++axis) {
        place[axis] = slice->starts[axis] + place[axis] * slice->steps[axis];
      }
    } else if (const auto* transpose = node->as<op::Transpose>()) {
      std::ranges::transform(transpose->order, strides.begin(),
                             [own = strides](int axis) { return own[axis]; });
    } else if (node->as<op::Reshape>() != nullptr) {
      strides = dense_strides(x->shape);
    } else {
      return {};
    }
    const Dim flat = std::inner_product(place.begin(), place.end(), strides.begin(), Dim(0));
    x = *source;
    if (!flat.is_constant() || less(flat, x->count()) != 1 || flat.constant() < 0) return {};
    index = flat.constant();
  }
  return x->contents ? std::optional(x->contents->at(index)) : std::nullopt;
}

Val map_contents(MapOp op, const Vals& args, DType type, const Shape& shape) {
  if (!have_contents(args) || !can_have_contents(type, shape)) return {};
  std::array<std::vector<Dim>, 3> operands;
  for (size_t index = 0; index < operands.size(); ++index) {
    const Val arg = args[std::min(index, args.size() - 1)];
    operands[index] = pick(*arg->contents, shape, 0,
                           broadcast_strides(arg->shape, dense_strides(arg->shape), shape));
  }
  std::vector<Dim> elements;
  for (size_t index = 0; index < operands[0].size(); ++index) {
    const auto element =
        evaluate(op, type, operands[0][index], operands[1][index], operands[2][index]);
    if (!element || (type == DType::kInt32 && !is_size_like(*element))) return {};
    elements.push_back(*element);
  }
  return literal(args[0].graph(), std::move(elements), shape, type);
}

Val concat_contents(const Vals& parts, int axis, const Shape& shape) {
  if (!have_contents(parts) || !can_have_contents(parts[0]->type, shape)) return {};
  std::vector<Dim> elements;
  for (int64_t outer = 0; product(shape) != 0 && outer < product(shape, 0, axis).constant();
       ++outer) {
    for (const Val part : parts) {
      const int64_t length = product(part->shape, axis).constant();
      std::copy_n(part->contents->begin() + outer * length, length, std::back_inserter(elements));
    }
  }
  return literal(parts[0].graph(), std::move(elements), shape, parts[0]->type);
}

Val gather_contents(Val x, Val indices, const Shape& shape) {
  if (!have_contents({x, indices}) || x->rank() != 1) return {};
  std::vector<Dim> elements;
  const int64_t size = std::ssize(*x->contents);
  for (const Dim index : *indices->contents) {
    if (!index.is_constant() || index.constant() < -size || index.constant() >= size) return {};
    elements.push_back((*x->contents)[(index.constant() + size) % size]);
  }
  return literal(x.graph(), std::move(elements), shape, x->type);
}

Val reduce_contents(ReduceOp op, Val x, const Shape& shape) {
  if (!x->contents || x->contents->empty() || product(shape) != 1 || x->type != DType::kInt64) {
    return {};
  }
  if (op == ReduceOp::kMean || op == ReduceOp::kArgMin || op == ReduceOp::kArgMax) return {};
  const MapOp step = op == ReduceOp::kSum       ? MapOp::kAdd
                     : op == ReduceOp::kProduct ? MapOp::kMul
                     : op == ReduceOp::kMin     ? MapOp::kMin
                                                : MapOp::kMax;
  std::optional<Dim> total = x->contents->front();
  for (size_t index = 1; total && index < x->contents->size(); ++index) {
    total = evaluate(step, x->type, *total, (*x->contents)[index], 0);
  }
  return total ? literal(x.graph(), {*total}, shape) : Val();
}

}  // namespace corten::graph
