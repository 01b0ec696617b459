// Matrix products and normalisation.
#include "onnx/lowering.h"

namespace corten::onnx {
namespace {

Val root(Val x) { return graph::map(MapOp::kSqrt, {x}); }

// A vector of one value per channel, shaped to broadcast against `x`.
Val per_channel(Val values, Val x) {
  return x->rank() < 2 ? cast(values, x->type) : along(cast(values, x->type), 1, x->rank());
}

Val variance(Val x, Val mean, const Ints& axes) {
  const Val centred = x - mean;
  return reduce(ReduceOp::kMean, centred * centred, axes);
}

Val scaled(Val x, float factor) {
  if (factor == 1) return x;
  return is_float(x->type) ? x * factor : cast(cast(x, DType::kFloat64) * factor, x->type);
}

Vals gemm(Call& call) {
  const auto matrix = [&](size_t input, std::string_view transposed) {
    if (call[input]->rank() != 2) {
      fail(ErrorKind::kShape, "expected a matrix, got shape ", call[input]->shape);
    }
    return call.flag(transposed) ? transpose(call[input], {1, 0}) : call[input];
  };
  const Val result =
      scaled(matmul(matrix(0, "transA"), matrix(1, "transB")), call.real("alpha", 1));
  if (call.opset() < 7) call.ignore("broadcast");
  const float beta = call.real("beta", 1);
  if (!call.optional(2) || beta == 0) return {result};
  return {reshape(result + scaled(call[2], beta), result->shape)};
}

Vals fused_matmul(Call& call) {
  const auto operand = [&](size_t input, std::string_view batch_inside,
                           std::string_view transposed) {
    const Val x = call.flag(batch_inside) ? move_axis(call[input], 0, -2) : call[input];
    return call.flag(transposed) && x->rank() > 1 ? move_axis(x, -1, -2) : x;
  };
  return {scaled(matmul(operand(0, "transBatchA", "transA"), operand(1, "transBatchB", "transB")),
                 call.real("alpha", 1))};
}

// By Gaussian elimination, with the largest pivot of each column.
Vals determinant(Call& call) {
  graph::Graph& graph = call.graph();
  const Val x = cast(call[0], DType::kFloat64);
  require(graph, x->rank() < 2 ? 0 : equal(x->dim(-1), x->dim(-2)),
          "expected square matrices, got shape ", x->shape);
  const Shape batch(x->shape.begin(), x->shape.end() - 2);
  const Dim size = x->dim(-1);
  const Val rows = along(iota(graph, size), 1, 3);
  const Vals initial = {reshape(x, {graph::product(batch), size, size}),
                        broadcast_to(like(x, 1), {graph::product(batch), 1, 1})};
  const Vals results = loop(graph, size, 1, initial, [&](Dim turn, const Vals& carried) {
    const Val current = literal(graph, turn);
    const Val sizes = graph::map(MapOp::kAbs, {slice(carried[0], 2, turn, 1)});
    const Val best = reduce(ReduceOp::kArgMax, select(rows < current, like(x, -1), sizes), {1});
    const Val order = select(equal(rows, current), best, select(equal(rows, best), current, rows));
    const Val swapped = take_along(carried[0], broadcast_to(order, carried[0]->shape), 1);
    const Val row = slice(swapped, 1, turn, 1);
    const Val pivot = slice(row, 2, turn, 1);
    const Val factors = select(equal(pivot, 0), pivot, slice(swapped, 2, turn, 1) / pivot);
    return graph::Turn{
        1,
        {swapped - factors * row, carried[1] * select(equal(best, current), pivot, 0 - pivot)},
        {}};
  });
  return {cast(reshape(results[1], batch), call[0]->type)};
}

Vals batch_normalization(Call& call) {
  const float momentum = call.real("momentum", 0.9F);
  if (call.opset() < 7 && !call.flag("is_test")) Call::refuse("is_test", "0");
  if (!call.flag("spatial", true)) Call::refuse("spatial", "0");
  const Val x = cast(call[0], graph::computed_type(call[0]->type));
  Val mean = per_channel(call[3], x);
  Val spread = per_channel(call[4], x);
  Vals outputs(1);
  if (call.flag("training_mode")) {
    Ints axes = axis_range(2, x->rank());
    axes.push_back(0);
    mean = reduce(ReduceOp::kMean, x, axes);
    spread = variance(x, mean, axes);
    const auto blend = [&](Val running, Val now) {
      return running * momentum +
             cast(reshape(now, running->shape), running->type) * (1 - momentum);
    };
    outputs.insert(outputs.end(), {blend(call[3], mean), blend(call[4], spread)});
  }
  const Val factor = per_channel(call[1], x) / root(spread + call.real("epsilon", 1e-5F));
  outputs[0] = cast((x - mean) * factor + per_channel(call[2], x), call[0]->type);
  return outputs;
}

Vals layer_normalization(Call& call) {
  call.ignore("stash_type");  // statistics are always kept in float32 or better
  const Val x = call[0];
  const int axis = graph::resolve_axis(call.integer("axis", -1), x->rank());
  const float epsilon = call.real("epsilon", 1e-5F);
  Val result = norm(x, axis, epsilon, true) * call[1];
  if (call.optional(2)) result = result + call[2];
  if (call.output_count() == 1) return {result};
  const Ints axes = axis_range(axis, x->rank());
  const Val wide = cast(x, DType::kFloat32);
  const Val mean = reduce(ReduceOp::kMean, wide, axes);
  return {result, mean, 1 / root(variance(wide, mean, axes) + epsilon)};
}

Vals rms_normalization(Call& call) {
  call.ignore("stash_type");
  const int axis = graph::resolve_axis(call.integer("axis", -1), call[0]->rank());
  return {cast(norm(call[0], axis, call.real("epsilon", 1e-5F), false), call[1]->type) * call[1]};
}

// Its last output is the sum that it normalises.
template <bool kCentred>
Vals skip_normalization(Call& call) {
  const Val bias = call.optional(kCentred ? 4 : 3);
  const Val sum = (bias ? call[0] + bias : call[0]) + call[1];
  const Val result = norm(sum, -1, call.real("epsilon", 1e-12F), kCentred) * call[2];
  return {kCentred && call.optional(3) ? result + call[3] : result, {}, {}, sum};
}

Vals embed_normalization(Call& call) {
  call.ignore("mask_index_type");
  const Val tokens = call[0];
  if (tokens->rank() != 2) {
    fail(ErrorKind::kShape, "expected tokens of 2 axes, got shape ", tokens->shape);
  }
  Val sum = gather(call[2], tokens, 0) +
            gather(call[3], call.optional(8) ? call[8] : iota(call.graph(), tokens->dim(1)), 0);
  if (call.optional(1)) sum = sum + gather(call[4], call[1], 0);
  const Val lengths =
      call.optional(7)
          ? drop_axes(reduce(ReduceOp::kSum, cast(equal(call[7], 1), DType::kInt32), {1}), {1})
          : broadcast_to(scalar(call.graph(), DType::kInt32, 0), {tokens->dim(0)});
  return {norm(sum, -1, call.real("epsilon", 1e-12F), true) * call[5] + call[6], lengths, sum};
}

// `x` [images, channels, ..] as a normalised row for each group of its channels.
Val normalized_groups(Call& call, Val x, Dim groups, Dim members) {
  return norm(reshape(x, {x->dim(0), groups, members * graph::product(x->shape, 2)}), 2,
              call.real("epsilon", 1e-5F), true);
}

// With the scale and the bias along its second axis, in the shape of the input.
Vals scaled_and_shifted(Call& call, Val y) {
  return {reshape(y * per_channel(call[1], y) + per_channel(call[2], y), call[0]->shape)};
}

Vals instance_normalization(Call& call) {
  const Val x = call[0];
  if (x->rank() < 3) fail(ErrorKind::kShape, "the shape ", x->shape, " has no spatial axes");
  return scaled_and_shifted(call, normalized_groups(call, x, x->dim(1), 1));
}

Vals group_normalization(Call& call) {
  call.ignore("stash_type");
  const Val x = call[0];
  const int64_t groups = call.integer("num_groups");
  if (x->rank() < 2 || groups < 1) {
    fail(ErrorKind::kShape, groups, " groups do not suit the shape ", x->shape);
  }
  const Val rows = normalized_groups(call, x, groups, floor_div(x->dim(1), groups));
  // Before opset 21, the scale and bias are per group.
  return scaled_and_shifted(call, call.opset() < 21 ? rows : reshape(rows, x->shape));
}

Vals lp_normalization(Call& call) {
  const Val x = call[0];
  const auto p = static_cast<double>(call.integer("p", 2));
  const Val length = power(
      reduce(ReduceOp::kSum, power(graph::map(MapOp::kAbs, {x}), p), {call.integer("axis", -1)}),
      1 / p);
  return {select(equal(length, 0), like(x, 0), x / length)};
}

Vals mean_variance_normalization(Call& call) {
  const Ints axes = call.integers("axes").value_or(Ints{0, 2, 3});
  const Val mean = reduce(ReduceOp::kMean, call[0], axes);
  return {(call[0] - mean) / (root(variance(call[0], mean, axes)) + 1e-9)};
}

}  // namespace

std::vector<Operator> layer_operators() {
  return {
      {"BatchNormalization", batch_normalization},
      {"Det", determinant},
      {"Gemm", gemm},
      {"GroupNormalization", group_normalization},
      {"InstanceNormalization", instance_normalization},
      {"LayerNormalization", layer_normalization},
      {"LpNormalization", lp_normalization},
      {"MatMul", [](Call& call) { return Vals{matmul(call[0], call[1])}; }},
      {"MeanVarianceNormalization", mean_variance_normalization},
      {"RMSNormalization", rms_normalization},
      {"SimplifiedLayerNormalization", rms_normalization},
      {"EmbedLayerNormalization", embed_normalization, kMicrosoft},
      {"FusedMatMul", fused_matmul, kMicrosoft},
      {"SkipLayerNormalization", skip_normalization<true>, kMicrosoft},
      {"SkipSimplifiedLayerNormalization", skip_normalization<false>, kMicrosoft},
  };
}

}  // namespace corten::onnx
