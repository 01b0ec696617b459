#include "corten/limits.h"

#include <chrono>

#include "api/device_state.h"
#include "base/arithmetic.h"
#include "kernels/peak.h"

namespace corten {
namespace {

// The best of several rounds, in each of which every thread runs `work`, which returns its amount.
template <class Work>
double billions_per_second(const Device& device, const Work& work) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> amounts(device.options().threads);
  double best = 0;
  const auto deadline = Clock::now() + std::chrono::milliseconds(40);
  for (int round = 0; round < 4 || Clock::now() < deadline; ++round) {
    const auto start = Clock::now();
    device.dispatcher().parallel_for(std::ssize(amounts),
                                     [&](int64_t task, int) { amounts[task] = work(task); });
    const std::chrono::duration<double, std::nano> elapsed = Clock::now() - start;
    best = std::max(best, amounts[0] * static_cast<double>(amounts.size()) / elapsed.count());
  }
  return best;
}

}  // namespace

double measure_peak(const Device& device, Precision precision) {
  return billions_per_second(device, [&](int64_t) {
    return kernels::kSpin[isa_of(device.options())](precision, dots_of(device.options()));
  });
}

double measure_bandwidth(const Device& device, int64_t bytes) {
  const int threads = device.options().threads;
  const int64_t share = std::max<int64_t>(bytes / threads / 256, 1) * 256;
  const Memory memory = allocate(device.options().allocator, share, threads);
  std::fill_n(memory.get(), share * threads, std::byte{1});
  const int64_t passes = ceil_div(16 << 20, share);
  return billions_per_second(device, [&](int64_t task) {
    for (int64_t pass = 0; pass < passes; ++pass) {
      kernels::kRead[isa_of(device.options())](memory.get() + task * share, share);
    }
    return static_cast<double>(passes * share);
  });
}

}  // namespace corten
