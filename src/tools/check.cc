#include "corten/check.h"

#include <cmath>

#include "base/fail.h"
#include "corten/ops.h"

namespace corten {
namespace {

const Device& plain_device() {
  static const auto* const device = new Device({.threads = 1, .level = KernelLevel::kReference});
  return *device;
}

Tensor dense_copy(const Tensor& tensor) {
  if (!tensor.defined()) return tensor;
  Tensor copy = Tensor::zeros(tensor.dtype(), tensor.shape());
  plain_device().copy(tensor, copy);
  return copy;
}

std::vector<std::pair<std::string, DeviceOptions>> all_levels(int threads) {
  std::vector<std::pair<std::string, DeviceOptions>> levels = {
      {"native", {.threads = threads}},
      {"portable", {.threads = threads, .level = KernelLevel::kPortable}}};
  for (const Capability capability : usable_capabilities()) {
    if (best_capability(capability) != capability) continue;
    levels.push_back({cat(name_of(capability)), {.threads = threads, .capability = capability}});
    levels.push_back({cat(name_of(capability), " without dot products"),
                      {.threads = threads, .capability = capability, .dot_products = false}});
  }
  return levels;
}

bool rounds_coarsely(const Model& model) {
  const auto is_narrow = [](const TensorInfo& output) {
    return is_float(output.dtype) && size_of(output.dtype) < 4;
  };
  return std::ranges::any_of(model.outputs(), is_narrow) ||
         std::ranges::any_of(model.steps(), [](const StepInfo& step) {
           return step.operation.starts_with("int8 ") || step.operation.starts_with("bf16 ") ||
                  step.operation.contains("quantize");
         });
}

// Holds what each step wrote at the reference level, and finds where another level departs from it.
class Bisector {
 public:
  Bisector(const Model& model, std::span<const Tensor> inputs, const Device& reference)
      : model_(model), inputs_(inputs) {
    watch(reference, [&](const StepRun& run) {
      written_.emplace_back(run.step, dense_copy(run.operands[0]));
    });
  }

  std::optional<CheckReport::Divergence> find(const Device& device, double tolerance) const {
    const std::vector<StepInfo> steps = model_.steps();
    std::optional<CheckReport::Divergence> found;
    auto next = written_.begin();
    watch(device, [&](const StepRun& run) {
      if (found || next == written_.end()) return;
      const auto& [step, expected] = *next++;
      // Blocks of quantized rows are words of mixed types.
      if (step == run.step && (!expected.defined() || steps[step].kernel == "quantize_blocks")) {
        return;
      }
      const Difference gap = difference(step == run.step ? run.operands[0] : Tensor(), expected);
      if (gap.relative > tolerance) found = {run.step, steps[run.step], gap};
    });
    return found;
  }

 private:
  void watch(const Device& device, std::function<void(const StepRun&)> observer) const {
    Context context(model_, device);
    context.observe(std::move(observer));
    context.run(inputs_);
  }

  const Model& model_;
  std::span<const Tensor> inputs_;
  std::vector<std::pair<size_t, Tensor>> written_;
};

}  // namespace

Difference difference(const Tensor& got, const Tensor& expected) {
  constexpr Difference kUnlike{HUGE_VAL, HUGE_VAL, HUGE_VAL, HUGE_VAL, HUGE_VAL};
  if (!got.defined() || !expected.defined() || got.dtype() != expected.dtype() ||
      got.shape() != expected.shape()) {
    return kUnlike;
  }
  const Tensor ours = ops::cast(got, DType::kFloat64, plain_device());
  const Tensor theirs = ops::cast(expected, DType::kFloat64, plain_device());
  Difference result;
  double size = 0;
  double squares = 0;
  double expected_squares = 0;
  const double* next = ours.data<double>();
  for (const double wanted : theirs.values<double>()) {
    const double value = *next++;
    if (std::isfinite(wanted)) {
      size = std::max(size, std::abs(wanted));
      expected_squares += wanted * wanted;
    }
    if (value == wanted || (std::isnan(value) && std::isnan(wanted))) continue;
    const double gap = value - wanted;
    if (!std::isfinite(gap)) return kUnlike;
    result.largest = std::max(result.largest, std::abs(gap));
    result.mean += std::abs(gap) / static_cast<double>(got.size());
    result.mean_signed += gap / static_cast<double>(got.size());
    squares += gap * gap;
  }
  if (result.largest > 0) {
    result.relative = result.largest / size;
    result.relative_norm = std::sqrt(squares / expected_squares);
  }
  return result;
}

CheckReport check(const Model& model, std::span<const Tensor> inputs, const CheckOptions& options) {
  if (!options.expected.empty() && options.expected.size() != model.outputs().size()) {
    fail(ErrorKind::kInvalidArgument, "got ", options.expected.size(),
         " expected outputs, but the model has ", model.outputs().size());
  }
  const bool is_coarse = rounds_coarsely(model);
  CheckReport report{options.tolerance.value_or(is_coarse ? 0.1 : 1e-4), {}, {}};
  for (const TensorInfo& output : model.outputs()) report.outputs.push_back(output.name);

  const Device reference({.threads = options.threads, .level = KernelLevel::kReference});
  const std::vector<Tensor> plain = Context(model, reference).run(inputs);
  const auto add_level = [&](const std::string& name,
                             const std::vector<Tensor>& outputs) -> CheckReport::Level& {
    CheckReport::Level& level = report.levels.emplace_back(CheckReport::Level{name, {}});
    for (const Tensor& expected : options.expected.empty() ? plain : options.expected) {
      level.outputs.push_back(difference(outputs[level.outputs.size()], expected));
      level.passes = level.passes && level.outputs.back().relative <= report.tolerance;
    }
    return level;
  };
  add_level("reference", plain);

  std::optional<Bisector> bisector;
  for (const auto& [name, setting] : all_levels(options.threads)) {
    if (!setting.dot_products && !is_coarse) continue;
    const Device device(setting);
    CheckReport::Level& level = add_level(name, Context(model, device).run(inputs));
    if (level.passes) continue;
    if (!bisector) bisector.emplace(model, inputs, reference);
    level.divergence = bisector->find(device, report.tolerance);
  }
  return report;
}

}  // namespace corten
