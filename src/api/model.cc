#include "corten/model.h"

#include <sstream>
#include "api/compiled_file.h"
#include "api/loaded.h"
#include "onnx/tensors.h"

namespace corten {
namespace {

using Loaded = std::shared_ptr<const Model::Loaded>;

std::vector<TensorInfo> describe_ports(const runtime::Program& program,
                                       std::span<const runtime::Port> ports) {
  std::vector<TensorInfo> infos;
  for (const runtime::Port& port : ports) {
    TensorInfo& info = infos.emplace_back(TensorInfo{cat(program.text_of(port.name)),
                                                     static_cast<DType>(port.type),
                                                     {},
                                                     static_cast<PortKind>(port.kind)});
    for (const runtime::Axis& axis : program.axes_of(port)) {
      info.shape.push_back({axis.declared, cat(program.text_of(axis.name))});
    }
  }
  return infos;
}

std::optional<Bytes> prepared_program(Bytes file, const ModelOptions& options) {
  const bool as_compiled = options.shapes.empty() && options.max_shapes.empty() &&
                           options.scalars.empty() && options.optimize &&
                           options.precision == Precision::kFloat32 &&
                           options.layer_precisions.empty() && options.overridden.empty();
  return as_compiled && is_compiled_file(file) ? CompiledFile(file).program() : std::nullopt;
}

Loaded compiled_from(Source source) {
  const compiler::Image image = source.compile();
  return std::make_shared<Model::Loaded>(image.memory, image.bytes(), source.options());
}

}  // namespace

bool ModelOptions::asks_for(Precision wanted) const {
  return precision == wanted || std::ranges::any_of(layer_precisions, [&](const auto& layer) {
           return layer.second == wanted;
         });
}

std::string to_string(const TensorInfo& info) {
  std::vector<std::string> sizes;
  for (const TensorInfo::Axis& axis : info.shape) {
    sizes.push_back(axis.size >= 0 ? cat(axis.size) : axis.name.empty() ? "?" : axis.name);
  }
  return cat(info.dtype, "[", join(sizes), "]");
}

Model::Loaded::Loaded(std::shared_ptr<const void> image_storage, Bytes image,
                      ModelOptions own_options, bool was_precompiled)
    : storage(std::move(image_storage)),
      program(image),
      options(std::move(own_options)),
      precompiled(was_precompiled),
      inputs(describe_ports(program, program.inputs)),
      outputs(describe_ports(program, program.outputs)) {
  expect_within_limit("the weights", std::ssize(program.constants), options.memory_limit);
}

Model Model::load(const std::filesystem::path& path, const ModelOptions& options) {
  const auto file = std::make_shared<const MappedFile>(path, true);
  const ErrorScope context([&] { return cat("'", path.string(), "'"); });
  if (const auto program = prepared_program(file->bytes(), options)) {
    const auto loaded = std::make_shared<Loaded>(
        file, *program, CompiledFile(file->bytes()).options_with(options), true);
    loaded->mapped.emplace(file, path.string());
    return Model(loaded);
  }
  return Model(compiled_from(source_of(file->bytes(), options, path, file.get())));
}

Model Model::from_bytes(std::span<const std::byte> bytes, const ModelOptions& options) {
  if (const auto program = prepared_program(bytes, options)) {
    const Memory copy = allocate(default_allocator(), program->size());
    std::ranges::copy(*program, copy.get());
    return Model(std::make_shared<Loaded>(copy, Bytes(copy.get(), program->size()),
                                          CompiledFile(bytes).options_with(options), true));
  }
  return Model(compiled_from(source_of(bytes, options, {}, nullptr)));
}

const std::vector<TensorInfo>& Model::inputs() const { return loaded_->inputs; }
const std::vector<TensorInfo>& Model::outputs() const { return loaded_->outputs; }
size_t Model::input_index(std::string_view name) const { return index_in(inputs(), name, "input"); }
size_t Model::output_index(std::string_view name) const {
  return index_in(outputs(), name, "output");
}
const ModelOptions& Model::options() const { return loaded_->options; }
bool Model::was_precompiled() const { return loaded_->precompiled; }

std::vector<Tensor> Model::arrange(const std::map<std::string, Tensor>& named) const {
  std::vector<Tensor> arranged(inputs().size());
  for (const auto& [name, tensor] : named) arranged[input_index(name)] = tensor;
  for (size_t index = 0; index < arranged.size(); ++index) {
    if (!arranged[index].defined()) refuse_missing_input(inputs()[index]);
  }
  return arranged;
}

size_t index_in(const std::vector<TensorInfo>& ports, std::string_view name,
                std::string_view kind) {
  const auto found = std::ranges::find(ports, name, &TensorInfo::name);
  if (found != ports.end()) return found - ports.begin();
  std::vector<std::string> names;
  for (const TensorInfo& port : ports) names.push_back(cat("'", port.name, "'"));
  fail(ErrorKind::kInvalidArgument, "the model has no ", kind, " '", name, "'; expected ",
       names.empty() ? "none" : join(names));
}

void refuse_missing_input(const TensorInfo& input) {
  fail(ErrorKind::kInvalidArgument, "input '", input.name, "' is missing; expected ", input);
}

std::vector<TensorInfo> Model::overridable_initializers() const {
  loaded_->expect_unchanged();
  return describe_ports(loaded_->program, loaded_->program.overridable);
}

Metadata Model::metadata() const {
  loaded_->expect_unchanged();
  const runtime::Program& program = loaded_->program;
  Metadata metadata;
  for (const runtime::Note& note : program.notes) {
    (note.is_property != 0 ? metadata.properties : metadata.fields)
        .emplace(program.text_of(note.key), program.text_of(note.value));
  }
  return metadata;
}

Tensor read_onnx_tensor(const std::filesystem::path& path) {
  const MappedFile file(path);
  const ErrorScope context([&] { return cat("'", path.string(), "'"); });
  return onnx::read_tensor_file(file.bytes());
}

std::vector<StepInfo> Model::steps() const {
  loaded_->expect_unchanged();
  const runtime::Program& program = loaded_->program;
  std::vector<StepInfo> infos;
  for (const runtime::Step& step : program.steps) {
    StepInfo& info =
        infos.emplace_back(StepInfo{cat(program.text_of(step.label)),
                                    cat(program.text_of(step.origin)),
                                    {},
                                    cat(kernels::kKernelNames[static_cast<size_t>(step.kernel)])});
    std::istringstream names(cat(program.text_of(step.absorbed)));
    for (std::string name; std::getline(names, name, '\0');) info.absorbed.push_back(name);
  }
  return infos;
}

MemoryInfo Model::memory() const {
  loaded_->expect_unchanged();
  const runtime::Program& program = loaded_->program;
  MemoryInfo info{
      {}, std::ssize(program.constants), program.header.arena_bytes, program.header.live_bytes};
  for (const runtime::Port& input : program.inputs) {
    info.input_shapes.push_back(program.sample_shape(input));
  }
  return info;
}

std::vector<BufferInfo> Model::buffers() const {
  loaded_->expect_unchanged();
  std::vector<BufferInfo> table;
  for (const runtime::Buffer& buffer : loaded_->program.buffers) {
    table.push_back(BufferInfo::decode(buffer.info));
  }
  return table;
}

}  // namespace corten
