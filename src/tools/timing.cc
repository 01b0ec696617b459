#include "corten/timing.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <ctime>
#include <future>
#include <numeric>
#include <thread>

#include "base/arithmetic.h"
#include "corten/cache.h"
#include "corten/dispatcher.h"
#include "tools/statistics.h"

namespace corten {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

// One caller's times, in bounded memory.
class Record {
 public:
  Record() { samples.reserve(kMost); }

  void add(Clock::duration time) {
    shortest = std::min(shortest, time);
    longest = std::max(longest, time);
    if (calls++ != next_kept_) return;
    samples.push_back(std::chrono::duration<float, std::micro>(time).count());
    next_kept_ += stride_;
    if (samples.size() < kMost) return;
    // By three, because calls often alternate between two speeds.
    for (size_t index = 0; index < kMost / 3; ++index) samples[index] = samples[3 * index];
    samples.resize(kMost / 3);
    stride_ *= 3;
  }

  int64_t calls = 0;
  Clock::duration shortest = Clock::duration::max();
  Clock::duration longest{};
  std::vector<float> samples;
  double wiping_seconds = 0;
  double wiping_cpu_seconds = 0;

 private:
  static constexpr size_t kMost = 60'000;
  int64_t stride_ = 1;
  int64_t next_kept_ = 0;
};

class Run {
 public:
  Run(const std::function<void()>& call, const TimingOptions& options)
      : call_(call), options_(options) {}

  Record serve(int caller) {
    try {
      return repeat(caller);
    } catch (...) {
      has_failed_ = true;
      throw;
    }
  }
  double elapsed() const { return Seconds(Clock::now() - start_).count(); }

 private:
  Clock::time_point after(double seconds) const {
    return start_ + std::chrono::duration_cast<Clock::duration>(Seconds(seconds));
  }

  Record repeat(int caller) {
    const bool is_counted = options_.iterations > 0;
    const int64_t least =
        is_counted ? ceil_div(std::max<int64_t>(options_.iterations - caller, 0), options_.callers)
                   : 5;
    const Clock::time_point deadline = after(is_counted ? 0 : options_.seconds);
    Clock::time_point next_report =
        caller == 0 && options_.progress ? start_ : Clock::time_point::max();
    const bool has_gaps = options_.cold || options_.rate > 0;
    Record record;
    // Back to back, one reading of the clock ends a call and starts the next.
    for (auto now = Clock::now(); (record.calls < least || now < deadline) && !has_failed_;) {
      if (now >= next_report) {
        options_.progress(std::min(
            1.0, is_counted ? static_cast<double>(record.calls) / static_cast<double>(least)
                            : elapsed() / options_.seconds));
        now = Clock::now();
        next_report = now + std::chrono::milliseconds(100);
      }
      if (has_gaps) now = prepare(record, caller);
      call_();
      const auto end = Clock::now();
      record.add(end - std::exchange(now, end));
    }
    return record;
  }

  Clock::time_point prepare(Record& record, int caller) const {
    if (options_.cold) {
      record.wiping_seconds -= elapsed();
      record.wiping_cpu_seconds -= cpu_seconds();
      wipe_cache();
      record.wiping_cpu_seconds += cpu_seconds();
      record.wiping_seconds += elapsed();
    }
    if (options_.rate > 0) {
      std::this_thread::sleep_until(
          after(static_cast<double>(record.calls * options_.callers + caller + 1) / options_.rate));
    }
    return Clock::now();
  }

  const std::function<void()>& call_;
  const TimingOptions& options_;
  Clock::time_point start_ = Clock::now();
  std::atomic<bool> has_failed_ = false;
};

double drift_of(const std::vector<float>& samples) {
  constexpr int64_t kParts = 5;
  const int64_t count = std::ssize(samples);
  if (count < kParts) return 0;
  std::vector<double> medians;
  for (int64_t part = 0; part < kParts; ++part) {
    medians.push_back(tools::median<float>(
        {samples.begin() + count * part / kParts, samples.begin() + count * (part + 1) / kParts}));
  }
  return (std::ranges::max(medians) - std::ranges::min(medians)) /
         std::max(tools::median(medians), 1e-3);
}

void check(const TimingOptions& options) {
  const auto expect = [](bool condition, std::string_view rule) {
    if (!condition) fail(ErrorKind::kInvalidArgument, rule);
  };
  expect(options.seconds > 0 && options.seconds <= 1e6,
         "the time must be above 0 and at most a million seconds");
  expect(options.iterations >= 0, "the iterations must not be negative");
  expect(options.rate == 0 || options.rate >= 1e-3,
         "the rate must be 0, or at least 0.001 calls a second");
  expect(options.callers >= 1 && options.callers <= kMaxThreads,
         "there must be from 1 to 4096 callers");
  expect(!options.cold || options.callers == 1,
         "cold caches need one call at a time, since a wipe would disturb the others");
}

}  // namespace

