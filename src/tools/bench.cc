#include "corten/bench.h"

#include <sys/resource.h>

#include "base/fail.h"
#include "corten/cache.h"
#include "corten/info.h"
#include "corten/streams.h"
#include "tools/statistics.h"

namespace corten {
namespace {

using Clock = std::chrono::steady_clock;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

int64_t peak_memory() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

// A loaded workload, which has been called once.
class Deployment {
 public:
  explicit Deployment(const Workload& workload) {
    auto start = Clock::now();
    const Model model = workload.load();
    report_.load_ms = milliseconds_since(start);
    inputs_ = workload.inputs_for(model);

    start = Clock::now();
    if (workload.throughput) {
      streams_.emplace(model, StreamOptions{workload.streams, workload.threads});
      report_.threads = streams_->places()[0].threads;
      report_.streams = static_cast<int>(streams_->places().size());
    } else {
      const Device device({.threads = workload.threads});
      context_.emplace(model, device);
      report_.threads = device.options().threads;
      report_.streams = 1;
    }
    call();
    report_.first_result_ms = report_.load_ms + milliseconds_since(start);

    report_.inputs = model.inputs();
    for (size_t input = 0; input < inputs_.size(); ++input) {
      for (int axis = 0; axis < inputs_[input].rank(); ++axis) {
        report_.inputs[input].shape[axis].size = inputs_[input].shape()[axis];
      }
    }
  }

  Timing time(TimingOptions options) {
    options.callers = report_.streams;
    return time_calls([this] { call(); }, options);
  }
  const BenchReport& report() const { return report_; }

 private:
  void call() { streams_ ? streams_->submit(inputs_).get() : context_->run(inputs_); }

  std::vector<Tensor> inputs_;
  std::optional<Context> context_;
  std::optional<Streams> streams_;
  BenchReport report_;
};

// 1, 2, 4 and so on, and then `most`.
std::vector<int> doublings(int most) {
  std::vector<int> counts;
  for (int count = 1; count < most; count *= 2) counts.push_back(count);
  counts.push_back(most);
  return counts;
}

template <class Cost>
size_t recommend(const std::vector<BenchReport>& settings, const Cost& cost) {
  const double best = cost(std::ranges::min(settings, {}, cost));
  const auto rank = [&](const BenchReport& setting) {
    return std::tuple(cost(setting) > 1.05 * best, setting.threads * setting.streams,
                      cost(setting));
  };
  return std::ranges::min_element(settings, {}, rank) - settings.begin();
}

}  // namespace

BenchReport bench(const Workload& workload, const TimingOptions& options) {
  Deployment deployment(workload);
  BenchReport report = deployment.report();
  report.peak_memory = peak_memory();
  report.timing = deployment.time(options);
  if (!options.cold) {
    report.peak_memory = peak_memory();
    return report;
  }
  const CacheWipePlan plan = plan_cache_wipe();
  report.cache_note =
      cat("each core reads ", format_bytes(plan.bytes), " before a call: ", plan.reason);
  release_cache_wipe();
  return report;
}

Sweep sweep(const Workload& workload, const TimingOptions& options) {
  const int cores = Device({.threads = workload.threads}).options().threads;
  std::vector<Workload> settings;
  for (const int threads : doublings(cores)) {
    Workload& setting = settings.emplace_back(workload);
    setting.throughput = false;
    setting.threads = threads;
  }
  for (const int streams : doublings(cores)) {
    if (streams == 1 || options.cold) continue;
    Workload& setting = settings.emplace_back(workload);
    setting.throughput = true;
    setting.streams = streams;
    setting.threads = cores / streams;
  }

  Sweep result;
  for (const Workload& setting : settings) {
    TimingOptions each = options;
    each.progress = tools::part_of(options.progress, result.settings.size(), settings.size());
    result.settings.push_back(bench(setting, each));
  }
  result.best_latency =
      recommend(result.settings, [](const BenchReport& setting) { return setting.timing.p50; });
  result.best_throughput = recommend(result.settings, [](const BenchReport& setting) {
    return 1 / setting.timing.calls_per_second;
  });
  return result;
}

TimeRatio compare(const Workload& first, const Workload& second, const TimingOptions& options) {
  std::array deployments = {Deployment(first), Deployment(second)};
  const auto measure = [&](Deployment& deployment) {
    return [&](const TimingOptions& each) {
      const Timing timing = deployment.time(each);
      return first.throughput || second.throughput ? 1 / timing.calls_per_second : timing.p50;
    };
  };
  return alternate(measure(deployments[0]), measure(deployments[1]), options);
}

}  // namespace corten
