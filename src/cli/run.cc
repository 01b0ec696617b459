#include <print>

#include <cmath>
#include <numeric>
#include <set>
#include <sstream>

#include "base/elements.h"
#include "base/mapping.h"
#include "base/small_types.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/npy.h"
#include "cli/text.h"

namespace corten::cli {
namespace {

std::string element_text(const Tensor& tensor, int64_t index) {
  if (is_small(tensor.dtype())) {
    return std::format(
        "{:.6g}", small_value(tensor.dtype(), static_cast<uint8_t*>(tensor.raw_data())[index]));
  }
  return visit_type(tensor.dtype(), [&]<class T>(T) {
    const T value = tensor.data<T>()[index];
    if constexpr (std::is_integral_v<T>) {
      return std::format("{}", value);
    } else {
      return std::format("{:.6g}", convert<double>(value));
    }
  });
}

void print_summary(const Tensor& tensor) {
  constexpr int64_t kShownWhole = 64;
  constexpr int64_t kShownFirst = 8;
  const bool whole = tensor.size() <= kShownWhole;
  const int64_t cols = !whole              ? kShownFirst
                       : tensor.rank() > 0 ? tensor.shape()[tensor.rank() - 1]
                                           : 1;
  for (int64_t index = 0; index < (whole ? tensor.size() : kShownFirst); ++index) {
    std::print("  {}{}", element_text(tensor, index),
               (index + 1) % cols != 0 ? ""
               : whole                 ? "\n"
                                       : "  ...\n");
  }
  if (whole) return;
  const Tensor values = ops::cast(tensor, DType::kFloat64);
  std::println("  min {}  max {}  mean {}", element_text(ops::min(values), 0),
               element_text(ops::max(values), 0), element_text(ops::mean(values), 0));
}

std::vector<std::string> read_labels(const std::string& path) {
  const MappedFile file(path);
  std::string_view text = as_text(file.bytes());
  if (text.contains('\0')) {
    fail(ErrorKind::kInvalidArgument, "the labels in '", path, "' are not UTF-8 text");
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  std::vector<std::string> labels;
  std::istringstream lines{std::string(text)};
  for (std::string line; std::getline(lines, line, text.contains('\n') ? '\n' : '\r');) {
    labels.push_back(printable(line.substr(0, line.find_last_not_of(" \t\r") + 1)));
  }
  return labels;
}

// Classes lie along the last axis that is longer than 1.
int64_t class_count(const Tensor& tensor) {
  int64_t classes = 1;
  for (const int64_t size : tensor.shape()) classes = size != 1 ? size : classes;
  return classes;
}

void print_best(const Tensor& tensor, const std::vector<std::string>& labels,
                const RunArguments& arguments) {
  const int64_t classes = class_count(tensor);
  const int64_t rows = tensor.size() / classes;
  const Tensor wide = ops::cast(tensor, DType::kFloat64);
  Tensor scores(wide.data<double>(), {rows, classes});
  if (arguments.softmax) scores = ops::softmax(scores);
  for (int64_t row = 0; row < rows; ++row) {
    const double* score = scores.data<double>() + row * classes;
    std::vector<int64_t> order(classes);
    std::ranges::iota(order, 0);
    std::ranges::stable_sort(order, std::greater(), [&](int64_t index) {
      return std::isnan(score[index]) ? HUGE_VAL : score[index];
    });
    order.resize(std::min<int64_t>(classes, arguments.top > 0 ? arguments.top : 5));
    if (rows > 1) std::println("  row {}", row);
    for (const int64_t index : order) {
      std::println("  {:10.4f}  {}", score[index],
                   labels.empty() ? std::format("class {}", index) : labels[index]);
    }
  }
}

// Output names come from the model, so they may hold anything.
std::string file_name(std::string name, std::set<std::string>& taken) {
  name.resize(std::min<size_t>(name.size(), 200));
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-'; }, '_');
  while (!taken.insert(name).second) name += '_';
  return name + ".npy";
}

void write_outputs(const Model& model, const std::vector<Tensor>& outputs,
                   const std::filesystem::path& target) {
  const bool is_file = target.extension() == ".npy" || target.extension() == ".NPY";
  if (is_file && outputs.size() > 1) {
    fail(ErrorKind::kInvalidArgument, "the model has ", outputs.size(),
         " outputs; give -o a folder, not one .npy file");
  }
  if (!is_file) std::filesystem::create_directories(target);
  std::set<std::string> taken;
  for (size_t index = 0; index < outputs.size(); ++index) {
    const std::filesystem::path path =
        is_file ? target : target / file_name(model.outputs()[index].name, taken);
    write_npy(path, outputs[index]);
    std::println("Wrote {}", printable(path.string()));
  }
}

}  // namespace

void run(const ModelArguments& source, const CallArguments& call, const RunArguments& arguments) {
  const Model model = Model::load(source.path, source.options());
  const std::vector<std::string> labels =
      arguments.labels.empty() ? std::vector<std::string>() : read_labels(arguments.labels);
  const std::vector<Tensor> inputs =
      model.arrange(read_named_inputs(model, call.inputs, call.picture));
  const std::vector<Tensor> outputs = Context(model, Device({.threads = call.threads})).run(inputs);

  const auto has_labels = [&](const Tensor& output) {
    return class_count(output) == std::ssize(labels);
  };
  if (!arguments.labels.empty() && std::ranges::none_of(outputs, has_labels)) {
    fail(ErrorKind::kInvalidArgument, "'", arguments.labels, "' has ", labels.size(),
         " labels; expected ", class_count(outputs[0]));
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    const Tensor& output = outputs[index];
    std::println("{}",
                 printable(cat(model.outputs()[index].name, ": ", output.dtype(), output.shape())));
    if (output.size() > 0 &&
        (labels.empty() ? arguments.top > 0 || arguments.softmax : has_labels(output))) {
      print_best(output, labels, arguments);
    } else {
      print_summary(output);
    }
  }
  if (!arguments.output.empty()) write_outputs(model, outputs, arguments.output);
}

}  // namespace corten::cli
