#include <set>
#include <thread>

#include "dispatching.h"
#include "host/threads.h"
#include "support.h"

namespace corten::test {
namespace {

using namespace std::chrono_literals;

int pool_threads() {
  int count = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    count += read_file(task.path() / "comm") == "corten-pool\n" ? 1 : 0;
  }
  return count;
}

TEST(Pool, ThereIsOneForAllModels) {
  on_each_thread(8, [](int) {});
  const int before = pool_threads();
  std::vector<Context> contexts;
  for (int model = 0; model < 4; ++model) {
    contexts.emplace_back(load(perceptron({64, 256})), Device({.threads = 2 + model}));
    contexts.back().run({random_floats({200, 64}, 1)});
  }
  EXPECT_GE(before, 7);
  EXPECT_EQ(pool_threads(), before);
}

TEST(Pool, IdleThreadsSleep) {
  on_each_thread(3, [](int) {});
  const auto all_asleep = [] {
    return std::ranges::all_of(
        std::filesystem::directory_iterator("/proc/self/task"), [](const auto& task) {
          return !read_file(task.path() / "stat").contains("(corten-pool) R");
        });
  };
  for (int wait = 0; wait < 1000 && !all_asleep(); ++wait) std::this_thread::sleep_for(10ms);
  EXPECT_TRUE(all_asleep());
}

TEST(Pool, ANegativeCountIsRefused) {
  EXPECT_TRUE(
      fails(ErrorKind::kInvalidArgument, "thread count is -1", [] { pool_dispatcher(-1); }));
}

TEST(Fork, TheChildRunsWithItsThreads) {
  if (!fork_obstacle().empty()) GTEST_SKIP() << fork_obstacle();
  const Model model = load(perceptron({64, 256, 8}));
  const Tensor input = random_floats({300, 64}, 1);
  Context pooled(model, Device({.threads = 3}));
  Context queued(model, Device({.dispatcher = queue_dispatcher()}));
  auto streams = std::make_unique<Streams>(model);
  const Tensor expected = queued.run({input})[0];

  // The parent's pool is in use at the moment of each fork.
  const std::jthread busy([](const std::stop_token& stop) {
    while (!stop.stop_requested()) does_each_task_once(*pool_dispatcher(3), 30);
  });
  for (int round = 0; round < 10; ++round) {
    EXPECT_TRUE(succeeds_in_child([&] {
      on_each_thread(3, [](int) {});
      return has_same_bits(pooled.run({input})[0], expected) &&
             has_same_bits(queued.run({input})[0], expected) &&
             has_same_bits(streams->submit({input}).get()[0], expected);
    }));
  }
  EXPECT_TRUE(succeeds_in_child([&] {
    streams.reset();
    queued = Context(model);
    return true;
  }));
}

TEST(Checking, CountsTasksAndFindsMisuse) {
  CheckingDispatcher checking(pool_dispatcher(2));
  checking.parallel_for(5, [&](int64_t, int) { checking.note_kernel(); });
  EXPECT_EQ(checking.dispatches(), 1);
  EXPECT_EQ(checking.tasks(), 5);
  EXPECT_EQ(checking.kernel_tasks(), 5);
  EXPECT_TRUE(fails(ErrorKind::kInternal, "outside", [&] { checking.note_kernel(); }));
  EXPECT_TRUE(fails(ErrorKind::kInternal, "nested", [&] {
    checking.parallel_for(2, [&](int64_t, int) { checking.parallel_for(1, [](int64_t, int) {}); });
  }));
}

TEST(Checking, EveryKernelOfAModelGoesThroughTheDispatcher) {
  const auto checking = std::make_shared<CheckingDispatcher>(pool_dispatcher(3));
  const Model model = load(small_resnet());
  Context(model, Device({.dispatcher = checking})).run({random_floats({2, 3, 64, 64}, 1)});
  EXPECT_EQ(checking->dispatches(), model.steps().size());
  EXPECT_EQ(checking->kernel_tasks(), checking->tasks());
  EXPECT_GT(checking->tasks(), checking->dispatches());
}

TEST(Streams, GiveWhatOneContextGives) {
  const Model model = load(perceptron({64, 256, 8}));
  for (const auto& [count, threads] : {std::pair(0, 0), {3, 1}, {1, 2}}) {
    Streams streams(model, {.streams = count, .threads_per_stream = threads});
    EXPECT_EQ(streams.places().size(), count > 0 ? count : choose_threads().threads);
    std::vector<std::future<std::vector<Tensor>>> results;
    for (uint32_t call = 0; call < 12; ++call) {
      results.push_back(streams.submit({random_floats({10 * call, 64}, call)}));
    }
    auto wrong = streams.submit({random_floats({1, 3}, 0)});
    streams.wait();
    EXPECT_THROW(wrong.get(), ShapeError);
    for (uint32_t call = 0; call < 12; ++call) {
      EXPECT_EQ(results[call].wait_for(0s), std::future_status::ready);
      EXPECT_TRUE(has_same_bits(results[call].get()[0],
                                Context(model).run({random_floats({10 * call, 64}, call)})[0]));
    }
  }
}

}  // namespace
}  // namespace corten::test
