// Each layer is narrowed alone to learn its error. Squared errors roughly add, so the changes are
// ranked by time saved per squared error, and the longest run of them that meets the limit is found
// by measuring.
#include "corten/tune.h"

#include <bit>
#include <cmath>

#include "base/fail.h"
#include "corten/profile.h"
#include "tools/statistics.h"

namespace corten {
namespace {

using Layers = decltype(ModelOptions::layer_precisions);
using Samples = std::vector<std::vector<Tensor>>;

// Inputs, and what float32 makes of them.
class Examples {
 public:
  Examples(Samples inputs, const Model& exact, const Device& device)
      : inputs_(std::move(inputs)), device_(device) {
    Context context(exact, device);
    for (const std::vector<Tensor>& sample : inputs_) outputs_.push_back(context.run(sample));
  }

  int64_t size() const { return std::ssize(inputs_); }
  const std::vector<Tensor>& first() const { return inputs_[0]; }

  // The worst, over at most `most` samples that are evenly spread.
  double error_of(const Model& model, int64_t most = INT64_MAX) const {
    Context context(model, device_);
    double worst = 0;
    for (int64_t count = std::min(size(), most), taken = 0; taken < count; ++taken) {
      const int64_t sample = taken * size() / count;
      const std::vector<Tensor> outputs = context.run(inputs_[sample]);
      for (size_t index = 0; index < outputs.size(); ++index) {
        worst = std::max(worst, difference(outputs[index], outputs_[sample][index]).relative_norm);
      }
    }
    return worst;
  }

 private:
  Samples inputs_;
  Samples outputs_;
  Device device_;
};

Samples every_fourth(const Samples& samples, bool is_wanted) {
  Samples taken;
  for (size_t index = 0; index < samples.size(); ++index) {
    if ((index % 4 == 1) == is_wanted) taken.push_back(samples[index]);
  }
  return taken;
}

struct Change {
  std::string layer;
  Precision precision;
  double saved;  // microseconds
  double squared_error = 0;

  double worth() const { return saved / std::max(squared_error, 1e-30); }
};

class Tuner {
 public:
  Tuner(const std::filesystem::path& path, const Samples& samples, const TuneOptions& options)
      : path_(path),
        options_(options),
        device_({.threads = options.threads}),
        exact_(load({})),
        choosing_(every_fourth(samples, false), exact_, device_),
        held_out_(every_fourth(samples, true), exact_, device_) {}

  TuneReport run() {
    const int64_t bytes = exact_.memory().weights;
    TuneReport report{.model = options_with({}),
                      .layers = {},
                      .chosen_on = choosing_.size(),
                      .held_out = held_out_.size(),
                      .float32_bytes = bytes,
                      .bytes = bytes};
    const std::vector<Change> changes = ranked(find_changes());
    for (const Change& change : changes) {
      report.model.layer_precisions[change.layer] = Precision::kFloat32;
    }

    if (const Layers layers = longest_within_limit(changes); !layers.empty()) {
      const Model model = load(layers);
      Context exact(exact_, device_);
      Context narrow(model, device_);
      const TimeRatio gain = compare_calls([&] { exact.run(choosing_.first()); },
                                           [&] { narrow.run(choosing_.first()); });
      if (gain.ratio > 1) {
        for (const auto& [layer, precision] : layers) {
          report.model.layer_precisions[layer] = precision;
        }
        report.error = choosing_.error_of(model);
        report.held_out_error = held_out_.error_of(model);
        report.speed_up = gain.ratio;
        report.bytes = model.memory().weights;
      }
    }
    for (const auto& [layer, precision] : report.model.layer_precisions) ++report.layers[precision];
    std::erase_if(report.model.layer_precisions,
                  [](const auto& layer) { return layer.second == Precision::kFloat32; });
    if (options_.progress) options_.progress(1);
    return report;
  }

 private:
  ModelOptions options_with(const Layers& layers, Precision others = Precision::kFloat32) const {
    ModelOptions options = options_.model;
    options.precision = others;
    options.layer_precisions = layers;
    return options;
  }
  Model load(const Layers& layers, Precision others = Precision::kFloat32) const {
    return Model::load(path_, options_with(layers, others));
  }
  void advance() {
    if (options_.progress) {
      options_.progress(
          std::min(static_cast<double>(done_++) / static_cast<double>(planned_), 0.99));
    }
  }

