// The method of timing, as in the Python benchmarks: the best of several medians.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>

#include "corten/timing.h"

namespace corten::bench_support {

template <class Function>
double seconds_of(const Function& function) {
  const auto start = std::chrono::steady_clock::now();
  function();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Seconds per call. Short calls are timed in groups of about 20 microseconds.
template <class Function>
double best_median(const Function& function, int rounds = 5) {
  function();
  const int group = std::max(1, static_cast<int>(20e-6 / seconds_of(function)));
  const auto call_group = [&] {
    for (int call = 0; call < group; ++call) function();
  };
  double best = HUGE_VAL;
  for (int round = 0; round < rounds; ++round) {
    best = std::min(best, time_calls(call_group, {.seconds = 0.1}).p50);
  }
  return 1e-6 * best / group;
}

}  // namespace corten::bench_support
