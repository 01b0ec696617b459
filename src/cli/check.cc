#include <print>

#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/text.h"
#include "corten/reports.h"

namespace corten::cli {
namespace {

void print_report(const CheckReport& report) {
  std::println("{:<30} {:>10} {:>10} {:>12} {:>10}  {}", "Level", "Largest", "Mean", "Mean signed",
               "Relative", "Output");
  for (const CheckReport::Level& level : report.levels) {
    for (size_t index = 0; index < level.outputs.size(); ++index) {
      const Difference& gap = level.outputs[index];
      std::println("{:<30} {:10.2e} {:10.2e} {:12.2e} {:10.2e}  {}{}", index == 0 ? level.name : "",
                   gap.largest, gap.mean, gap.mean_signed, gap.relative,
                   printable(report.outputs[index]),
                   gap.relative <= report.tolerance ? "" : "  MISMATCH");
    }
    if (const auto& first = level.divergence) {
      std::println("  The first step to diverge is {}, by {:.2e}: {}", first->index,
                   first->difference.relative,
                   printable(cat(first->step.operation, ", from ", first->step.origin,
                                 ", in the kernel ", first->step.kernel)));
    } else if (!level.passes) {
      std::println("  No step diverges from the reference level.");
    }
  }
  std::println("{} within {:g}.", report.passes() ? "All levels are" : "Not all levels are",
               report.tolerance);
}

}  // namespace

void check(const ModelArguments& source, const CallArguments& call,
           const CheckArguments& arguments) {
  const Workload workload = call.workload(source);
  const Model model = workload.load();
  bool passes = true;
  const auto check_one = [&](std::span<const Tensor> inputs, std::vector<Tensor> expected) {
    const CheckReport report =
        corten::check(model, inputs, {arguments.tolerance, std::move(expected), call.threads});
    arguments.json ? std::println("{}", to_json(report)) : print_report(report);
    passes = passes && report.passes();
  };
  if (arguments.data.empty()) {
    check_one(workload.inputs_for(model), {});
  } else {
    for (const std::filesystem::path& folder : find_data_sets(arguments.data)) {
      if (!arguments.json) std::println("{}", printable(folder.string()));
      check_one(read_data_set(folder, "input"), read_data_set(folder, "output"));
    }
  }
  if (!passes) throw std::runtime_error("the check found a mismatch");
}

}  // namespace corten::cli