  // A layer's time includes the steps that narrow its input, which have its origin.
  std::vector<Change> find_changes() {
    const auto steps_in = [&](Precision precision) {
      return time_steps(load({}, precision), choosing_.first(), device_, {.seconds = 0.5}).steps;
    };
    const auto time_of = [](const std::vector<StepProfile>& steps, const std::string& layer) {
      double time = 0;
      for (const StepProfile& step : steps) {
        time += step.info.origin == layer ? step.microseconds : 0;
      }
      return time;
    };
    const std::vector<StepProfile> exact = steps_in(Precision::kFloat32);
    std::vector<Change> changes;
    for (const Precision precision : {Precision::kBFloat16, Precision::kInt8}) {
      const std::vector<StepProfile> narrow = steps_in(precision);
      std::map<std::string, double> savings;
      for (const StepProfile& step : narrow) {
        const std::string& layer = step.info.origin;
        const auto was_narrow = [&](const StepProfile& old) {
          return old.info.origin == layer && old.precision != Precision::kFloat32;
        };
        if (step.precision == precision && std::ranges::none_of(exact, was_narrow)) {
          savings[layer] = time_of(exact, layer) - time_of(narrow, layer);
        }
      }
      for (const auto& [layer, saved] : savings) {
        if (saved > 0) changes.push_back({layer, precision, saved});
      }
    }
    planned_ = changes.size() + std::bit_width(changes.size()) + 2;
    return changes;
  }

  std::vector<Change> ranked(std::vector<Change> changes) {
    constexpr int64_t kSamplesEach = 8;
    std::map<std::string, Change> halfway;
    for (Change& change : changes) {
      advance();
      change.squared_error =
          std::pow(choosing_.error_of(load({{change.layer, change.precision}}), kSamplesEach), 2);
      // The step from bfloat16 to int8 is worth only what it adds.
      const auto [first, is_first] = halfway.emplace(change.layer, change);
      if (!is_first && first->second.worth() > change.worth()) {
        change.saved -= first->second.saved;
        change.squared_error -= first->second.squared_error;
      }
    }
    std::erase_if(changes, [](const Change& change) { return change.saved <= 0; });
    std::ranges::stable_sort(changes, std::greater(), &Change::worth);
    return changes;
  }

  Layers longest_within_limit(const std::vector<Change>& changes) {
    Layers best;
    // All of them are tried first, since that often passes.
    for (size_t passing = 0, failing = changes.size() + 1, count = changes.size(); count > passing;
         count = (passing + failing) / 2) {
      advance();
      Layers layers;
      for (const Change& change : std::span(changes).first(count)) {
        layers[change.layer] = std::max(layers[change.layer], change.precision);
      }
      // The margin is for inputs that are a little worse than any sample.
      if (choosing_.error_of(load(layers)) <= 0.9 * options_.max_error) {
        passing = count;
        best = std::move(layers);
      } else {
        failing = count;
      }
    }
    return best;
  }

  const std::filesystem::path& path_;
  const TuneOptions& options_;
  Device device_;
  Model exact_;
  Examples choosing_;
  Examples held_out_;
  size_t done_ = 0;
  size_t planned_ = 1;
};

}  // namespace

TuneReport choose_precision(const std::filesystem::path& path, const Samples& samples,
                            const TuneOptions& options) {
  if (samples.size() < 2) {
    fail(ErrorKind::kInvalidArgument, "got ", samples.size(),
         " samples; expected 2 or more, so that some can be held out");
  }
  if (!(options.max_error > 0)) {
    fail(ErrorKind::kInvalidArgument, "the largest error must be above 0");
  }
  if (Model::load(path, options.model).options().asks_for_narrowing()) {
    fail(ErrorKind::kInvalidArgument,
         "choosing precisions starts from float32, but a lower one was asked for or compiled in");
  }
  return Tuner(path, samples, options).run();
}

}  // namespace corten
