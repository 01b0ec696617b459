// What the dispatchers' tests share.
#pragma once

#include <algorithm>
#include <latch>
#include <numeric>
#include <vector>

#include "corten/dispatcher.h"

namespace corten::test {

// Runs one task on each of `threads` threads at once.
template <class Body>
void on_each_thread(int threads, const Body& body) {
  std::latch all_here(threads);
  pool_dispatcher(threads)->parallel_for(threads, [&](int64_t /*task*/, int worker) {
    all_here.arrive_and_wait();
    body(worker);
  });
}

inline bool does_each_task_once(Dispatcher& dispatcher, int64_t tasks) {
  std::vector<int> done(tasks);
  std::vector<int64_t> by_worker(dispatcher.threads());  // unguarded: a shared number would race
  dispatcher.parallel_for(tasks, [&](int64_t task, int worker) {
    ++done.at(task);
    ++by_worker.at(worker);
  });
  return std::ranges::count(done, 1) == tasks &&
         std::ranges::fold_left(by_worker, int64_t{0}, std::plus()) == tasks;
}

}  // namespace corten::test
