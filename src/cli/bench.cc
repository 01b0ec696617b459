#include <cmath>
#include <print>

#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/progress.h"
#include "cli/text.h"
#include "corten/info.h"
#include "corten/reports.h"

namespace corten::cli {
namespace {

std::string setting_of(const BenchReport& report) {
  return report.streams > 1 ? std::format("--mode throughput --streams {} --threads {}",
                                          report.streams, report.threads)
                            : std::format("--threads {}", report.threads);
}

void warn_of_noise(const Timing& timing) {
  if (timing.is_noisy()) {
    std::print(
        "The machine was too noisy to trust these figures: the median moved by {:.0f}% during the "
        "run.\n",
        100 * timing.drift);
  }
}

void print_report(const BenchReport& report) {
  const Timing& timing = report.timing;
  const auto line = [](std::string_view name, const std::string& text) {
    std::println("{:<14}{}", name, text);
  };
  for (const TensorInfo& input : report.inputs) {
    line("Input", printable(cat(input.name, ": ", input)));
  }
  line("Setting", setting_of(report));
  line("Caches", report.cache_note.empty() ? "warm" : "cold; " + report.cache_note);
  line("Load", format_time(1000 * report.load_ms));
  line("First result", format_time(1000 * report.first_result_ms));
  line("Latency", std::format("p50 {}, p90 {}, p99 {}, min {}, max {}", format_time(timing.p50),
                              format_time(timing.p90), format_time(timing.p99),
                              format_time(timing.min), format_time(timing.max)));
  line("Throughput",
       std::format("{:.1f} calls/s, over {} calls", timing.calls_per_second, timing.calls));
  line("CPU time", format_time(timing.cpu_per_call) + " a call");
  line("Peak memory", format_bytes(report.peak_memory));
  for (const TimingBin& bin : histogram(timing)) {
    std::println("  to {:>9} {:5.1f}% {}", format_time(bin.up_to), 100 * bin.share,
                 std::string(static_cast<size_t>(std::ceil(50 * bin.share)), '#'));
  }
  warn_of_noise(timing);
}

void print_report(const Sweep& sweep) {
  std::println("{:>7} {:>7} {:>10} {:>10} {:>10}", "Streams", "Threads", "p50", "p99", "Calls/s");
  for (const BenchReport& report : sweep.settings) {
    const Timing& timing = report.timing;
    std::println("{:7} {:7} {:>10} {:>10} {:10.1f}{}", report.streams, report.threads,
                 format_time(timing.p50), format_time(timing.p99), timing.calls_per_second,
                 timing.is_noisy() ? "  (noisy)" : "");
  }
  std::println("For latency, use {}\nFor throughput, use {}",
               setting_of(sweep.settings[sweep.best_latency]),
               setting_of(sweep.settings[sweep.best_throughput]));
}

void print_report(const TimeRatio& ratio) {
  std::println(
      "The first takes {:.3f} times as long as the second (95% interval: {:.3f} to {:.3f}).\n{}",
      ratio.ratio, ratio.low, ratio.high,
      ratio.low > 1    ? "The second is faster."
      : ratio.high < 1 ? "The first is faster."
                       : "No difference was shown.");
}

}  // namespace

Workload CallArguments::workload(const ModelArguments& model) const {
  return {model.path, model.options(),
          [this](const Model& loaded) { return read_named_inputs(loaded, inputs, picture); },
          threads};
}

void bench(const ModelArguments& model, const CallArguments& call,
           const BenchArguments& arguments) {
  ProgressBar bar;
  TimingOptions options = arguments.timing;
  options.progress = bar.drawer("Timing");
  Workload workload = call.workload(model);
  workload.streams = arguments.streams;
  workload.throughput =
      arguments.mode == "throughput" || (arguments.mode.empty() && arguments.streams > 0);
  if (arguments.streams > 1 && !workload.throughput) {
    fail(ErrorKind::kInvalidArgument, "several streams need --mode throughput");
  }

  const auto show = [&](const auto& result) {
    arguments.json ? std::println("{}", to_json(result)) : print_report(result);
  };
  if (arguments.other_model || arguments.other_threads || arguments.other_streams ||
      arguments.other_precision) {
    Workload other = workload;
    other.path = arguments.other_model.value_or(model.path);
    other.threads = arguments.other_threads.value_or(other.threads);
    other.streams = arguments.other_streams.value_or(other.streams);
    other.throughput = other.throughput || other.streams > 0;
    other.options.precision = parse_precision(arguments.other_precision.value_or(model.precision));
    show(compare(workload, other, options));
  } else if (arguments.sweep) {
    show(sweep(workload, options));
  } else {
    show(corten::bench(workload, options));
  }
}

}  // namespace corten::cli
