#include "cli/inputs.h"

#include <nlohmann/json.hpp>

#include "base/elements.h"
#include "base/mapping.h"
#include "cli/npy.h"

namespace corten::cli {
namespace {

using nlohmann::json;

bool is_file(const std::string& text) {
  std::error_code not_a_path;
  return std::filesystem::exists(text, not_a_path);
}

void flatten(const json& value, const Extents& shape, size_t axis,
             std::vector<const json*>& numbers) {
  if (axis == shape.size() ? !value.is_number() && !value.is_boolean()
                           : !value.is_array() || std::ssize(value) != shape[axis]) {
    fail(ErrorKind::kInvalidArgument, "expected numbers in lists of even lengths");
  }
  if (axis == shape.size()) {
    numbers.push_back(&value);
    return;
  }
  for (const json& item : value) flatten(item, shape, axis + 1, numbers);
}

template <class T>
T element_from(const json& number) {
  if (number.is_boolean()) return convert<T>(number.get<bool>());
  const auto exactly = [&](auto value) {
    const T element = convert<T>(value);
    if constexpr (std::is_integral_v<T>) {
      if (static_cast<long double>(element) != static_cast<long double>(value)) {
        fail(ErrorKind::kInvalidArgument, "the value ", number.dump(), " is not ", dtype_of<T>());
      }
    }
    return element;
  };
  if (number.is_number_float()) return exactly(number.get<double>());
  return number.is_number_unsigned() ? exactly(number.get<uint64_t>())
                                     : exactly(number.get<int64_t>());
}

// A flat list takes the input's shape: its last dynamic axis holds what is left, and any others
// are 1.
Extents fit_flat(int64_t count, const TensorInfo& input) {
  Extents shape;
  int64_t fixed = 1;
  std::optional<size_t> open;
  for (const TensorInfo::Axis& axis : input.shape) {
    if (axis.size < 0) open = shape.size();
    shape.push_back(axis.size < 0 ? 1 : axis.size);
    fixed *= shape[shape.size() - 1];
  }
  if (fixed == 0 || (open ? count % fixed != 0 : count != fixed)) {
    fail(ErrorKind::kShape, "got ", count, " values; expected ", input);
  }
  if (open) shape[*open] = count / fixed;
  return shape;
}

Tensor read_values(const std::string& text, const TensorInfo& input) {
  json values = json::parse(text, nullptr, false);
  if (values.is_discarded()) values = json::parse("[" + text + "]", nullptr, false);
  if (values.is_discarded()) {
    fail(ErrorKind::kInvalidArgument, "'", text,
         "' is neither a file nor values such as 1,2,3 or [[1,2],[3,4]]");
  }
  Extents shape;
  for (const json* level = &values; level != nullptr && level->is_array();
       level = level->empty() ? nullptr : &level->front()) {
    shape.push_back(std::ssize(*level));
  }
  std::vector<const json*> numbers;
  flatten(values, shape, 0, numbers);
  Tensor tensor =
      Tensor::zeros(input.dtype, shape.size() > 1 ? shape : fit_flat(std::ssize(numbers), input));
  visit_type(input.dtype, [&]<class T>(T) {
    std::ranges::transform(numbers, tensor.data<T>(),
                           [](const json* number) { return element_from<T>(*number); });
  });
  return tensor;
}

Tensor read_input(const std::string& text, const TensorInfo& input, const PictureOptions& picture) {
  const bool from_file = is_file(text);
  const ErrorScope context(
      [&] { return cat("input '", input.name, "'", from_file ? cat(" from '", text, "'") : ""); });
  if (!from_file) return read_values(text, input);
  const MappedFile file(text);
  if (is_npy(file.bytes())) return read_npy(file.bytes());
  if (is_picture(file.bytes())) return read_picture(file.bytes(), input, picture);
  std::string extension = std::filesystem::path(text).extension();
  std::ranges::transform(extension, extension.begin(),
                         [](unsigned char c) { return std::tolower(c); });
  if (extension != ".pb") {
    fail(ErrorKind::kInvalidArgument,
         "expected a .npy, PNG or JPEG file, or an ONNX tensor named .pb");
  }
  return read_onnx_tensor(text);
}

// In order, without hidden files and those that Windows adds.
std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder) {
  std::error_code error;
  std::vector<std::filesystem::path> entries;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('.') && name != "Thumbs.db" && name != "desktop.ini") {
      entries.push_back(entry);
    }
  }
  if (error) {
    fail(ErrorKind::kIo, "cannot read the folder '", folder.string(), "': ", error.message());
  }
  std::ranges::sort(entries);
  return entries;
}

