// The model as a whole: its operators, inputs and outputs.
#include "onnx/import.h"

#include <set>

#include "onnx/axis_classes.h"
#include "onnx/scope.h"

namespace corten::onnx {
namespace {

void find_unsupported(const ModelDef& model, const GraphDef& definition,
                      std::map<std::string, int>& counts) {
  for (const NodeDef& node : definition.nodes) {
    if (find_lowering(node.domain, node.op_type) == nullptr &&
        !model.functions.contains({node.domain, node.op_type, node.overload})) {
      ++counts[qualified_name(node.domain, node.op_type)];
    }
    for (const AttributeDef& attribute : node.attributes) {
      if (attribute.graph) find_unsupported(model, *attribute.graph, counts);
    }
  }
}

void check_operators(const ModelDef& model) {
  std::map<std::string, int> counts;
  find_unsupported(model, model.graph, counts);
  for (const auto& [key, function] : model.functions) {
    if (find_lowering(key[0], key[1]) == nullptr) find_unsupported(model, function.body, counts);
  }
  std::vector<std::string> entries;
  for (const auto& [name, count] : counts) {
    entries.push_back(cat(name, " (", count, count == 1 ? " node)" : " nodes)"));
  }
  if (!entries.empty()) fail(ErrorKind::kUnsupported, "unsupported operators: ", join(entries));
}

graph::Signature signature_of(const ValueDef& value) {
  graph::Signature signature{cat(value.name), {}};
  for (const ValueDef::Axis& axis : value.shape.value_or(std::vector<ValueDef::Axis>())) {
    signature.axes.push_back({std::max<int64_t>(axis.size, -1), cat(axis.name)});
  }
  return signature;
}

// The two ports of a sequence or optional value.
void add_sequence_ports(std::vector<graph::Signature>& ports, std::string_view name,
                        PortKind kind) {
  ports.push_back({cat(name), {{}}, kind});
  ports.push_back({cat(name, ".shapes"), {{}, {kShapeRowSize}}, PortKind::kShapes});
}

// Gives the inputs their shapes. Each axis gets the symbol of its class.
class InputDeclarer {
 public:
  InputDeclarer(graph::Graph& graph, InputFacts facts, AxisClasses& classes)
      : graph_(graph), facts_(std::move(facts)), classes_(classes) {}

  void declare(const std::vector<const ValueDef*>& inputs, Scope& scope) {
    resolve_names(inputs);
    std::vector<graph::Signature> signatures;
    for (const ValueDef* input : inputs) signatures.push_back(apply_facts(*input));
    for (size_t index = 0; index < inputs.size(); ++index) {
      graph::Signature& signature = signatures[index];
      const ErrorScope context([&] { return cat("input '", signature.name, "'"); });
      const DType type = dtype_of_code(inputs[index]->type);
      if (inputs[index]->kind != PortKind::kTensor) {
        scope.define(inputs[index]->name,
                     scope.importer().stand_in(sequence_input(*inputs[index], type)));
        continue;
      }
      if (const auto fixed = facts_.scalars.find(signature.name); fixed != facts_.scalars.end()) {
        scope.define(inputs[index]->name, fixed_scalar(signature, type, fixed->second));
        continue;
      }
      Shape shape;
      for (size_t axis = 0; axis < signature.axes.size(); ++axis) {
        shape.push_back(size_of_axis(signature, axis));
        if (shape.back().is_constant()) signature.axes[axis].size = shape.back().constant();
      }
      graph_.main.params.push_back(graph_.new_value(type, std::move(shape)));
      scope.define(inputs[index]->name, graph_.main.params.back());
      graph_.declared.inputs.push_back(std::move(signature));
    }
  }

 private:
  struct Known {
    int64_t size = -1;
    int64_t limit = graph::kMaxAxisSize;
  };

  Known& known_of(const graph::Signature& signature, size_t axis) {
    const std::string& name = signature.axes[axis].name;
    const bool is_shared = is_telling(name);
    return known_[is_shared ? std::pair(name, SIZE_MAX) : std::pair(signature.name, axis)];
  }

