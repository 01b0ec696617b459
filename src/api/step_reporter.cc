#include "api/step_reporter.h"

namespace corten {
namespace {

int64_t touched_bytes(kernels::KernelId kernel, int64_t operand, const kernels::View& view,
                      const Tensor& output) {
  if (kernel == kernels::KernelId::kGather && operand == 1) return output.bytes();
  if ((kernel == kernels::KernelId::kWinograd || kernel == kernels::KernelId::kAxisWinograd) &&
      operand == 2) {
    return 0;  // the direct weights
  }
  int64_t bytes = view.count() > 0 ? size_of(view.type) : 0;
  for (int axis = 0; axis < view.rank; ++axis) {
    bytes *= view.strides[axis] != 0 ? view.dims[axis] : 1;
  }
  return bytes;
}

}  // namespace

void StepReporter::finished(int64_t step) {
  run_.end = std::chrono::steady_clock::now();
  run_.step = step;
  run_.tasks = executor_.work_of(step).tasks;
  run_.operations = executor_.work_of(step).operations;
  run_.operands.clear();
  run_.arena.clear();
  run_.bytes = run_.weight_bytes = 0;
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
    const int64_t bytes = std::min(
        touched_bytes(program_.steps[step].kernel, index - operands.begin, view, run_.operands[0]),
        executor_.extent_of(number).count);
    run_.bytes += bytes;
    if (buffer.kind() == BufferInfo::Kind::kConstant) run_.weight_bytes += bytes;
    if (buffer.kind() == BufferInfo::Kind::kTemporary && !buffer.in_slot()) {
      const runtime::Range extent = executor_.extent_of(number);
      run_.arena.push_back({static_cast<size_t>(number), extent.begin, extent.count});
    }
  }
  observer_(run_);
}

}  // namespace corten
