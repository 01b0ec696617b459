#include "device/work_queue.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "base/fail.h"
#include "host/threads.h"

namespace corten {

WorkQueue::WorkQueue(const char* name, const std::vector<CpuList>& places) {
  threads_.reserve(places.size());
  try {
    for (const CpuList& cpus : places) {
      const int thread = static_cast<int>(threads_.size());
      threads_.push_back(host::start_thread(name, [shared = shared_, cpus, thread] {
        host::set_thread_affinity(cpus);
        serve(*shared, thread);
      }));
    }
  } catch (const std::system_error& error) {
    stop();
    fail(ErrorKind::kOutOfMemory, "the system refused a thread: ", error.what());
  }
}

WorkQueue::~WorkQueue() { stop(); }

void WorkQueue::stop() {
  std::unique_lock lock(shared_->mutex);
  shared_->stopping = true;
  lock.unlock();
  shared_->pushed.notify_all();
  for (std::thread& thread : threads_) {
    if (thread.get_id() == std::this_thread::get_id()) {
      thread.detach();
    } else {
      thread.join();
    }
  }
}

void WorkQueue::push(Work work) {
  const std::lock_guard lock(shared_->mutex);
  shared_->waiting.push_back(std::move(work));
  ++shared_->unfinished;
  shared_->pushed.notify_one();
}

void WorkQueue::wait() {
  if (is_own_thread()) return;
  std::unique_lock lock(shared_->mutex);
  shared_->drained.wait(lock, [&] { return shared_->unfinished == 0; });
  if (shared_->failure) std::rethrow_exception(std::exchange(shared_->failure, nullptr));
}

bool WorkQueue::is_own_thread() const {
  return std::ranges::contains(threads_, std::this_thread::get_id(), &std::thread::get_id);
}

void WorkQueue::serve(Shared& shared, int thread) {
  std::unique_lock lock(shared.mutex);
  while (true) {
    shared.pushed.wait(lock, [&] { return shared.stopping || !shared.waiting.empty(); });
    if (shared.waiting.empty()) return;
    Work work = std::move(shared.waiting.front());
    shared.waiting.pop_front();
    lock.unlock();
    std::exception_ptr failure;
    try {
      work(thread);
    } catch (...) {
      failure = std::current_exception();
    }
    work = nullptr;  // what it holds is released before a waiter goes on
    lock.lock();
    if (!shared.failure) shared.failure = std::move(failure);
    if (--shared.unfinished == 0) shared.drained.notify_all();
  }
}

}  // namespace corten