  // Afterwards, each key of the facts is an input's name.
  void resolve_names(const std::vector<const ValueDef*>& inputs) {
    std::vector<std::string_view> names;
    std::set<std::string, std::less<>> axis_names;
    for (const ValueDef* input : inputs) {
      names.push_back(input->name);
      for (const auto& axis : signature_of(*input).axes) axis_names.insert(axis.name);
    }
    const auto resolve = [&](auto& by_name, const auto& try_as_axis) {
      for (const auto& [name, value] : std::exchange(by_name, {})) {
        if (std::ranges::contains(names, name) || (name.empty() && names.size() == 1)) {
          by_name[name.empty() ? cat(names[0]) : name] = value;
        } else if (name.empty() || !axis_names.contains(name) ||
                   !try_as_axis(known_[{name, SIZE_MAX}], value)) {
          fail(ErrorKind::kInvalidArgument, "the model has no input '", name, "'; its inputs are ",
               join(names));
        }
      }
    };
    const auto setting = [](int64_t Known::* field) {
      return [field](Known& axis, const Extents& sizes) {
        if (sizes.size() == 1 && sizes[0] >= 0) {
          axis.*field = std::min(sizes[0], graph::kMaxAxisSize);
        }
        return sizes.size() == 1;
      };
    };
    resolve(facts_.shapes, setting(&Known::size));
    resolve(facts_.max_shapes, setting(&Known::limit));
    resolve(facts_.scalars, [](Known&, double) { return false; });
  }

  graph::Signature apply_facts(const ValueDef& input) {
    const ErrorScope context([&] { return cat("input '", input.name, "'"); });
    if (!input.kind) {
      fail(ErrorKind::kUnsupported,
           "only dense tensors, and sequences and optionals of them, are supported");
    }
    if (input.kind != PortKind::kTensor) return {cat(input.name), {}};
    graph::Signature signature = signature_of(input);
    bool has_rank = input.shape.has_value() || facts_.scalars.contains(signature.name);
    for (const bool is_limit : {false, true}) {
      const auto& given = is_limit ? facts_.max_shapes : facts_.shapes;
      const auto found = given.find(signature.name);
      if (found == given.end()) continue;
      const Extents& sizes = found->second;
      if (!std::exchange(has_rank, true)) signature.axes.resize(sizes.size());
      if (sizes.size() != signature.axes.size()) {
        fail(ErrorKind::kShape, "the shape ", sizes, " was given, but there are ",
             signature.axes.size(), " axes");
      }
      for (size_t axis = 0; axis < sizes.size(); ++axis) {
        if (sizes[axis] < 0) continue;
        Known& known = known_of(signature, axis);
        const int64_t settled = std::max(signature.axes[axis].size, is_limit ? -1 : known.size);
        if (settled >= 0 && settled != sizes[axis]) {
          fail(ErrorKind::kShape, "the shape ", sizes, " was given, but axis ", axis, " is ",
               settled);
        }
        int64_t& stated = is_limit ? known.limit : known.size;
        stated = is_limit ? std::min(stated, sizes[axis]) : sizes[axis];
      }
    }
    if (!has_rank) {
      fail(ErrorKind::kUnsupported,
           "the model does not state its rank; give its shape when loading");
    }
    return signature;
  }

  Sequence sequence_input(const ValueDef& input, DType type) {
    add_sequence_ports(graph_.declared.inputs, input.name, *input.kind);
    const Val elements =
        graph_.new_value(type, {size_of_axis(graph_.declared.inputs.end()[-2], 0)});
    const Val shapes = graph_.new_value(
        DType::kInt64, {size_of_axis(graph_.declared.inputs.back(), 0), kShapeRowSize});
    graph_.main.params.insert(graph_.main.params.end(), {elements.get(), shapes.get()});
    const bool has_rank = input.shape && input.shape->size() <= kMaxRank;
    Sequence sequence(elements, shapes, has_rank ? 1U << input.shape->size() : Sequence::kAnyRank);
    sequence.kind = *input.kind;
    return sequence;
  }

  Val fixed_scalar(const graph::Signature& signature, DType type, double value) {
    if (std::ranges::any_of(signature.axes,
                            [](const auto& axis) { return axis.size > 1 || axis.size == 0; })) {
      fail(ErrorKind::kInvalidArgument, "only an input of one element can be fixed");
    }
    const Val fixed = graph::scalar(graph_, type, value);
    if (!is_float(type) && scalar_of(fixed) != value) {
      fail(ErrorKind::kInvalidArgument, value, " is not a ", type);
    }
    return reshape(fixed, Shape(signature.axes.size(), 1));
  }

