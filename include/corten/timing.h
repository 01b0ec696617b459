// Timing any callable: a model, a generated class, or a kernel of your own.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#pragma GCC visibility push(default)
namespace corten {

// Is told the share of the work that is done, from 0 to 1. It may throw, to stop the work.
using Progress = std::function<void(double share)>;

struct TimingOptions {
  double seconds = 1;      // wipes and pauses included; there are at least five calls
  int64_t iterations = 0;  // unless 0, exactly this many calls instead
  bool cold = false;       // wipe_cache() before each call, outside its time
  double rate = 0;         // calls a second; 0 is back to back
  int callers = 1;         // threads that call at once
  Progress progress{};
};

// Times are in microseconds.
struct Timing {
  int64_t calls = 0;
  double p50 = 0;
  double p90 = 0;
  double p99 = 0;
  double min = 0;
  double max = 0;
  double calls_per_second = 0;  // without the time of wipes
  double cpu_per_call = 0;      // of all the process's threads
  // How far the median moved between the fifths of the run, as a share of p50.
  double drift = 0;
  std::vector<float> samples{};  // sorted; of a long run, an even selection

  bool is_noisy() const { return drift > 0.1; }
};

// One call that is not timed comes first.
Timing time_calls(const std::function<void()>& call, const TimingOptions& options = {});

// The share of the calls that took longer than the bin before allows, and at most `up_to`.
struct TimingBin {
  double up_to;
  double share;
};
// Eight bins of equal ratio up to p99, and one for the rest.
std::vector<TimingBin> histogram(const Timing& timing);

// The first time over the second, and its 95% confidence interval.
struct TimeRatio {
  double ratio = 1;
  double low = 1;
  double high = 1;
};

// Takes the two in turn, so that a change in the machine's speed meets both. Each gets half the
// seconds, or all the iterations.
TimeRatio compare_calls(const std::function<void()>& first, const std::function<void()>& second,
                        const TimingOptions& options = {});

// The same for two functions that each time something under the options that they are given.
using Measure = std::function<double(const TimingOptions&)>;
TimeRatio alternate(const Measure& first, const Measure& second, const TimingOptions& options);

}  // namespace corten
#pragma GCC visibility pop
