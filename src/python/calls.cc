#include "python/calls.h"

#include <nanobind/stl/string_view.h>

#include "base/fail.h"

namespace corten::python {
namespace {

bool is_optional(PortKind kind) {
  return kind == PortKind::kOptionalTensor || kind == PortKind::kOptionalSequence;
}

PackedSequence pack(nb::handle value, const TensorInfo& input) {
  if (value.is_none() && is_optional(input.kind)) return pack_sequence(input.dtype, std::nullopt);
  const bool is_one = input.kind == PortKind::kOptionalTensor;
  if (!is_one && !nb::isinstance<nb::list>(value) && !nb::isinstance<nb::tuple>(value)) {
    fail(ErrorKind::kInvalidArgument, "input '", input.name,
         "' is a sequence; expected a list of arrays");
  }
  std::vector<InputArray> held;
  std::vector<Tensor> tensors;
  for (const nb::handle item : is_one ? nb::make_tuple(value) : nb::tuple(value)) {
    tensors.push_back(view_of(item, input, held.emplace_back()));
  }
  const ErrorScope context([&] { return cat("input '", input.name, "'"); });
  return pack_sequence(input.dtype, tensors);
}

nb::object output_at(const Context& context, std::span<const Tensor> outputs, size_t index) {
  const PortKind kind = context.outputs()[index].kind;
  if (kind == PortKind::kTensor || kind == PortKind::kShapes) return to_numpy(outputs[index]);
  const auto tensors = unpack_sequence({outputs[index], outputs[index + 1]});
  if (!tensors) return nb::none();
  nb::list arrays;
  for (const Tensor& tensor : *tensors) arrays.append(to_numpy(tensor));
  return kind == PortKind::kOptionalTensor ? nb::object(arrays[0]) : arrays;
}

// Empty for all of them.
std::vector<size_t> select_outputs(const Context& context, nb::handle names) {
  std::vector<size_t> indices;
  if (names.is_none()) return indices;
  if (nb::isinstance<nb::str>(names)) {
    throw nb::type_error("output_names must be a list of names, or None");
  }
  for (const nb::handle name : names) indices.push_back(context.output_index(text_of(name)));
  return indices;
}

}  // namespace

std::string_view text_of(nb::handle name) {
  if (!nb::isinstance<nb::str>(name)) {
    throw nb::type_error("the names of inputs and outputs must be strings");
  }
  return nb::cast<std::string_view>(name);
}

nb::list call(Context& context, nb::handle output_names, const nb::dict& feeds) {
  const std::vector<size_t> wanted = select_outputs(context, output_names);
  const std::vector<TensorInfo>& ports = context.inputs();
  std::vector<Tensor> inputs(ports.size());
  std::vector<InputArray> held(ports.size());
  const auto give_sequence = [&](size_t index, nb::handle value) {
    PackedSequence packed = pack(value, ports[index]);
    inputs[index] = std::move(packed.elements);
    inputs[index + 1] = std::move(packed.shapes);
  };
  for (const auto [name, value] : feeds) {
    const size_t index = context.input_index(text_of(name));
    if (ports[index].kind == PortKind::kTensor || ports[index].kind == PortKind::kShapes) {
      inputs[index] = view_of(value, ports[index], held[index]);
    } else {
      give_sequence(index, value);
    }
  }
  for (size_t index = 0; index < ports.size(); ++index) {
    if (is_optional(ports[index].kind) && !inputs[index].defined()) {
      give_sequence(index, nb::none());
    }
  }

  std::vector<Tensor> outputs;
  {
    const nb::gil_scoped_release unlocked;
    outputs = context.run(inputs);
  }
  nb::list results;
  for (size_t index = 0; wanted.empty() && index < outputs.size(); ++index) {
    if (context.outputs()[index].kind != PortKind::kShapes) {
      results.append(output_at(context, outputs, index));
    }
  }
  for (const size_t index : wanted) results.append(output_at(context, outputs, index));
  return results;
}

}  // namespace corten::python
