#include "device/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <climits>
#include <system_error>
#include <utility>

#include "host/threads.h"

namespace corten {
namespace {

using Clock = std::chrono::steady_clock;

// Waking a thread takes some tens of microseconds, so a helper spins over the gaps between a
// model's steps. The spin after a call's last step is wasted, which counts when calls are small and
// rare. So a helper spins briefly, unless its last sleep was so short that a longer spin would have
// saved it.
constexpr auto kShortSpin = std::chrono::microseconds(15);
constexpr auto kLongSpin = std::chrono::microseconds(200);

// Returns whether `ready()` came true before `deadline`. It yields between bursts, so that when
// threads outnumber CPUs the one that has work gets the CPU.
template <class Ready>
bool spin_until(Clock::time_point deadline, const Ready& ready) {
  constexpr int kBurst = 256;
  do {
    for (int turn = 0; turn < kBurst; ++turn) {
      if (ready()) return true;
      host::relax();
    }
    std::this_thread::yield();
  } while (Clock::now() < deadline);
  return false;
}

constexpr uint64_t kOneAtEnd = uint64_t{1} << 32;

// Takes the first or last task of a run; -1 if it is empty.
int64_t take(std::atomic<uint64_t>& run, bool last) {
  uint64_t seen = run.load(std::memory_order_relaxed);
  while (true) {
    const auto first = static_cast<int64_t>(seen % kOneAtEnd);
    const auto end = static_cast<int64_t>(seen / kOneAtEnd);
    if (first >= end) return -1;
    if (run.compare_exchange_weak(seen, last ? seen - kOneAtEnd : seen + 1,
                                  std::memory_order_relaxed)) {
      return last ? end - 1 : first;
    }
  }
}

}  // namespace

ThreadPool::ThreadPool(CpuList cpus) : cpus_(std::move(cpus)) {}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++news_;
  host::wake(news_, INT_MAX);
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::grow(int threads) {
  if (threads <= threads_asked_.load(std::memory_order_relaxed)) return;
  const std::lock_guard lock(mutex_);
  threads_asked_ = std::max(threads, threads_asked_.load());
  helpers_.reserve(threads);
  for (int helper = helper_count_; helper + 1 < threads; ++helper) {
    try {
      helpers_.push_back(host::start_thread("corten-pool", [this, helper] { serve(helper); }));
    } catch (const std::system_error&) {
      return;
    }
    ++helper_count_;
  }
}

void ThreadPool::pin(std::vector<CpuList> places) {
  const std::lock_guard lock(mutex_);
  places_ = std::move(places);
  ++placement_version_;
  ++news_;
  host::wake(news_, INT_MAX);
}

void ThreadPool::run(int threads, int64_t tasks, TaskRef task) {
  grow(threads);
  const int seats = static_cast<int>(std::min<int64_t>(threads, tasks));
  Job* job = seats > 1 && tasks <= INT32_MAX ? claim_job() : nullptr;
  if (job == nullptr) {
    for (int64_t index = 0; index < tasks; ++index) task(index, 0);
    return;
  }
  __builtin_prefetch(&news_);
  if (std::ssize(job->seats) < threads) job->seats = std::vector<Seat>(threads);
  job->task = task;
  job->frames = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  job->seat_count = seats;
  for (int seat = 0; seat < seats; ++seat) {
    const uint64_t first = tasks * seat / seats;
    const uint64_t end = tasks * (seat + 1) / seats;
    job->seats[seat].run.store(first + end * kOneAtEnd, std::memory_order_relaxed);
    job->seats[seat].taken.store(false, std::memory_order_relaxed);
  }
  job->state.store(Job::kOpen, std::memory_order_release);
  call_helpers(seats - 1);
  work(*job, 0);
  close(*job);
  job->owned.store(false, std::memory_order_release);
}

ThreadPool::Job* ThreadPool::claim_job() {
  for (int index = 0; index < kMaxJobs; ++index) {
    if (jobs_[index].owned.exchange(true, std::memory_order_acquire)) continue;
    int used = jobs_ever_used_.load(std::memory_order_relaxed);
    while (used <= index && !jobs_ever_used_.compare_exchange_weak(used, index + 1)) {
    }
    return &jobs_[index];
  }
  return nullptr;
}

void ThreadPool::call_helpers(int wanted) {
  ++news_;
  const int asleep = sleepers_;
  if (asleep == 0) return;
  // With several callers, the helpers that are awake may all be busy.
  const bool alone = jobs_ever_used_.load(std::memory_order_relaxed) == 1;
  const int missing = alone ? wanted - (helper_count_ - asleep) : wanted;
  if (missing > 0) host::wake(news_, missing);
}

void ThreadPool::close(Job& job) {
  if (job.state.fetch_and(~Job::kOpen, std::memory_order_acq_rel) == Job::kOpen) return;
  const auto all_left = [&] { return job.state.load(std::memory_order_acquire) == 0; };
  if (spin_until(Clock::now() + kLongSpin, all_left)) return;
  for (uint32_t state = job.state |= Job::kAwaited; state != Job::kAwaited; state = job.state) {
    host::sleep_on(job.state, state);
  }
}

void ThreadPool::work(Job& job, int seat) {
  const TaskRef task = *job.task;
  const int seats = job.seat_count;
  Seat* const all = job.seats.data();
  for (int distance = 0; distance < seats; ++distance) {
    if (distance == 1) __builtin_prefetch(&job);  // for leaving it
    auto& run = all[(seat + distance) % seats].run;
    for (int64_t index = 0; (index = take(run, distance > 0)) >= 0;) task(index, seat);
  }
}

// Each of these lines comes from the caller's core, which can take a quarter of a microsecond.
// Asked for together, they take that once. They need not exist any more.
void ThreadPool::Trail::fetch() const {
  constexpr uintptr_t kFrameBytes = 384;
  __builtin_prefetch(job);
  __builtin_prefetch(seat);
  for (uintptr_t at = frames; at < frames + kFrameBytes; at += 64) {
    __builtin_prefetch(reinterpret_cast<const void*>(at));
  }
}

bool ThreadPool::visit(Job& job, int helper, Trail& trail) {
  uint32_t state = job.state.load(std::memory_order_relaxed);
  do {
    if ((state & Job::kOpen) == 0) return false;
  } while (!job.state.compare_exchange_weak(state, state + 1, std::memory_order_acquire,
                                            std::memory_order_relaxed));
  follow_placement(helper);  // here, so that a job after pin() runs in the new place
  // A helper tries the same seat first each time, so it meets the rows that it wrote.
  bool seated = false;
  const int helper_seats = job.seat_count - 1;
  for (int attempt = 0; attempt < helper_seats && !seated; ++attempt) {
    const int seat = 1 + (helper + attempt) % helper_seats;
    seated = !job.seats[seat].taken.exchange(true, std::memory_order_relaxed);
    if (seated) {
      trail = {&job, &job.seats[seat], job.frames};
      work(job, seat);
    }
  }
  if (job.state.fetch_sub(1, std::memory_order_release) == Job::kAwaited + 1) {
    host::wake(job.state, 1);
  }
  return seated;
}

void ThreadPool::serve(int helper) {
  auto spin = kShortSpin;
  auto deadline = Clock::now() + spin;
  Trail trail;
  while (true) {
    trail.fetch();
    const uint32_t seen = news_;
    if (stopping_) return;
    follow_placement(helper);
    const int jobs = jobs_ever_used_;
    for (int index = 0; index < jobs; ++index) {
      if (visit(jobs_[(helper + index) % jobs], helper, trail)) deadline = Clock::now() + spin;
    }
    const auto has_news = [&] { return news_.load(std::memory_order_relaxed) != seen; };
    if (Clock::now() < deadline && spin_until(deadline, has_news)) continue;
    const auto fell_asleep = Clock::now();
    ++sleepers_;
    host::sleep_on(news_, seen);
    --sleepers_;
    const auto now = Clock::now();
    spin = now - fell_asleep < 2 * kLongSpin ? kLongSpin : kShortSpin;
    deadline = now + spin;
  }
}

void ThreadPool::follow_placement(int helper) {
  thread_local uint32_t placed_version = 0;
  if (const uint32_t version = placement_version_;
      std::exchange(placed_version, version) == version) {
    return;
  }
  // Set at the start too, because a thread inherits the mask of its creator, who may be bound to
  // one CPU.
  const std::lock_guard lock(mutex_);
  if (!places_.empty()) {
    host::set_thread_affinity(places_[(helper + 1) % places_.size()]);
  } else {
    host::set_thread_affinity(cpus_.empty() ? host::process_affinity() : cpus_);
  }
}

}  // namespace corten