bool is_data_set(const std::filesystem::path& folder) {
  return is_file(folder / "input_0.pb") || is_file(folder / "output_0.pb");
}

}  // namespace

std::map<std::string, Tensor> read_named_inputs(const Model& model,
                                                const std::vector<std::string>& arguments,
                                                const PictureOptions& picture) {
  const std::vector<TensorInfo>& inputs = model.inputs();
  std::map<std::string, Tensor> tensors;
  std::vector<std::string> unnamed;
  for (const std::string& argument : arguments) {
    const auto named = std::ranges::find_if(
        inputs, [&](const TensorInfo& input) { return argument.starts_with(input.name + "="); });
    if (named == inputs.end() && (is_file(argument) || !argument.contains('='))) {
      unnamed.push_back(argument);
      continue;
    }
    const TensorInfo& input =
        named != inputs.end() ? *named
                              : inputs[model.input_index(argument.substr(0, argument.find('=')))];
    if (!tensors
             .emplace(input.name,
                      read_input(argument.substr(input.name.size() + 1), input, picture))
             .second) {
      fail(ErrorKind::kInvalidArgument, "input '", input.name, "' is given twice");
    }
  }
  auto next = unnamed.begin();
  for (const TensorInfo& input : inputs) {
    if (next != unnamed.end() && !tensors.contains(input.name)) {
      tensors[input.name] = read_input(*next++, input, picture);
    }
  }
  if (next != unnamed.end()) {
    fail(ErrorKind::kInvalidArgument, "there is no input left for '", *next, "'; the model has ",
         inputs.size());
  }
  return tensors;
}

std::vector<std::filesystem::path> find_data_sets(const std::filesystem::path& folder) {
  if (is_data_set(folder)) return {folder};
  std::vector<std::filesystem::path> sets = entries_of(folder);
  std::erase_if(sets, [](const auto& entry) { return !is_data_set(entry); });
  if (sets.empty()) {
    fail(ErrorKind::kInvalidArgument, "found no input_0.pb in '", folder.string(),
         "' or in its folders");
  }
  return sets;
}

std::vector<Tensor> read_data_set(const std::filesystem::path& folder, std::string_view kind) {
  std::vector<Tensor> tensors;
  for (std::filesystem::path file;
       is_file(file = folder / cat(kind, "_", tensors.size(), ".pb"));) {
    tensors.push_back(read_onnx_tensor(file));
  }
  return tensors;
}

std::vector<std::vector<Tensor>> read_samples(const Model& model,
                                              const std::filesystem::path& folder,
                                              const PictureOptions& picture) {
  std::vector<std::vector<Tensor>> samples;
  for (const std::filesystem::path& entry : entries_of(folder)) {
    if (is_data_set(entry)) {
      samples.push_back(read_data_set(entry, "input"));
      continue;
    }
    std::vector<std::string> arguments;
    if (is_directory(entry)) {
      for (const std::filesystem::path& file : entries_of(entry)) {
        arguments.push_back(cat(file.stem().string(), "=", file.string()));
      }
    } else {
      arguments.push_back(entry);
    }
    try {
      samples.push_back(model.arrange(read_named_inputs(model, arguments, picture)));
    } catch (const Error& error) {
      fail(error.kind(), "the sample '", entry.string(), "': ", error.what());
    }
  }
  return samples;
}

}  // namespace corten::cli
