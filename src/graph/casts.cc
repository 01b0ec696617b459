// Conversions between element types.
#include <cmath>

#include "base/small_types.h"
#include "graph/builder.h"

namespace corten::graph {
namespace {

Val from_small(Val x) {
  Graph& graph = x.graph();
  std::vector<double> values;
  for (int byte = 0; byte < 256; ++byte) values.push_back(small_value(x->type, byte));
  return gather(table(graph, computed_type(x->type), values), reinterpret(x, DType::kUInt8), 0);
}

// Of positive float64 values: the exponent as an int64, and two to its power.
Val exponent_of(Val x) {
  return map(MapOp::kShiftRight, {reinterpret(x, DType::kInt64), literal(x.graph(), 52)}) - 1023;
}
Val two_to(Val exponent) {
  return reinterpret(map(MapOp::kShiftLeft, {exponent + 1023, like(exponent, 52)}),
                     DType::kFloat64);
}

Val small_float_code(Val x, const SmallFloat& format, bool saturates) {
  const Val size = min(map(MapOp::kAbs, {x}), 0x1p100);
  const Val exponent = max(exponent_of(size), 1 - format.bias);
  // A carry out of the rounded fraction adds to the exponent.
  const Val steps = map(MapOp::kRound, {size * two_to(format.fraction_bits - exponent)});
  Val code =
      cast(steps, DType::kInt64) + (exponent + (format.bias - 1)) * (1 << format.fraction_bits);
  code = min(code, saturates ? format.largest : format.infinity);
  code = select(equal(x, x), code, like(code, format.nan));
  Val is_negative = reinterpret(x, DType::kInt64) < 0;
  if (format.nan == format.sign) is_negative = is_negative & (0 < code);
  return select(is_negative, code | format.sign, code);
}

Val power_code(Val x, Narrowing narrowing) {
  const Val size = map(MapOp::kAbs, {x});
  Val code = exponent_of(size) + 127;
  const Val below = two_to(code - 127);
  if (narrowing.rounding == Narrowing::kUp) code = code + cast(below < size, DType::kInt64);
  if (narrowing.rounding == Narrowing::kNearest) {
    code = code + cast(below * 1.5 <= size, DType::kInt64);
  }
  const Val is_number = narrowing.saturates ? equal(x, x) : (0 <= code) & (code < 255);
  return select(is_number, min(max(code, 0), 254), like(code, 255));
}

Val to_small(Val x, DType type, Narrowing narrowing) {
  const Val code =
      !is_float(type) ? cast(x, DType::kInt32) & ((1 << bits_of(type)) - 1)
      : type == DType::kFloat8E8M0
          ? power_code(cast(x, DType::kFloat64), narrowing)
          : small_float_code(cast(x, DType::kFloat64), format_of(type), narrowing.saturates);
  return reinterpret(cast(code, DType::kUInt8), type);
}

// Null unless `x` is a computed 16-bit float, or a view of one.
Val unrounded(Val x, int views = 8) {
  if (x->unrounded != nullptr) return x->unrounded;
  const Node* view = x->producer;
  if (view == nullptr || !view->is_view() || view->as<op::Reinterpret>() != nullptr || views == 0) {
    return {};
  }
  const Val source = unrounded(view->inputs[0], views - 1);
  return source ? emit(x.graph(), view->op, {source}, source->type, x->shape) : Val();
}

}  // namespace

DType computed_type(DType type) {
  if (type == DType::kUInt32) return DType::kInt64;
  if (size_of(type) >= 4 || type == DType::kBool) return type;
  return is_float(type) ? DType::kFloat32 : DType::kInt32;
}

Val cast(Val x, DType type, Narrowing narrowing) {
  if (x->type == type) return x;
  if (is_small(x->type)) return cast(from_small(x), type, narrowing);
  if (is_small(type)) return to_small(x, type, narrowing);
  if (computed_type(type) != type) x = cast(x, computed_type(x->type));
  if (const Val exact = type == DType::kFloat32 ? unrounded(x) : Val()) return exact;
  const Val result = emit_map(MapOp::kCast, {x}, type);
  if (x->type == DType::kFloat32 && computed_type(type) == x->type && !narrowing.is_stated) {
    result->unrounded = x.get();
  }
  return result;
}

Val reinterpret(Val x, DType type) {
  if (size_of(type) != size_of(x->type)) {
    fail(ErrorKind::kInvalidArgument, "the bits of ", x->type, " cannot be read as ", type);
  }
  return emit(x.graph(), op::Reinterpret{}, {x}, type, x->shape);
}

}  // namespace corten::graph
