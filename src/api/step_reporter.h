// Tells a context's observer about each step.
#pragma once

#include "corten/model.h"
#include "runtime/executor.h"

namespace corten {

class StepReporter final : public runtime::Executor::Watcher {
 public:
  StepReporter(const runtime::Program& program, runtime::Executor& executor,
               std::function<void(const StepRun&)> observer)
      : program_(program), executor_(executor), observer_(std::move(observer)) {}

  void starting() override { run_.start = std::chrono::steady_clock::now(); }
  void finished(int64_t step) override;

 private:
  const runtime::Program& program_;
  runtime::Executor& executor_;
  std::function<void(const StepRun&)> observer_;
  StepRun run_{};
};

}  // namespace corten
