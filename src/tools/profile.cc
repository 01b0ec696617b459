#include "corten/profile.h"

#include <cmath>
#include <set>

#include "base/fail.h"
#include "corten/limits.h"
#include "tools/statistics.h"

namespace corten {
namespace {

double microseconds(std::chrono::steady_clock::duration time) {
  return std::chrono::duration<double, std::micro>(time).count();
}

// Watches calls. The first gives each step's facts, and all give times.
class Recorder {
 public:
  explicit Recorder(const Model& model) : infos_(model.steps()), places_(infos_.size(), SIZE_MAX) {}

  void begin_call() {
    profile_.events.clear();
    ++profile_.calls;
    for (std::vector<float>& times : times_) {
      if (times.size() == kMostCalls) times.erase(times.begin(), times.begin() + kMostCalls / 2);
      times.push_back(0);
    }
    clock_ = 0;
  }

  void note(const StepRun& run) {
    if (profile_.calls == 1) describe(run);
    const size_t place = places_[run.step];
    if (place == SIZE_MAX) return;  // on a branch that only some calls take
    const double duration = microseconds(run.end - run.start);
    times_[place].back() += static_cast<float>(duration);
    // The events follow each other, without the time that watching takes.
    if (profile_.events.size() < kMostEvents) profile_.events.push_back({place, clock_, duration});
    clock_ += duration;
  }

  Profile finish() {
    for (size_t place = 0; place < times_.size(); ++place) {
      times_[place].erase(
          times_[place].begin(),
          times_[place].end() - std::max<int64_t>(std::ssize(times_[place]) - 1, 1));
      profile_.microseconds += profile_.steps[place].microseconds =
          std::max(tools::median(times_[place]), 1e-3F);
    }
    return std::move(profile_);
  }

 private:
  static constexpr size_t kMostCalls = 1000;
  static constexpr size_t kMostEvents = 100'000;

  void describe(const StepRun& run) {
    if (places_[run.step] == SIZE_MAX) {
      places_[run.step] = profile_.steps.size();
      times_.push_back({0});
      StepProfile& step = profile_.steps.emplace_back(StepProfile{
          .index = run.step, .info = infos_[run.step], .tasks = run.tasks, .arena = run.arena});
      if (step.info.operation.starts_with("int8 ") && step.info.kernel != "depthwise_conv") {
        step.precision = Precision::kInt8;
      }
      if (step.info.operation.starts_with("bf16 ")) step.precision = Precision::kBFloat16;
      for (const Tensor& operand : run.operands) step.shapes.push_back(operand.shape());
      for (const StepRun::Extent& extent : run.arena) {
        profile_.arena_bytes = std::max(profile_.arena_bytes, extent.offset + extent.bytes);
      }
    }
    StepProfile& step = profile_.steps[places_[run.step]];
    ++step.runs;
    step.operations += run.operations;
    step.bytes += run.bytes;
    step.weight_bytes += run.weight_bytes;
  }

  std::vector<StepInfo> infos_;
  std::vector<size_t> places_;  // among the profile's steps
  std::vector<std::vector<float>> times_;
  double clock_ = 0;
  Profile profile_;
};

// Weights come from wherever the whole model fits. What the step before has written may still be in
// any cache that holds this step's data.
void add_limits(Profile& profile, const Device& device) {
  constexpr int64_t kSmallest = 16 << 10;
  constexpr int64_t kPastAnyCache = int64_t{1} << 30;
  int64_t whole = profile.arena_bytes;
  for (const StepProfile& step : profile.steps) {
    whole += step.weight_bytes / step.runs;
    if (!profile.peaks.contains(step.precision)) {
      profile.peaks[step.precision] = measure_peak(device, step.precision);
    }
  }
  whole = std::clamp(whole, kSmallest, kPastAnyCache);
  for (int64_t bytes = kSmallest; bytes < whole; bytes *= 4) {
    profile.bandwidths.push_back({bytes, measure_bandwidth(device, bytes)});
  }
  profile.bandwidths.push_back({whole, measure_bandwidth(device, whole)});

  const auto nanoseconds_for = [&](int64_t bytes, int64_t in_use) {
    double speed = profile.bandwidths[0].gigabytes_per_second;
    for (const Profile::Bandwidth& level : profile.bandwidths) {
      speed = level.bytes <= in_use ? level.gigabytes_per_second : speed;
    }
    return static_cast<double>(bytes) / speed;
  };
  for (StepProfile& step : profile.steps) {
    const double computing = step.operations / profile.peaks[step.precision];
    const double moving = std::max(nanoseconds_for(step.bytes, step.bytes / step.runs),
                                   nanoseconds_for(step.weight_bytes / step.runs, whole));
    step.is_compute_bound = computing > moving;
    step.share_of_limit = std::max(computing, moving) / (1000 * step.microseconds);
  }
}

}  // namespace

Profile time_steps(const Model& model, std::span<const Tensor> inputs, const Device& device,
                   const TimingOptions& options) {
  if (options.callers != 1) fail(ErrorKind::kInvalidArgument, "steps are timed one call at a time");
  Recorder recorder(model);
  Context context(model, device);
  context.observe([&](const StepRun& run) { recorder.note(run); });
  const Timing timing = time_calls(
      [&] {
        recorder.begin_call();
        context.run(inputs);
      },
      options);
  Profile result = recorder.finish();
  result.threads = device.options().threads;
  result.calls = timing.calls;
  return result;
}

Profile profile(const Workload& workload, const TimingOptions& options) {
  const Model model = workload.load();
  const Device device({.threads = workload.threads});
  Profile result = time_steps(model, workload.inputs_for(model), device, options);
  result.model = workload.path.filename();
  add_limits(result, device);
  return result;
}

}  // namespace corten
