#include <print>

#include "cli/commands.h"
#include "cli/progress.h"
#include "cli/text.h"
#include "corten/info.h"
#include "corten/reports.h"

namespace corten::cli {
namespace {

void print_report(const Profile& profile) {
  std::println("{:>5} {:>9} {:>6} {:>8} {:>6}  {:<12} {:<15} {}", "Step", "Time", "Share",
               "GFLOP/s", "GB/s", "Of its limit", "Kernel", "Operation and nodes");
  std::map<std::string, double> by_kernel;
  for (const StepProfile& step : profile.steps) {
    const double nanoseconds = 1000 * step.microseconds;
    const size_t others = step.info.absorbed.size();
    std::println(
        "{:5} {:>9} {:5.1f}% {:>8} {:6.1f}  {:3.0f}% {:<7} {:<15} {}", step.index,
        format_time(step.microseconds), 100 * step.microseconds / profile.microseconds,
        step.operations > 0 ? std::format("{:.1f}", step.operations / nanoseconds) : "",
        static_cast<double>(step.bytes) / nanoseconds, 100 * step.share_of_limit,
        step.is_compute_bound ? "compute" : "memory", step.info.kernel,
        printable(cat(step.info.operation, step.runs > 1 ? cat(" (", step.runs, " times)") : "",
                      "  ", step.info.origin, others > 0 ? cat(" and ", others, " more") : "")));
    by_kernel[step.info.kernel] += step.microseconds;
  }
  std::vector<std::pair<std::string, double>> kernels(by_kernel.begin(), by_kernel.end());
  std::ranges::sort(kernels, std::greater(), [](const auto& kernel) { return kernel.second; });
  std::print("Total {} with --threads {}:", format_time(profile.microseconds), profile.threads);
  for (const auto& [kernel, time] : kernels) {
    std::print("  {} {:.1f}%", kernel, 100 * time / profile.microseconds);
  }
  std::print("\nLimits:");
  for (const auto& [precision, peak] : profile.peaks) {
    std::print(" {:.0f} GFLOP/s in {},", peak, name_of(precision));
  }
  std::println(" {:.1f} GB/s over the model's {}", profile.bandwidths.back().gigabytes_per_second,
               format_bytes(profile.bandwidths.back().bytes));
}

}  // namespace

void profile(const ModelArguments& model, const CallArguments& call,
             const ProfileArguments& arguments) {
  ProgressBar bar;
  TimingOptions options = arguments.timing;
  options.progress = bar.drawer("Profiling");
  const Profile result = corten::profile(call.workload(model), options);
  arguments.json ? std::println("{}", to_json(result)) : print_report(result);
  if (!arguments.trace.empty()) write_trace(result, arguments.trace);
  if (!arguments.page.empty()) write_page(result, arguments.page);
}

}  // namespace corten::cli
