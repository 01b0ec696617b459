#include <print>

#include "base/fail.h"
#include "cli/commands.h"
#include "cli/text.h"

namespace corten::cli {
namespace {

void print_ports(std::string_view title, const std::vector<TensorInfo>& ports) {
  std::println("{}", title);
  for (const TensorInfo& port : ports) std::println("  {}", printable(cat(port.name, ": ", port)));
}

void print_size(std::string_view what, int64_t bytes, std::string_view note) {
  std::println("  {:<10} {:>9} {:>12} bytes  {}", what, format_bytes(bytes), bytes, note);
}

}  // namespace

void inspect(const ModelArguments& source, bool verify) {
  if (verify) verify_compiled_file(source.path);
  const Model model = Model::load(source.path, source.options());
  print_ports("Inputs", model.inputs());
  print_ports("Outputs", model.outputs());

  const std::vector<StepInfo> steps = model.steps();
  const auto count = [&](std::string_view mark) {
    return std::ranges::count_if(
        steps, [&](const StepInfo& step) { return step.operation.starts_with(mark); });
  };
  if (model.options().asks_for_narrowing() || count("int8 ") > 0) {
    std::println("Precision: {} steps in int8, {} in bf16", count("int8 "), count("bf16 "));
  }
  if (model.options().asks_for(Precision::kBFloat16) && !has_fast_bfloat16()) {
    std::println("  This CPU gains nothing from bf16, so f32 is kept in its place.");
  }
  size_t width = 0;
  for (const StepInfo& step : steps) {
    width = std::max(width, std::min<size_t>(step.operation.size(), 44));
  }
  std::println("Steps{}", model.was_precompiled() ? " (precompiled)" : "");
  for (size_t index = 0; index < steps.size(); ++index) {
    std::println("  {:4}  {:{}}  {}", index, printable(steps[index].operation), width,
                 printable(steps[index].origin));
  }

  const MemoryInfo memory = model.memory();
  std::println("Memory{}{}", memory.input_shapes.empty() ? "" : " for inputs of shape ",
               join(memory.input_shapes));
  print_size("weights", memory.weights, "shared by all contexts");
  print_size("arena", memory.arena, "per context");
  print_size("peak live", memory.peak_live, "the largest set of buffers alive at once");
  if (verify) std::println("All checksums hold.");
}

}  // namespace corten::cli
