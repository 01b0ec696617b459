#include "corten/compile.h"

#include <print>

#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/progress.h"
#include "corten/info.h"
#include "corten/tune.h"

namespace corten::cli {
namespace {

void print_report(const TuneReport& report, double max_error) {
  if (report.model.layer_precisions.empty()) {
    std::println("No faster mix stays within {:g}, so all layers are kept in f32.", max_error);
    return;
  }
  std::print("Layers    ");
  for (const auto& [precision, count] : report.layers) {
    std::print(" {} in {}", count, name_of(precision));
  }
  std::println(
      "\nError      {:.3g} on the {} samples that chose them; {:.3g} on the {} held out{}",
      report.error, report.chosen_on, report.held_out_error, report.held_out,
      report.held_out_error > max_error ? ", which is OVER the limit: give more samples" : "");
  std::println("Speed-up   {:.2f}x over f32\nWeights    {}, from {}", report.speed_up,
               format_bytes(report.bytes), format_bytes(report.float32_bytes));
}

}  // namespace

void compile(const ModelArguments& model, const CompileArguments& arguments) {
  ModelOptions options = model.options();
  if (!arguments.samples.empty()) {
    ProgressBar bar;
    const auto samples =
        read_samples(Model::load(model.path, options), arguments.samples, arguments.picture);
    const TuneReport report = choose_precision(
        model.path, samples,
        {arguments.max_error, options, arguments.threads, bar.drawer("Choosing precisions")});
    print_report(report, arguments.max_error);
    options = report.model;
  }
  corten::compile(model.path, arguments.output, options);
}

}  // namespace corten::cli
