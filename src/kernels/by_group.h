// Runs a convolution that serves one group on each of several.
#pragma once

#include "kernels/kernel.h"

namespace corten::kernels {

// The operands and parameters are those of `OneGroup`, but with all the groups side by side along
// the input's channels, and along the first axis of every other operand.
template <class OneGroup>
class ByGroup {
 public:
  explicit ByGroup(const Request& request)
      : groups_(request.operands[0].dim(0)),
        operands_(request.operands.size()),
        one_(plan_first_group(request)),
        tasks_each_(one_.work().tasks) {}

  Work work() const {
    Work all = one_.work();
    all.tasks *= groups_;
    all.operations *= static_cast<double>(groups_);
    return all;
  }

  void run(Data data, int64_t task, std::byte* scratch) const {
    const auto [group, own_task] = std::div(task, tasks_each_);
    std::array<std::byte*, kMaxOperands> own;
    for (size_t operand = 0; operand < operands_; ++operand) {
      own[operand] = data[operand] + group * group_bytes_[operand];
    }
    one_.run(own.data(), own_task, scratch);
  }

 private:
  OneGroup plan_first_group(Request request) {
    expect(groups_ > 0);
    std::array<View, kMaxOperands> views;
    for (size_t operand = 0; operand < operands_; ++operand) {
      View& view = views[operand] = request.operands[operand];
      const int axis = operand == 1 ? view.rank - 1 : 0;
      expect(view.rank > 0 && view.dims[axis] % groups_ == 0);
      view.dims[axis] /= groups_;
      group_bytes_[operand] = view.dims[axis] * view.strides[axis] * size_of(view.type);
    }
    request.operands = std::span(views).first(operands_);
    // Whole groups are the cheapest to share out, as long as they go round.
    if (groups_ % request.threads == 0 || groups_ >= 4 * request.threads) request.threads = 1;
    return OneGroup(request);
  }

  int64_t groups_;
  size_t operands_;
  std::array<int64_t, kMaxOperands> group_bytes_;
  OneGroup one_;
  int64_t tasks_each_;
};

}  // namespace corten::kernels
