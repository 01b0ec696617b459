// The executor's interpreter.
#include "runtime/executor.h"

#include "base/arithmetic.h"

namespace corten::runtime {

// So that the series of two operators without a seed do not meet.
constexpr int64_t kDrawsApart = int64_t{1} << 36;

void Executor::run() {
  if (!bound_) fail(ErrorKind::kInternal, "the executor was run before its dimensions were bound");
  for (int64_t step = 0; has_moved_ && step < step_count_; ++step) {
    if (!steps_[step].is_late) find_addresses(step);
  }
  has_moved_ = false;
  host::FloatMode mode;
  if (!is_straight_ || watcher_ != nullptr) {
    execute(program_.run_code, mode);
    return;
  }
  for (int64_t step = 0; step < step_count_; ++step) run_step(step, mode);
}

void Executor::execute(std::span<const Instruction> code, host::FloatMode& mode) {
  int64_t* const r = registers_;
  for (size_t next = 0; next < code.size();) {
    const Instruction& instruction = code[next++];
    const auto& [opcode, a, b, c, d] = instruction;
    switch (opcode) {
      case Opcode::kMove: r[a] = r[b]; break;
      case Opcode::kAdd: r[a] = checked_add(r[b], r[c]); break;
      case Opcode::kMul: r[a] = checked_mul(r[b], r[c]); break;
      case Opcode::kFloorDiv: r[a] = floor_div(r[b], r[c]); break;
      case Opcode::kMin: r[a] = std::min(r[b], r[c]); break;
      case Opcode::kMax: r[a] = std::max(r[b], r[c]); break;
      case Opcode::kLess: r[a] = r[b] < r[c] ? 1 : 0; break;
      case Opcode::kEqual: r[a] = r[b] == r[c] ? 1 : 0; break;
      case Opcode::kSelect: r[a] = r[b] != 0 ? r[c] : r[d]; break;
      case Opcode::kCheck:
        if (r[a] == 0) fail_check(instruction);
        break;
      case Opcode::kRead: {
        const Operand& operand = program_.operands[b];
        const BufferState& buffer = buffers_[operand.buffer];
        if (r[operand.offset] < 0 || r[operand.offset] >= buffer.bytes / 8) {
          fail(ErrorKind::kInvalidModel, "the program reads a size from outside its buffer");
        }
        r[a] = kernels::as<int64_t>(buffer.base)[r[operand.offset]];
        break;
      }
      case Opcode::kDraw:
        r[a] = checked_add(r[a] == 0 && b != 0 ? entropy_ + a * kDrawsApart : r[a], 1);
        break;
      case Opcode::kJumpIfZero:
        if (r[b] == 0) next = a;
        spend(10);
        break;
      case Opcode::kReserve: reserve_slot(instruction); break;
      case Opcode::kRun:
        if (watcher_ != nullptr) watcher_->starting();
        run_step(a, mode);
        if (watcher_ != nullptr) watcher_->finished(a);
        break;
    }
  }
}

void Executor::poll() {
  constexpr int64_t kPatience = 1'000'000;
  patience_ = kPatience;
  if (should_stop_ && should_stop_()) fail(ErrorKind::kCancelled, "the call was cancelled");
}

void Executor::fail_check(const Instruction& check) const {
  std::string message;
  for (const MessagePart& part : program_.messages.subspan(check.b, check.c)) {
    message += program_.text_of(part.text);
    if (part.value >= 0) message += cat(registers_[part.value]);
  }
  fail(ErrorKind::kShape, message);
}

// Its memory is about to move, and a damaged program could still name the buffers that were there.
void Executor::forget_slot(int64_t slot) {
  for (size_t index = 0; index < program_.buffers.size(); ++index) {
    if (program_.buffers[index].in_slot() && program_.buffers[index].place == slot) {
      buffers_[index] = {};
    }
  }
}

void Executor::reserve_slot(const Instruction& instruction) {
  BufferState& buffer = buffers_[instruction.a];
  Block& slot = slots_[program_.buffers[instruction.a].place];
  const int64_t bytes = std::max<int64_t>(registers_[instruction.b], 0);
  const int64_t kept_bytes = instruction.c != 0 ? buffer.bytes : 0;
  if (bytes > slot.bytes) forget_slot(program_.buffers[instruction.a].place);
  grow(slot, bytes, kept_bytes);
  buffer = {slot.memory.get(), bytes, 0};
}

// Returns the scratch.
std::byte* Executor::prepare_late_step(int64_t index) {
  if (!steps_[index].is_planned) plan(index);
  find_addresses(index);
  const int64_t bytes = checked_mul(steps_[index].work.scratch_bytes, threads_);
  grow(slots_.back(), bytes);
  return slots_.back().memory.get();
}

void Executor::dispatch(const StepState& step, int64_t first_task, std::byte* scratch,
                        int64_t scratch_stride) const {
  Dispatcher& dispatcher = *setting_.dispatcher;
  dispatcher.parallel_for(step.work.tasks, [&](int64_t task, int worker) {
    if (worker < 0 || worker >= threads_) {
      throw kernels::Failure{
          ErrorKind::kInvalidArgument,
          cat("a dispatcher of ", threads_, " threads gave the worker number ", worker)};
    }
    dispatcher.note_kernel();
    host::FloatMode workers_mode;
    workers_mode.set(step.work.flush_subnormals);
    step.run(step.plan, step.data, first_task + task, scratch + worker * scratch_stride);
  });
}

inline void Executor::run_step(int64_t index, host::FloatMode& mode) {
  const StepState& state = steps_[index];
  const bool is_late = state.is_late;
  spend(state.effort);
  std::byte* const scratch =
      or_placeholder(is_late ? prepare_late_step(index) : scratch_.memory.get(), 0);
  mode.set(state.work.flush_subnormals);
  int64_t first_task = 0;
  if (state.work.operations > 0) {
    if (state.work.reverses && last_product_ == index) first_task = state.work.tasks;
    last_product_ = first_task == 0 ? index : -1;
  }
  try {
    if (setting_.dispatcher != nullptr) {
      dispatch(state, first_task, scratch, is_late ? state.work.scratch_bytes : scratch_bytes_);
      return;
    }
    for (int64_t task = 0; task < state.work.tasks; ++task) {
      state.run(state.plan, state.data, first_task + task, scratch);
    }
  } catch (const kernels::Failure& failure) {
    fail_step(index, failure);
  }
}

void Executor::fail_step(int64_t index, const kernels::Failure& failure) const {
  const Step& step = program_.steps[index];
  fail(failure.kind, program_.text_of(step.origin.count > 0 ? step.origin : step.label), ": ",
       failure.message);
}

}  // namespace corten::runtime