  Dim size_of_axis(const graph::Signature& signature, size_t axis) {
    if (signature.axes[axis].size >= 0) return signature.axes[axis].size;
    Known& known = known_of(signature, axis);
    if (known.size >= 0) return known.size;
    // A batch of one; otherwise a common sequence length or image size.
    const size_t rank = signature.axes.size();
    const int64_t typical = axis == 0 && rank > 1 ? 1 : rank < 4 ? 128 : 224;
    const std::string& name = signature.axes[axis].name;
    return classes_.next_axis(
        graph_, name.empty() ? cat(signature.name, "[", axis, "]") : name,
        {0, known.limit, known.limit < graph::kMaxAxisSize ? known.limit : typical});
  }

  graph::Graph& graph_;
  InputFacts facts_;
  AxisClasses& classes_;
  std::map<std::pair<std::string, size_t>, Known> known_;
};

void lower_model(const ModelDef& model, const ReadExternal& read_external, const InputFacts& facts,
                 AxisClasses& classes, graph::Graph& graph) {
  // An initializer that is also an input is that input's default. Before IR version 4, all were
  // listed.
  std::map<std::string_view, const TensorDef*> initialized;
  for (const TensorDef& tensor : model.graph.initializers) {
    initialized.emplace(tensor.name, &tensor);
  }
  std::vector<const ValueDef*> inputs;
  auto unknown = facts.overridden;
  for (const ValueDef& input : model.graph.inputs) {
    const auto stored = initialized.find(input.name);
    if (stored == initialized.end() || unknown.erase(cat(input.name)) > 0) {
      inputs.push_back(&input);
    } else if (model.ir_version >= 4 && input.shape && input.shape->size() <= kMaxRank) {
      graph.declared.overridable.emplace_back(signature_of(input),
                                              dtype_of_code(stored->second->type));
    }
  }
  if (!unknown.empty()) {
    fail(ErrorKind::kInvalidArgument, "the model has no initializer '", *unknown.begin(),
         "' among its inputs");
  }
  graph.declared.fields = model.fields;
  graph.declared.properties = model.properties;

  Importer importer(graph, model, read_external);
  Scope scope(importer);
  InputDeclarer(graph, facts, classes).declare(inputs, scope);
  const Vals results = scope.lower(model.graph);
  if (results.empty()) fail(ErrorKind::kInvalidModel, "the model has no outputs");
  graph.main.results = pointers_of(importer.pack(results));
  for (size_t index = 0; index < results.size(); ++index) {
    const ValueDef& output = model.graph.outputs[index];
    if (const Sequence* sequence = importer.sequence_of(results[index])) {
      add_sequence_ports(graph.declared.outputs, output.name,
                         output.kind == PortKind::kSequence ? *output.kind : sequence->kind);
    } else {
      graph.declared.outputs.push_back(signature_of(output));
      graph.declared.outputs.back().rank = importer.rank_of(results[index]);
    }
  }
}

bool repeats_a_name(const GraphDef& definition) {
  std::set<std::string_view> names;
  for (const ValueDef& input : definition.inputs) {
    for (const ValueDef::Axis& axis : input.shape.value_or(std::vector<ValueDef::Axis>())) {
      if (is_telling(axis.name) && !names.insert(axis.name).second) return true;
    }
  }
  return false;
}

}  // namespace

void import_model(Bytes file, const ReadExternal& read_external, const InputFacts& facts,
                  graph::Graph& graph) {
  const ModelDef model = parse_model(file);
  check_operators(model);
  AxisClasses classes;
  if (repeats_a_name(model.graph)) {
    graph::Graph trial;
    trial.memory_limit = graph.memory_limit;
    const bool has_failed =
        try_shapes([&] { lower_model(model, read_external, facts, classes, trial); }).has_value();
    classes = has_failed ? AxisClasses::by_name() : classes.joined_as_in(trial);
  }
  lower_model(model, read_external, facts, classes, graph);
}

}  // namespace corten::onnx
