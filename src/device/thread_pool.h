// Persistent threads that help whoever calls.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "corten/dispatcher.h"
#include "corten/topology.h"

namespace corten {

// A call publishes a job with one seat per thread and starts on it at once. Each seat has a run of
// consecutive tasks, and takes from the ends of the others' runs when its own is done. The caller
// waits only for tasks that have begun, so a helper that is asleep or slow to come costs nothing.
class ThreadPool {
 public:
  // Helpers stay within `cpus`, or within the process's affinity mask if there are none.
  explicit ThreadPool(CpuList cpus = {});
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  // Starts helpers until `threads` can work together. If the system refuses one, fewer will do.
  void grow(int threads);

  // Any number of threads may call at once. `task` must not throw.
  void run(int threads, int64_t tasks, TaskRef task);

  // Binds helper N to places[N + 1], leaving the first for callers; none frees the helpers.
  void pin(std::vector<CpuList> places);

 private:
  static constexpr size_t kLine = 128;  // two lines: CPUs fetch them in pairs
  static constexpr int kMaxJobs = 16;   // further callers work alone

  struct alignas(kLine) Seat {
    std::atomic<uint64_t> run;  // first task in the low half, end in the high half
    std::atomic<bool> taken;
  };

  struct alignas(kLine) Job {
    static constexpr uint32_t kOpen = 1U << 31;     // helpers may enter
    static constexpr uint32_t kAwaited = 1U << 30;  // the caller sleeps until they have left

    std::atomic<uint32_t> state{0};  // the flags above, plus the number of helpers inside
    std::optional<TaskRef> task;
    uintptr_t frames = 0;  // the caller's, which hold what the task refers to
    int seat_count = 0;
    std::vector<Seat> seats;
    alignas(kLine) std::atomic<bool> owned{false};  // helpers never take this line away
  };

  // Where a helper found its last job, and will most likely find the next.
  struct Trail {
    const Job* job = nullptr;
    const Seat* seat = nullptr;
    uintptr_t frames = 0;

    void fetch() const;
  };

  Job* claim_job();
  void call_helpers(int wanted);
  static void close(Job& job);
  static void work(Job& job, int seat);
  bool visit(Job& job, int helper, Trail& trail);
  void serve(int helper);
  void follow_placement(int helper);

  std::array<Job, kMaxJobs> jobs_;
  alignas(kLine) std::atomic<uint32_t> news_{0};  // changes whenever helpers should look around
  std::atomic<int> jobs_ever_used_{0};
  std::atomic<bool> stopping_{false};
  std::atomic<uint32_t> placement_version_{1};
  alignas(kLine) std::atomic<int> sleepers_{0};
  std::atomic<int> helper_count_{0};
  std::atomic<int> threads_asked_{1};

  std::mutex mutex_;  // for what follows
  std::vector<std::thread> helpers_;
  CpuList cpus_;
  std::vector<CpuList> places_;
};

// Runs on the caller and a pool of its own within `cpus`, with `threads` in all.
std::shared_ptr<Dispatcher> confined_dispatcher(int threads, const CpuList& cpus);

}  // namespace corten
