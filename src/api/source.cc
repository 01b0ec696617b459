#include "api/source.h"

#include "api/compiled_file.h"
#include "compiler/compile.h"
#include "onnx/import.h"

namespace corten {
namespace {

namespace fs = std::filesystem;

bool is_within(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

// A model must not be able to read files from elsewhere. A download cache keeps the model and its
// data as links into one folder, so the folder that the model's own link leads to counts as well.
fs::path find_beside(const fs::path& model, std::string_view location) {
  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(model).parent_path(), error);
  const fs::path named = (folder / location).lexically_normal();
  const fs::path real = fs::weakly_canonical(named, error);
  if (location.contains('\0') || !is_within(named, folder) ||
      (!is_within(real, folder) && !is_within(real, fs::canonical(model, error).parent_path()))) {
    fail(ErrorKind::kInvalidModel, "the external data '", location,
         "' lies outside the model's folder");
  }
  if (!fs::exists(real, error)) {
    fail(ErrorKind::kIo, "the model's external data '", location, "' is missing; expected it at '",
         named.string(), "'");
  }
  return real;
}

}  // namespace

Source::Source(Bytes onnx, ModelOptions options, fs::path path, const MappedFile* mapping)
    : options_(std::move(options)), path_(std::move(path)), mapping_(mapping), files_{{"", onnx}} {}

Source::Source(std::map<std::string, std::vector<std::byte>> files, ModelOptions options)
    : options_(std::move(options)), owned_(std::move(files)) {
  for (const auto& [name, bytes] : owned_) files_[name] = bytes;
}

Bytes Source::read_external(std::string_view location) {
  if (const auto found = files_.find(cat(location)); found != files_.end()) return found->second;
  if (path_.empty()) {
    fail(ErrorKind::kInvalidModel, "the model has external data in '", location,
         "', so it must be loaded from its path");
  }
  return files_[cat(location)] =
             external_mappings_.emplace_back(find_beside(path_, location)).bytes();
}

compiler::Image Source::compile() {
  const auto release = [&] {
    if (mapping_ != nullptr) mapping_->release_pages();
    for (const MappedFile& mapping : external_mappings_) mapping.release_pages();
  };
  graph::Graph graph;
  graph.memory_limit = options_.memory_limit;
  onnx::import_model(
      files_[""], [&](std::string_view location) { return read_external(location); },
      {options_.shapes, options_.max_shapes, options_.scalars, options_.overridden}, graph);
  release();
  const auto precision_of = [&](std::string_view layer) {
    const auto found = options_.layer_precisions.find(layer);
    const Precision asked =
        found != options_.layer_precisions.end() ? found->second : options_.precision;
    return asked == Precision::kBFloat16 && !has_fast_bfloat16() ? Precision::kFloat32 : asked;
  };
  return compiler::compile(graph, {options_.optimize, precision_of, release});
}

Source source_of(Bytes file, const ModelOptions& options, const fs::path& path,
                 const MappedFile* mapping) {
  return is_compiled_file(file) ? CompiledFile(file).source(options)
                                : Source(file, options, path, mapping);
}

}  // namespace corten
