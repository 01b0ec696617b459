// Random numbers, as a hash of each element's index, so that they do not depend on threads.
#include <numbers>

#include "graph/builder.h"

namespace corten::graph {
namespace {

// The steps of the SplitMix64 generator.
constexpr uint64_t kIncrement = 0x9E3779B97F4A7C15;

Val word(Graph& graph, uint64_t bits) {
  return cast(literal(graph, static_cast<int64_t>(bits)), DType::kUInt64);
}

Val shift_right(Val x, int bits) { return map(MapOp::kShiftRight, {x, like(x, bits)}); }

Val scramble(Val x) {
  x = (x ^ shift_right(x, 30)) * word(x.graph(), 0xBF58476D1CE4E5B9);
  x = (x ^ shift_right(x, 27)) * word(x.graph(), 0x94D049BB133111EB);
  return x ^ shift_right(x, 31);
}

// `count` words that are new each time that they are computed.
Val random_words(Graph& graph, Dim count, std::optional<uint64_t> seed) {
  const Dim draw = late_symbol(graph, INT64_MIN, INT64_MAX);
  graph.add(op::Draw{draw, seed.has_value()}, {});
  const Val increment = word(graph, kIncrement);
  const Val start = scramble(cast(literal(graph, draw), DType::kUInt64) * increment +
                             scramble(word(graph, seed.value_or(0))));
  return scramble(reinterpret(iota(graph, count), DType::kUInt64) * increment + start);
}

// In [0, 1), from the high bits of each word, as many as `type` holds exactly.
Val unit_interval(Val words, DType type) {
  const int bits = type == DType::kFloat64   ? 53
                   : type == DType::kFloat32 ? 24
                   : type == DType::kFloat16 ? 11
                                             : 8;
  const Val whole = cast(shift_right(words, 64 - bits), bits > 31 ? DType::kInt64 : DType::kInt32);
  return cast(whole, computed_type(type)) / static_cast<double>(int64_t{1} << bits);
}

}  // namespace

Val random_uniform(Graph& graph, const Shape& shape, DType type, std::optional<uint64_t> seed) {
  return reshape(unit_interval(random_words(graph, product(shape), seed), type), shape);
}

// By the Box-Muller transform.
Val random_normal(Graph& graph, const Shape& shape, DType type, std::optional<uint64_t> seed) {
  const Val words = random_words(graph, product(shape), seed);
  type = computed_type(type);
  const Val radius = map(MapOp::kSqrt, {map(MapOp::kLog, {1 - unit_interval(words, type)}) * -2});
  const Val angle = unit_interval(scramble(words), type) * (2 * std::numbers::pi);
  return reshape(radius * map(MapOp::kCos, {angle}), shape);
}

}  // namespace corten::graph
