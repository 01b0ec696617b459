// Dispatchers decide where and when work runs.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>

#pragma GCC visibility push(default)
namespace corten {

// A borrowed callable, `void(int64_t task, int worker)`.
class TaskRef {
 public:
  template <class Function>
  explicit TaskRef(const Function& function)
      : function_(&function), call_([](const void* self, int64_t task, int worker) {
          (*static_cast<const Function*>(self))(task, worker);
        }) {}
  void operator()(int64_t task, int worker) const { call_(function_, task, worker); }

 private:
  const void* function_;
  void (*call_)(const void*, int64_t, int);
};

// To run Corten on your own threads, override threads() and dispatch().
class Dispatcher {
 public:
  virtual ~Dispatcher() = default;

  // The most tasks of one call that may run at once. It never changes.
  virtual int threads() const = 0;

  // Calls `function(task, worker)` for each task in [0, tasks) and waits for them. Tasks that run
  // at the same time get different `worker` numbers, below threads(). If tasks throw, one of the
  // exceptions is rethrown here.
  template <class Function>
  void parallel_for(int64_t tasks, const Function& function) {
    run(tasks, TaskRef(function));
  }

  // Runs `work` after everything submitted before it: at once, unless is_asynchronous().
  virtual void submit(const std::function<void()>& work) { work(); }

  // Waits for submitted work, and rethrows the first exception since the last sync().
  virtual void sync() {}

  virtual bool is_asynchronous() const { return false; }

  // Called by each kernel task as it starts, on the thread that runs it.
  virtual void note_kernel() {}

 protected:
  // Does the work of parallel_for. There is at least one task, and `task` never throws.
  virtual void dispatch(int64_t tasks, TaskRef task) = 0;

 private:
  void run(int64_t tasks, TaskRef task);
};

// Runs everything on the calling thread.
std::shared_ptr<Dispatcher> inline_dispatcher();

inline constexpr int kMaxThreads = 4096;

// Runs on the caller and the process's one pool, with `threads` in all; 0 is choose_threads().
std::shared_ptr<Dispatcher> pool_dispatcher(int threads = 0);

// Binds each pool thread to a core of its own, or frees them again. Callers are never bound.
void pin_pool_threads(bool pinned);

// Runs submitted work in order on a thread of its own, and that work's tasks on `inner`.
std::shared_ptr<Dispatcher> queue_dispatcher(std::shared_ptr<Dispatcher> inner = pool_dispatcher());

// For tests: counts what passes through to `inner`, and throws on a dispatch from inside a task
// or on a kernel that runs outside one.
class CheckingDispatcher : public Dispatcher {
 public:
  explicit CheckingDispatcher(std::shared_ptr<Dispatcher> inner = inline_dispatcher());

  int64_t dispatches() const { return dispatches_; }
  int64_t tasks() const { return tasks_; }
  int64_t kernel_tasks() const { return kernel_tasks_; }

  int threads() const override { return inner_->threads(); }
  void submit(const std::function<void()>& work) override { inner_->submit(work); }
  void sync() override { inner_->sync(); }
  bool is_asynchronous() const override { return inner_->is_asynchronous(); }
  void note_kernel() override;

 protected:
  void dispatch(int64_t tasks, TaskRef task) override;

 private:
  std::shared_ptr<Dispatcher> inner_;
  std::atomic<int64_t> dispatches_{0};
  std::atomic<int64_t> tasks_{0};
  std::atomic<int64_t> kernel_tasks_{0};
};

}  // namespace corten
#pragma GCC visibility pop
