#include "onnx/axes.h"
#include "onnx/formulas.h"
#include "onnx/lowering.h"

namespace corten::onnx {
namespace {

template <ReduceOp kOp>
Val plain(Val x, const Axes& axes) {
  return axes.reduce(kOp, x);
}

// Runs `function` in floats, also for an integer tensor.
template <class Function>
Val in_floats(Val x, const Function& function) {
  return cast(
      function(cast(x, is_float(x->type) ? graph::computed_type(x->type) : DType::kFloat64)),
      x->type);
}

Val l1(Val x, const Axes& axes) {
  return axes.reduce(ReduceOp::kSum, graph::map(MapOp::kAbs, {x}));
}
Val sum_square(Val x, const Axes& axes) { return axes.reduce(ReduceOp::kSum, x * x); }

Val l2(Val x, const Axes& axes) {
  return in_floats(x, [&](Val y) { return graph::map(MapOp::kSqrt, {sum_square(y, axes)}); });
}

Val log_sum(Val x, const Axes& axes) {
  return in_floats(
      x, [&](Val y) { return graph::map(MapOp::kLog, {axes.reduce(ReduceOp::kSum, y)}); });
}

Val log_sum_exp(Val x, const Axes& axes) {
  return in_floats(x, [&](Val y) {
    // The largest element is taken out before the exponentials, where it is finite.
    Val peak = axes.reduce(ReduceOp::kMax, y);
    peak = select(equal(peak - peak, 0), peak, like(y, 0));
    return log_sum(graph::map(MapOp::kExp, {y - peak}), axes) + peak;
  });
}

template <Val (*kReduce)(Val, const Axes&)>
Vals reduction(Call& call) {
  const int rank = call[0]->rank();
  Axes axes(call.graph(), call.list("axes", 1).value_or(Shape()), rank);
  if (!call.flag("noop_with_empty_axes") && axes.size() == 0) {
    axes = Axes::all(call.graph(), rank, rank);
  }
  const Val result = kReduce(call[0], axes);
  return {call.flag("keepdims", true) ? result : axes.drop_from(result)};
}

template <ReduceOp kOp>
Vals arg_reduction(Call& call) {
  const Val x = call[0];
  const int axis = graph::resolve_axis(call.integer("axis", 0), x->rank());
  const Val index = call.flag("select_last_index") ? literal(call.graph(), x->shape[axis] - 1) -
                                                         reduce(kOp, reverse(x, axis), {axis})
                                                   : reduce(kOp, x, {axis});
  return {call.flag("keepdims", true) ? index : drop_axes(index, {axis})};
}

template <ReduceOp kOp>
Vals global_pool(Call& call) {
  return {reduce(kOp, call[0], axis_range(2, call[0]->rank()))};
}

Vals global_lp_pool(Call& call) {
  const auto p = static_cast<double>(call.integer("p", 2));
  return {power(reduce(ReduceOp::kSum, power(graph::map(MapOp::kAbs, {call[0]}), p),
                       axis_range(2, call[0]->rank())),
                1 / p)};
}

template <ReduceOp kOp>
Vals cumulative(Call& call) {
  const Axes axis(call.graph(), {read_dim(call[1])}, call[0]->rank());
  const bool backwards = call.flag("reverse");
  Val x = reshape(call[0], around_axis(call[0]->shape, axis[0]));
  if (backwards) x = reverse(x, 1);
  if (call.flag("exclusive")) {
    x = slice(pad(x, {0, 1, 0}, {0, 0, 0}, like(x, kOp == ReduceOp::kSum ? 0 : 1)), 1, 0,
              x->dim(1));
  }
  x = accumulate(kOp, x);
  return {reshape(backwards ? reverse(x, 1) : x, call[0]->shape)};
}

}  // namespace

std::vector<Operator> reduction_operators() {
  return {
      {"ArgMax", arg_reduction<ReduceOp::kArgMax>},
      {"ArgMin", arg_reduction<ReduceOp::kArgMin>},
      {"CumProd", cumulative<ReduceOp::kProduct>},
      {"CumSum", cumulative<ReduceOp::kSum>},
      {"GlobalAveragePool", global_pool<ReduceOp::kMean>},
      {"GlobalLpPool", global_lp_pool},
      {"GlobalMaxPool", global_pool<ReduceOp::kMax>},
      {"LogSoftmax", [](Call& call) { return Vals{call.along_axis(graph::log_softmax)}; }},
      {"ReduceL1", reduction<l1>},
      {"ReduceL2", reduction<l2>},
      {"ReduceLogSum", reduction<log_sum>},
      {"ReduceLogSumExp", reduction<log_sum_exp>},
      {"ReduceMax", reduction<plain<ReduceOp::kMax>>},
      {"ReduceMean", reduction<plain<ReduceOp::kMean>>},
      {"ReduceMin", reduction<plain<ReduceOp::kMin>>},
      {"ReduceProd", reduction<plain<ReduceOp::kProduct>>},
      {"ReduceSum", reduction<plain<ReduceOp::kSum>>},
      {"ReduceSumSquare", reduction<sum_square>},
      {"Softmax", [](Call& call) { return Vals{call.along_axis(graph::softmax)}; }},
  };
}

}  // namespace corten::onnx
