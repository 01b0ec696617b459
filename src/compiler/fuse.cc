#include <cmath>

#include "compiler/passes.h"
#include "graph/product.h"

namespace corten::compiler {
namespace {

struct MapForm {
  std::vector<MapInstruction> code;
  Vals inputs;
};

MapForm form_of(const Node& node) {
  return {node.as<op::Map>()->code, {node.inputs.begin(), node.inputs.end()}};
}

// Appends `code`, whose inputs are now the values numbered `places`.
void append_code(std::vector<MapInstruction>& to, size_t input_count,
                 std::span<const MapInstruction> code, std::vector<size_t> places) {
  for (MapInstruction instruction : code) {
    for (uint8_t& arg : instruction.args) arg = places[arg];
    places.push_back(input_count + to.size());
    to.push_back(instruction);
  }
}

std::vector<size_t> places_among(const Vals& values, Vals& inputs) {
  std::vector<size_t> places;
  for (const Val value : values) {
    places.push_back(std::ranges::find(inputs, value) - inputs.begin());
    if (places.back() == inputs.size()) inputs.push_back(value);
  }
  return places;
}

// `outer`, with `inner` computing its input `value`.
MapForm substitute(const MapForm& outer, Val value, const MapForm& inner) {
  MapForm merged;
  const std::vector<size_t> inner_places = places_among(inner.inputs, merged.inputs);
  Vals others = outer.inputs;
  const auto position = others.erase(std::ranges::find(others, value)) - others.begin();
  std::vector<size_t> outer_places = places_among(others, merged.inputs);
  append_code(merged.code, merged.inputs.size(), inner.code, inner_places);
  outer_places.insert(outer_places.begin() + position,
                      merged.inputs.size() + inner.code.size() - 1);
  append_code(merged.code, merged.inputs.size(), outer.code, outer_places);
  return merged;
}

// Whether computing `part` for each element of `whole` would surely repeat work.
bool is_spread_over(const Value* part, const Value* whole) {
  for (int axis = 1; axis <= whole->rank(); ++axis) {
    if ((axis > part->rank() || part->dim(-axis) == 1) && whole->dim(-axis) != 1) return true;
  }
  return false;
}

Val merge_maps(const Node& node) {
  if (node.as<op::Map>() == nullptr) return {};
  const Value* output = node.outputs[0];
  MapForm form = form_of(node);
  std::vector<const Node*> members = {&node};
  // A value may be merged once the members are all that use it.
  const auto can_merge = [&](Val value) {
    const Node* before = value->producer;
    const auto uses = [&](const Node* member) {
      return std::ranges::contains(member->inputs, value.get());
    };
    return before != nullptr && before->as<op::Map>() != nullptr && before->region == node.region &&
           std::ranges::count_if(members, uses) == value->uses &&
           !is_spread_over(value.get(), output);
  };
  for (size_t index = 0; index < form.inputs.size(); ++index) {
    const Val value = form.inputs[index];
    if (!can_merge(value)) continue;
    MapForm merged = substitute(form, value, form_of(*value->producer));
    if (merged.inputs.size() > kMaxMapInputs || merged.code.size() > kMaxMapInstructions) continue;
    form = std::move(merged);
    members.push_back(value->producer);
    index = SIZE_MAX;  // from the start again
  }
  return members.size() > 1
             ? emit(*output->graph, op::Map{form.code}, form.inputs, output->type, output->shape)
             : Val();
}

// What narrows a result may also follow a product on narrow operands.
bool can_follow(const graph::Product& product, const Node& node) {
  std::vector<MapInstruction> code = node.as<op::Map>()->code;
  if (product.operands[0]->type != DType::kFloat32) {
    std::erase_if(code, [](const MapInstruction& instruction) {
      return instruction.op == MapOp::kQuantize || instruction.op == MapOp::kDequantize ||
             instruction.result == DType::kBFloat16;
    });
  }
  return product.type == DType::kFloat32 && tolerates_flushing(code, node.inputs);
}

// Whether the kernel's rows are the matrix's. Against one B for all, they run through the batch
// too.
bool keeps_rows(const graph::Product& product) {
  const auto batch_of = [](const Shape& shape) {
    return graph::product(shape, 0, shape.size() - 2);
  };
  return std::holds_alternative<op::MatMul>(product.op) &&
         (batch_of(product.shape) == 1 || batch_of(product.operands[1]->shape) != 1);
}

Val absorb_map(const Node& node) {
  const auto* map = node.as<op::Map>();
  if (map == nullptr) return {};
  const Value* output = node.outputs[0];
  for (Value* value : node.inputs) {
    std::optional<graph::Product> product = graph::Product::of(absorber(value, node));
    if (!product || !product->epilogue().code.empty() || !can_follow(*product, node)) continue;
    // Each other input must be a matrix, as the product's output is, without being copied.
    const auto suits = [&](Value* input) {
      return input->shape == output->shape ||
             varies_only_along(input, output->shape, product->column_axis()) ||
             (keeps_rows(*product) && varies_only_along(input, output->shape, output->rank() - 2));
    };
    if (!std::ranges::all_of(node.inputs, suits)) continue;

    Vals inputs = {value};
    const std::vector<size_t> places = places_among(form_of(node).inputs, inputs);
    append_code(product->epilogue().code, inputs.size(), map->code, places);
    product->map_inputs.assign(inputs.begin() + 1, inputs.end());
    product->type = output->type;
    output->graph->continue_from(*value->producer);
    return product->emit();
  }
  return {};
}

Val absorb_square(const Node& node) {
  const auto* reduce = node.as<op::Reduce>();
  if (reduce == nullptr || reduce->op > ReduceOp::kMean ||
      node.inputs[0]->type != DType::kFloat32) {
    return {};
  }
  const Node* square = sole_producer<op::Map>(node.inputs[0], node);
  if (square == nullptr || square->inputs.size() != 1 ||
      square->as<op::Map>()->code[0].op != MapOp::kMul) {
    return {};
  }
  const Value* output = node.outputs[0];
  return emit(*output->graph, op::Reduce{reduce->op, reduce->axes, true}, {square->inputs[0]},
              output->type, output->shape);
}

}  // namespace

bool tolerates_flushing(std::span<const MapInstruction> code, std::span<Value* const> inputs) {
  const auto constant_at = [&](size_t arg) {
    return arg < inputs.size() ? scalar_of(inputs[arg]) : std::nullopt;
  };
  for (size_t arg = 0; arg < inputs.size(); ++arg) {
    if (std::fpclassify(static_cast<float>(constant_at(arg).value_or(0))) == FP_SUBNORMAL) {
      return false;
    }
  }
  return std::ranges::all_of(code, [&](const MapInstruction& instruction) {
    const bool scales_down = instruction.op == MapOp::kDiv &&
                             std::abs(constant_at(instruction.args[1]).value_or(0)) >= 1;
    return instruction.result == DType::kFloat32 &&
           (traits_of(instruction.op).smooth || scales_down);
  });
}

void fuse_elementwise(Graph& graph) {
  rewrite(graph, absorb_square);
  rewrite(graph, merge_maps);
  rewrite(graph, absorb_map);
}

}  // namespace corten::compiler
