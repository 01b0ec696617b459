#include "graph/builder.h"
#include "graph/contents.h"

namespace corten::graph {
Val emit_map(MapOp op, const Vals& args, DType type) {
  Graph& graph = args[0].graph();
  Shape shape = args[0]->shape;
  for (const Val arg : args) shape = broadcast_shapes(graph, shape, arg->shape);
  if (const Val known = map_contents(op, args, type, shape)) return known;
  Vals inputs;
  MapInstruction instruction{op, type, {}};
  for (size_t index = 0; index < args.size(); ++index) {
    const auto found = std::ranges::find(inputs, args[index]);
    instruction.args[index] = found - inputs.begin();
    if (found == inputs.end()) inputs.push_back(args[index]);
  }
  return emit(graph, op::Map{{instruction}}, inputs, type, std::move(shape));
}

Val power(Val x, double exponent) {
  return exponent == 0.5 ? map(MapOp::kSqrt, {x}) : map(MapOp::kPow, {x, like(x, exponent)});
}

Val map(MapOp op, const Vals& args) {
  const DType type = args.back()->type;
  const std::string_view name = traits_of(op).name;
  Vals operands;
  for (const Val arg : args) {
    const bool is_condition = op == MapOp::kSelect && operands.empty();
    if (is_condition && arg->type != DType::kBool) {
      fail(ErrorKind::kInvalidArgument, "a condition must be bool, not ", arg->type);
    }
    if (!is_condition && arg->type != type) {
      fail(ErrorKind::kInvalidArgument, name, " needs operands of one type, not ", arg->type,
           " and ", type);
    }
    operands.push_back(cast(arg, computed_type(arg->type)));
  }
  if (!takes(op, type)) fail(ErrorKind::kInvalidArgument, name, " does not take ", type);
  if (is_comparison(op)) return emit_map(op, operands, DType::kBool);
  return cast(emit_map(op, operands, computed_type(type)), type);
}

}  // namespace corten::graph
