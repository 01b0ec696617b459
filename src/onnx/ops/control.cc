#include "onnx/lowering.h"

namespace corten::onnx {
namespace {

Vals if_op(Call& call) {
  call.ignore("then_branch");  // a constant condition leaves one unread
  call.ignore("else_branch");
  const Fork fork{read_dim(cast(call[0], DType::kBool)),
                  [&] { return call.lower_graph("then_branch"); },
                  [&] { return call.lower_graph("else_branch"); }};
  if (const std::optional<Vals> outputs = call.importer().branch(fork)) return *outputs;
  throw Fork(fork);
}

Vals loop_op(Call& call) {
  graph::Graph& graph = call.graph();
  Importer& importer = call.importer();
  const Dim limit = call.optional(0) ? read_dim(call[0]) : INT64_MAX;
  const Dim starts = call.optional(1) ? read_dim(call[1]) : 1;
  Vals like;
  for (size_t input = 2; input < call.input_count(); ++input) {
    like.push_back(call.any(input) ? call.any(input) : call[input]);
  }
  const Vals outputs =
      loop(graph, limit, starts, importer.pack(like), [&](Dim turn, const Vals& carried) {
        Vals inputs = importer.unpack(carried, like);
        inputs.insert(inputs.begin(), {literal(graph, turn), scalar(graph, DType::kBool, 1)});
        const Vals results = call.lower_graph("body", inputs);
        if (results.size() <= like.size()) {
          fail(ErrorKind::kInvalidModel, "the body has ", results.size(),
               " outputs; expected at least ", like.size() + 1);
        }
        for (size_t index = 0; index < like.size(); ++index) {
          like[index] = importer.either(like[index], results[1 + index]);
        }
        const auto stacked = results.begin() + 1 + std::ssize(like);
        return graph::Turn{read_dim(importer.tensors({results[0]})[0]),
                           importer.pack({results.begin() + 1, stacked}),
                           importer.tensors({stacked, results.end()})};
      });
  return importer.unpack(outputs, like);
}

Vals scan_inputs(Call& call, const Vals& inputs) {
  const int64_t states = std::ssize(inputs) - call.integer("num_scan_inputs");
  if (states < 0 || states >= std::ssize(inputs)) {
    fail(ErrorKind::kInvalidModel, "there is no input to scan");
  }
  const auto setting = [&](std::string_view name, size_t index) {
    const Ints values = call.integers(name).value_or(Ints());
    return static_cast<int>(index < values.size() ? std::clamp<int64_t>(values[index], -99, 99)
                                                  : 0);
  };
  Vals scanned;
  for (const Val input : std::span(inputs).subspan(states)) {
    const Val x = move_axis(input, setting("scan_input_axes", scanned.size()), 0);
    scanned.push_back(
        setting(call.opset() < 9 ? "directions" : "scan_input_directions", scanned.size()) != 0
            ? reverse(x, 0)
            : x);
    require(call.graph(), equal(x->dim(0), scanned[0]->dim(0)),
            "the scanned inputs differ in length");
  }
  const Dim turns = scanned[0]->dim(0);
  Vals outputs = loop(call.graph(), turns, 1, {inputs.begin(), inputs.begin() + states},
                      [&](Dim turn, Vals arguments) {
                        for (const Val x : scanned) {
                          arguments.push_back(drop_axes(slice(x, 0, turn, 1), {0}));
                        }
                        const Vals results =
                            call.importer().tensors(call.lower_graph("body", arguments));
                        if (std::ssize(results) < states) {
                          fail(ErrorKind::kInvalidModel, "the body has fewer outputs than states");
                        }
                        return graph::Turn{1,
                                           {results.begin(), results.begin() + states},
                                           {results.begin() + states, results.end()}};
                      });
  call.ignore("scan_output_axes");  // unread if there is no such output
  call.ignore("scan_output_directions");
  for (size_t index = 0; states + index < outputs.size(); ++index) {
    Val& y = outputs[states + index];
    y = move_axis(setting("scan_output_directions", index) != 0 ? reverse(y, 0) : y, 0,
                  setting("scan_output_axes", index));
  }
  return outputs;
}

// In opset 8, the first input holds lengths, and the others have a batch axis in front.
Vals scan(Call& call) {
  if (call.opset() >= 9) return scan_inputs(call, call.inputs_from(0));
  if (call.optional(0)) fail(ErrorKind::kUnsupported, "the lengths of opset 8 are not supported");
  const Vals inputs = call.inputs_from(1);
  const Dim batch = call[1]->shape[graph::resolve_axis(0, call[1]->rank())];
  return loop(call.graph(), batch, 1, {}, [&](Dim entry, Vals arguments) {
    for (const Val x : inputs) arguments.push_back(gather(x, literal(call.graph(), entry), 0));
    return graph::Turn{1, {}, scan_inputs(call, arguments)};
  });
}

}  // namespace

std::vector<Operator> control_operators() {
  return {{"If", if_op}, {"Loop", loop_op}, {"Scan", scan}};
}

}  // namespace corten::onnx
