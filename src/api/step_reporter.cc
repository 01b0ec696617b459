#include "api/step_reporter.h"

namespace corten {

void StepReporter::finished(int64_t step) {
  run_.end = std::chrono::steady_clock::now();
  run_.step = step;
  run_.tasks = executor_.work_of(step).tasks;
  run_.operations = executor_.work_of(step).operations;
  run_.operands.clear();
  run_.arena.clear();
  const runtime::Range operands = program_.steps[step].operands;
  for (int64_t index = operands.begin; index < operands.begin + operands.count; ++index) {
    const kernels::View view = executor_.view_of(index);
    Tensor& tensor = run_.operands.emplace_back();
    if (view.rank <= kMaxRank) {
      tensor = Tensor(view.type, executor_.address_of(index),
                      Extents(std::span(view.dims).first(view.rank)),
                      Extents(std::span(view.strides).first(view.rank)));
    }
    const int64_t number = program_.operands[index].buffer;
    const runtime::Buffer& buffer = program_.buffers[number];
    if (buffer.kind() == BufferInfo::Kind::kTemporary && !buffer.in_slot()) {
      const runtime::Range extent = executor_.extent_of(number);
      run_.arena.push_back({static_cast<size_t>(number), extent.begin, extent.count});
    }
  }
  observer_(run_);
}

}  // namespace corten
