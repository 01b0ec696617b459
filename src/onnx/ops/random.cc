#include "onnx/lowering.h"

namespace corten::onnx {
namespace {

std::optional<uint64_t> seed_of(Call& call) {
  if (call.attribute("seed") == nullptr) return std::nullopt;
  return std::bit_cast<uint32_t>(call.real("seed"));
}

DType result_type(Call& call, DType fallback) {
  return dtype_of_code(call.integer("dtype", static_cast<int64_t>(fallback)));
}

// Like the input if there is one, and otherwise as the attributes say.
template <bool kIsNormal>
Vals random(Call& call) {
  const Val x = call.optional(0);
  const Shape shape = x ? x->shape : call.list("shape", SIZE_MAX).value_or(Shape());
  const DType type = result_type(call, x ? x->type : DType::kFloat32);
  if (!is_float(type)) fail(ErrorKind::kInvalidModel, "random numbers cannot be ", type);
  if constexpr (kIsNormal) {
    const Val normal = random_normal(call.graph(), shape, type, seed_of(call));
    return {cast(normal * call.real("scale", 1) + call.real("mean", 0), type)};
  }
  const double low = call.real("low", 0);
  const Val uniform = random_uniform(call.graph(), shape, type, seed_of(call));
  return {cast(uniform * (call.real("high", 1) - low) + low, type)};
}

Vals bernoulli(Call& call) {
  const Val chance = cast(call[0], DType::kFloat64);
  const Val uniform = random_uniform(call.graph(), chance->shape, chance->type, seed_of(call));
  return {cast(uniform < chance, result_type(call, call[0]->type))};
}

// Counts the classes whose running total lies below a random share of the whole.
Vals multinomial(Call& call) {
  const Val scores = cast(call[0], DType::kFloat64);
  if (scores->rank() != 2) fail(ErrorKind::kShape, "expected a matrix, got shape ", scores->shape);
  const Val totals = accumulate(ReduceOp::kSum, unsqueeze(softmax(scores, 1), 2));
  const Shape shape = {scores->dim(0), 1, call.integer("sample_size", 1)};
  const Val points = random_uniform(call.graph(), shape, scores->type, seed_of(call)) *
                     reduce(ReduceOp::kMax, totals, {1});
  const Val below = reduce(ReduceOp::kSum, cast(totals <= points, DType::kInt32), {1});
  return {cast(drop_axes(below, {1}), result_type(call, DType::kInt32))};
}

}  // namespace

std::vector<Operator> random_operators() {
  return {
      {"Bernoulli", bernoulli},         {"Multinomial", multinomial},
      {"RandomNormal", random<true>},   {"RandomNormalLike", random<true>},
      {"RandomUniform", random<false>}, {"RandomUniformLike", random<false>},
  };
}

}  // namespace corten::onnx