Timing time_calls(const std::function<void()>& call, const TimingOptions& options) {
  check(options);
  call();
  if (options.cold) wipe_cache();  // its first use takes memory

  const double cpu_at_start = cpu_seconds();
  Run run(call, options);
  std::vector<std::future<Record>> callers;
  for (int caller = 0; caller < options.callers; ++caller) {
    callers.push_back(std::async(caller == 0 ? std::launch::deferred : std::launch::async,
                                 &Run::serve, &run, caller));
  }
  std::vector<Record> records;
  for (std::future<Record>& caller : callers) records.push_back(caller.get());
  const double seconds = run.elapsed() - (options.rate > 0 ? 0 : records[0].wiping_seconds);
  const double cpu = cpu_seconds() - cpu_at_start - records[0].wiping_cpu_seconds;

  Timing timing{.min = HUGE_VAL};
  for (const Record& record : records) {
    timing.calls += record.calls;
    timing.min = std::min(timing.min, 1e6 * Seconds(record.shortest).count());
    timing.max = std::max(timing.max, 1e6 * Seconds(record.longest).count());
    timing.drift = std::max(timing.drift, drift_of(record.samples));
    timing.samples.insert(timing.samples.end(), record.samples.begin(), record.samples.end());
  }
  std::ranges::sort(timing.samples);
  const auto percentile = [&](int64_t percent) {
    return std::clamp<double>(
        timing.samples[ceil_div(std::ssize(timing.samples) * percent, 100) - 1], timing.min,
        timing.max);
  };
  timing.p50 = percentile(50);
  timing.p90 = percentile(90);
  timing.p99 = percentile(99);
  timing.calls_per_second = static_cast<double>(timing.calls) / seconds;
  timing.cpu_per_call = 1e6 * cpu / static_cast<double>(timing.calls);
  if (options.progress) options.progress(1);
  return timing;
}

std::vector<TimingBin> histogram(const Timing& timing) {
  constexpr int kBins = 8;
  const double first = std::max(timing.min, 1e-3);
  std::vector<TimingBin> bins;
  auto next = timing.samples.begin();
  for (int bin = 1; bin <= kBins + 1; ++bin) {
    const double up_to =
        bin <= kBins ? first * std::pow(timing.p99 / first, bin / double{kBins}) : timing.max;
    const auto begin = std::exchange(
        next, std::upper_bound(next, timing.samples.end(), static_cast<float>(up_to * (1 + 1e-6))));
    bins.push_back(
        {up_to, static_cast<double>(next - begin) / static_cast<double>(timing.samples.size())});
  }
  return bins;
}

TimeRatio alternate(const Measure& first, const Measure& second, const TimingOptions& options) {
  constexpr int kRounds = 12;
  constexpr double kStudent = 2.201;  // for 95% and 11 degrees of freedom
  check(options);
  TimingOptions each = options;
  each.seconds /= 2 * kRounds;
  each.iterations = ceil_div(options.iterations, kRounds);
  each.progress = {};

  double sum = 0;
  double squares = 0;
  for (int round = 0; round < kRounds; ++round) {
    const bool is_swapped = round % 2 != 0;
    const double earlier = (is_swapped ? second : first)(each);
    const double later = (is_swapped ? first : second)(each);
    const double logarithm = std::log(is_swapped ? later / earlier : earlier / later);
    sum += logarithm;
    squares += logarithm * logarithm;
    if (options.progress) options.progress((round + 1.0) / kRounds);
  }
  const double mean = sum / kRounds;
  const double margin =
      kStudent * std::sqrt(std::max(squares - sum * mean, 0.0) / (kRounds - 1) / kRounds);
  return {std::exp(mean), std::exp(mean - margin), std::exp(mean + margin)};
}

TimeRatio compare_calls(const std::function<void()>& first, const std::function<void()>& second,
                        const TimingOptions& options) {
  return alternate([&](const TimingOptions& each) { return time_calls(first, each).p50; },
                   [&](const TimingOptions& each) { return time_calls(second, each).p50; },
                   options);
}

}  // namespace corten
