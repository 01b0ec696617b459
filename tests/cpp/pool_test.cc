// The dispatchers' tests that need only the device layer, and so build quickly under a sanitizer.
#include <gtest/gtest.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "corten/topology.h"
#include "dispatching.h"

namespace corten::test {
namespace {

TEST(Pool, DoesEachTaskOnce) {
  for (const int threads : {1, 2, 3, 8}) {
    const auto dispatcher = pool_dispatcher(threads);
    for (int64_t tasks = 0; tasks < 300; ++tasks) {
      ASSERT_TRUE(does_each_task_once(*dispatcher, tasks));
    }
  }
}

TEST(Pool, ServesManyCallersAtOnce) {
  std::atomic<int> failures = 0;
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 20; ++caller) {
    callers.emplace_back([&, caller] {
      const auto dispatcher = pool_dispatcher(2 + caller % 4);
      for (int round = 0; round < 100; ++round) {
        failures += does_each_task_once(*dispatcher, 1 + round % 37) ? 0 : 1;
      }
    });
  }
  callers.clear();
  EXPECT_EQ(failures, 0);
}

TEST(Pool, TheCallerTakesPartAndOneTaskRunsInline) {
  const auto caller = std::this_thread::get_id();
  std::array<bool, 4> is_caller{};
  on_each_thread(4,
                 [&](int worker) { is_caller.at(worker) = std::this_thread::get_id() == caller; });
  EXPECT_EQ(is_caller, (std::array{true, false, false, false}));
  pool_dispatcher(4)->parallel_for(
      1, [&](int64_t, int) { EXPECT_EQ(std::this_thread::get_id(), caller); });
}

TEST(Pool, OthersTakeOverTheTasksOfASlowThread) {
  // The first task ends only when all the others have, the rest of its own thread's share included.
  std::latch others(63);
  pool_dispatcher(2)->parallel_for(
      64, [&](int64_t task, int) { task == 0 ? others.wait() : others.count_down(); });
  EXPECT_TRUE(others.try_wait());
}

TEST(Pool, AnExceptionReachesTheCaller) {
  const auto dispatcher = pool_dispatcher(3);
  EXPECT_THROW(
      dispatcher->parallel_for(
          50, [](int64_t task, int) { task % 7 == 6 ? throw std::range_error("") : void(); }),
      std::range_error);
  EXPECT_TRUE(does_each_task_once(*dispatcher, 50));
}

TEST(Pool, PinningIsOptInAndLeavesTheCallerAlone) {
  const auto cpus_by_worker = [] {
    std::array<int, 2> counts{};
    on_each_thread(2, [&](int worker) {
      cpu_set_t mask;
      sched_getaffinity(0, sizeof(mask), &mask);
      counts.at(worker) = CPU_COUNT(&mask);
    });
    return counts;
  };
  const Topology machine = Topology::scan();
  const auto all = static_cast<int>(machine.allowed.size());
  EXPECT_EQ(cpus_by_worker(), (std::array{all, all}));
  pin_pool_threads(true);
  const auto pinned = cpus_by_worker();
  pin_pool_threads(false);
  EXPECT_EQ(pinned[0], all);
  EXPECT_TRUE(std::ranges::any_of(machine.allowed_cores(), [&](const Core& core) {
    return std::ssize(core.cpus) == pinned[1];
  }));
  EXPECT_EQ(cpus_by_worker(), (std::array{all, all}));
}

TEST(Queue, RunsWorkLaterAndInOrder) {
  const auto queue = queue_dispatcher();
  std::latch gate(1);
  std::vector<int> order;
  queue->submit([&] { gate.wait(); });
  for (int item = 0; item < 5; ++item) queue->submit([&, item] { order.push_back(item); });
  EXPECT_TRUE(order.empty());
  gate.count_down();
  queue->sync();
  EXPECT_EQ(order, std::vector({0, 1, 2, 3, 4}));
}

TEST(Queue, SyncReportsAnErrorOnce) {
  const auto queue = queue_dispatcher();
  queue->submit([] { throw std::range_error("first"); });
  queue->submit([] { throw std::length_error("second"); });
  EXPECT_THROW(queue->sync(), std::range_error);
  EXPECT_NO_THROW(queue->sync());
}

}  // namespace
}  // namespace corten::test
