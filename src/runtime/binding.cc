// The executor's preparation: from input shapes to sizes, places and kernel plans.
#include <unistd.h>

#include "base/arithmetic.h"
#include "runtime/executor.h"

namespace corten::runtime {
namespace {

int64_t aligned(int64_t bytes) {
  return checked_add(bytes, kAlignment - 1) / kAlignment * kAlignment;
}

}  // namespace

Executor::Executor(const Program& program, Setting setting)
    : program_(program),
      setting_(std::move(setting)),
      threads_(setting_.dispatcher != nullptr ? setting_.dispatcher->threads() : 1),
      step_count_(std::ssize(program.steps)),
      input_shapes_(program.inputs.size()),
      capacities_(program.inputs.size()),
      slots_(program.header.slots + 1) {
  if (threads_ < 1 || threads_ > kMaxThreads) {
    fail(ErrorKind::kInvalidArgument, "the dispatcher reports ", threads_, " threads");
  }
  const auto kernel_of = [&](const Step& step) {
    const kernels::Kernel* kernel = setting_.catalog->kernels[static_cast<size_t>(step.kernel)];
    if (kernel == nullptr) {
      fail(ErrorKind::kInvalidModel, "the program needs a kernel that is not linked");
    }
    return kernel;
  };
  std::vector<BufferInfo> table = {
      BufferInfo::temporary(program.registers.size_bytes()),
      BufferInfo::temporary(program.buffers.size() * sizeof(BufferState)),
      BufferInfo::temporary(program.steps.size() * sizeof(StepState)),
      BufferInfo::temporary(program.operands.size() * sizeof(OperandState)),
      BufferInfo::temporary(program.operands.size() * sizeof(void*)),
      BufferInfo::temporary(program.registers.size_bytes())};
  const size_t first_plan = table.size();
  for (const Step& step : program.steps) {
    table.push_back(BufferInfo::temporary(kernel_of(step)->plan_bytes));
  }
  state_ = BufferBlock(table, {}, setting_.memory.allocator);
  registers_ = kernels::as<int64_t>(state_[0]);
  buffers_ = kernels::as<BufferState>(state_[1]);
  steps_ = kernels::as<StepState>(state_[2]);
  operands_ = kernels::as<OperandState>(state_[3]);
  addresses_ = kernels::as<std::byte*>(state_[4]);
  planned_registers_ = kernels::as<int64_t>(state_[5]);

  std::ranges::copy(program.registers, registers_);
  if (std::ranges::contains(program.run_code, Opcode::kDraw, &Instruction::opcode)) {
    uint64_t bits = 0;
    if (getentropy(&bits, sizeof(bits)) != 0) {
      fail(ErrorKind::kIo, "the system gives no random seed");
    }
    entropy_ = static_cast<int64_t>(bits >> 2);
  }
  is_straight_ = program.run_code.size() == program.steps.size();
  for (size_t index = 0; index < program.steps.size(); ++index) {
    const Step& step = program.steps[index];
    steps_[index] = {kernel_of(step)->run,
                     state_[first_plan + index],
                     addresses_ + step.operands.begin,
                     {},
                     0,
                     step.planning != Planning::kAtBind,
                     false};
    is_straight_ = is_straight_ && !steps_[index].is_late &&
                   program.run_code[index].opcode == Opcode::kRun &&
                   std::cmp_equal(program.run_code[index].a, index);
  }
  for (size_t index = 0; index < program.buffers.size(); ++index) {
    const Buffer& buffer = program.buffers[index];
    const BufferInfo info = BufferInfo::decode(buffer.info);
    buffers_[index] = {};
    if (info.kind() == BufferInfo::Kind::kConstant) {
      buffers_[index].base = const_cast<std::byte*>(program.constants.data()) + buffer.place;
      buffers_[index].bytes = static_cast<int64_t>(info.size());
    }
  }
}

void Executor::set_input(size_t input, const Extents& shape, const void* data) {
  move_buffer(program_.inputs[input].buffer, data);
  if (shape != input_shapes_[input]) {
    input_shapes_[input] = shape;
    bound_ = false;
  }
}

void Executor::set_output(size_t output, std::span<std::byte> room) {
  const int64_t buffer = program_.outputs[output].buffer;
  move_buffer(buffer, room.data());
  has_moved_ |= std::exchange(buffers_[buffer].bytes, std::ssize(room)) != std::ssize(room);
}

void Executor::move_buffer(int64_t buffer, const void* base) {
  has_moved_ |= base != buffers_[buffer].base;
  buffers_[buffer].base = static_cast<std::byte*>(const_cast<void*>(base));
}

void Executor::set_capacity(size_t input, int64_t capacity) {
  if (capacity == 0) return;
  registers_[program_.inputs[input].capacity] = capacities_[input] = capacity;
  bound_ = false;
}

// Also proves that each operand lies within its buffer.
void Executor::find_addresses(int64_t step) {
  const Range operands = program_.steps[step].operands;
  for (int64_t index = operands.begin; index < operands.begin + operands.count; ++index) {
    const Operand& operand = program_.operands[index];
    const BufferState& buffer = buffers_[operand.buffer];
    const auto [lowest, end] = operands_[index];
    const int64_t offset = end > 0 ? registers_[operand.offset] : 0;
    const int shift =
        std::countr_zero(static_cast<unsigned>(size_of(static_cast<DType>(operand.type))));
    if (offset < -lowest || offset > (buffer.bytes >> shift) - end) {
      fail_step(step, {ErrorKind::kInvalidModel, "an operand lies outside its buffer"});
    }
    addresses_[index] = or_placeholder(buffer.base, offset << shift);
  }
}

void Executor::bind() {
  if (bound_) return;
  bind_input_shapes();
  host::FloatMode mode;
  execute(program_.bind_code, mode);
  output_bytes_ = 0;
  for (size_t output = 0; output < program_.outputs.size(); ++output) {
    const Port& port = program_.outputs[output];
    if (!is_late(output)) {
      output_bytes_ = checked_add(output_bytes_, dense_bytes(port));
    }
  }
  place_arena();
  plan_steps();
  if (setting_.memory_limit > 0) {
    // What earlier shapes needed must not count against these.
    expect_within_limit("a call with these shapes",
                        checked_add(checked_add(arena_bytes_, output_bytes_),
                                    checked_mul(scratch_bytes_, threads_)),
                        setting_.memory_limit);
    release(arena_);
    release(scratch_);
    release_slots();
  }
  reserve(arena_bytes_, scratch_bytes_);
  bound_ = true;
}

// Only those whose sizes have changed: from one token to the next, few of a generator's do.
void Executor::plan_steps() {
  const bool had_plans = std::exchange(has_plans_, false);
  scratch_bytes_ = 0;
  for (int64_t step = 0; step < step_count_; ++step) {
    steps_[step].is_planned = false;
    if (steps_[step].is_late) continue;
    if (!had_plans || has_new_sizes(program_.steps[step])) plan(step);
    scratch_bytes_ = std::max(scratch_bytes_, steps_[step].work.scratch_bytes);
  }
  std::copy_n(registers_, program_.registers.size(), planned_registers_);
  has_plans_ = true;
}

bool Executor::has_new_sizes(const Step& step) const {
  const auto has_changed = [&](Range list) {
    return std::ranges::any_of(program_.list(list), [&](int64_t index) {
      return registers_[index] != planned_registers_[index];
    });
  };
  return has_changed(step.params) ||
         std::ranges::any_of(program_.operands.subspan(step.operands.begin, step.operands.count),
                             [&](const Operand& operand) {
                               return has_changed(operand.dims) || has_changed(operand.strides);
                             });
}

void Executor::bind_input_shapes() {
  const int64_t symbols = program_.header.input_symbols;
  std::fill_n(registers_, symbols, -1);
  for (size_t input = 0; input < program_.inputs.size(); ++input) {
    const Port& port = program_.inputs[input];
    const Extents& shape = input_shapes_[input];
    const auto refuse = [&](const auto&... reason) {
      fail(ErrorKind::kShape, "input '", program_.text_of(port.name), "' has shape ", shape,
           "; expected ", program_.declared_shape(port), reason...);
    };
    if (std::ssize(shape) != port.axes.count) refuse();
    const int64_t* size = shape.begin();
    for (const Axis& axis : program_.axes_of(port)) {
      int64_t& bound = registers_[axis.size];
      if (axis.size < symbols && bound < 0) {
        if (*size > axis.limit) {
          refuse(", where '", program_.text_of(axis.name), "' is at most ", axis.limit);
        }
        bound = *size;
      } else if (bound != *size) {
        if (axis.size >= symbols) refuse();
        refuse(", where an earlier axis of that name has made '", program_.text_of(axis.name), "' ",
               bound);
      }
      ++size;
    }
    int64_t& bytes = buffers_[port.buffer].bytes = size_of(static_cast<DType>(port.type));
    for (int64_t axis = 0; axis < port.axes.count; ++axis) {
      bytes = checked_mul(
          bytes, std::max(shape[axis], axis == port.growing_axis ? capacities_[input] : 0));
    }
  }
}

int64_t Executor::dense_bytes(const Port& port) const {
  int64_t bytes = size_of(static_cast<DType>(port.type));
  for (const Axis& axis : program_.axes_of(port)) bytes = checked_mul(bytes, registers_[axis.size]);
  return bytes;
}

// Replays the compiler's order: each buffer goes directly above those that it must not overlap.
void Executor::place_arena() {
  arena_bytes_ = 0;
  for (const int64_t index : program_.arena_order) {
    const Buffer& buffer = program_.buffers[index];
    BufferState& state = buffers_[index];
    // A size may be negative in a branch that these dimensions do not take.
    state.bytes = std::max<int64_t>(registers_[buffer.bytes], 0);
    state.arena_offset = 0;
    for (const int64_t below : program_.list(buffer.below)) {
      state.arena_offset =
          std::max(state.arena_offset,
                   aligned(checked_add(buffers_[below].arena_offset, buffers_[below].bytes)));
    }
    arena_bytes_ = std::max(arena_bytes_, aligned(checked_add(state.arena_offset, state.bytes)));
  }
}

void Executor::reserve(int64_t arena_bytes, int64_t scratch_bytes) {
  grow(arena_, arena_bytes);
  has_moved_ = true;
  for (const int64_t index : program_.arena_order) {
    buffers_[index].base = arena_.memory.get() + buffers_[index].arena_offset;
  }
  grow(scratch_, checked_mul(scratch_bytes, threads_));
}

void Executor::grow(Block& block, int64_t bytes, int64_t kept_bytes) {
  block.wanted = std::max(block.wanted, bytes);
  if (bytes <= block.bytes) return;
  const int64_t others = held_bytes_ - block.bytes + output_bytes_;
  expect_within_limit("the call", checked_add(others, bytes), setting_.memory_limit);
  // By half at least, so that sizes that creep up cause few allocations.
  int64_t capacity = block.bytes + block.bytes / 2;
  if (setting_.memory_limit > 0) capacity = std::min(capacity, setting_.memory_limit - others);
  capacity = aligned(std::max(bytes, capacity));
  if (kept_bytes == 0) release(block);
  Memory memory = setting_.memory.acquire(MemoryUse::kWorkspace, capacity);
  std::copy_n(block.memory.get(), std::min(kept_bytes, block.bytes), memory.get());
  held_bytes_ += capacity - block.bytes;
  block = {std::move(memory), capacity, bytes};
}

void Executor::release(Block& block) { held_bytes_ -= std::exchange(block, {}).bytes; }

void Executor::release_slots() {
  for (Block& slot : slots_) release(slot);
  for (size_t index = 0; index < program_.buffers.size(); ++index) {
    if (program_.buffers[index].in_slot()) buffers_[index] = {};
  }
}

void Executor::release_idle_blocks() {
  calls_since_trim_ = 0;
  const auto is_idle = [](Block& block, int64_t needed_now) {
    return block.bytes > 4 * std::exchange(block.wanted, needed_now) + kAlwaysKept / 8;
  };
  int idle = is_idle(arena_, arena_bytes_) ? 1 : 0;
  idle += is_idle(scratch_, scratch_bytes_ * threads_) ? 1 : 0;
  for (Block& slot : slots_) idle += is_idle(slot, 0) ? 1 : 0;
  if (idle == 0) return;
  release(arena_);
  release(scratch_);
  release_slots();
  bound_ = false;
}

kernels::View Executor::view_of(int64_t index) {
  const Operand& operand = program_.operands[index];
  kernels::View view{
      static_cast<DType>(operand.type), static_cast<int>(operand.dims.count), {}, {}};
  int64_t lowest = 0;
  int64_t past = 1;
  for (int axis = 0; axis < view.rank; ++axis) {
    view.dims[axis] = registers_[program_.lists[operand.dims.begin + axis]];
    view.strides[axis] = registers_[program_.lists[operand.strides.begin + axis]];
    kernels::expect(view.dims[axis] >= 0);
    // Kernels may then multiply a stride by a size, or by a small number.
    constexpr int64_t kFar = int64_t{1} << 54;
    const auto is_near = [](int64_t distance) { return distance < kFar && distance > -kFar; };
    if (view.dims[axis] <= 1 && !is_near(view.strides[axis])) view.strides[axis] = 0;
    const int64_t reach = checked_mul(view.dims[axis] - 1, view.strides[axis]);
    kernels::expect(is_near(reach));
    int64_t& end = reach < 0 ? lowest : past;
    end = checked_add(end, reach);
  }

  operands_[index] = view.count() == 0 ? OperandState{0, 0} : OperandState{lowest, past};
  return view;
}

void Executor::plan(int64_t index) {
  const Step& step = program_.steps[index];
  StepState& state = steps_[index];
  std::array<kernels::View, kernels::kMaxOperands> views;
  std::array<int64_t, kernels::kMaxParams> params;
  try {
    for (int64_t at = 0; at < step.operands.count; ++at) {
      views[at] = view_of(step.operands.begin + at);
    }
    std::ranges::transform(program_.list(step.params), params.begin(),
                           [&](int64_t param) { return registers_[param]; });
    state.work = {.tasks = 0};
    if (views[0].count() > 0) {
      state.work = setting_.catalog->kernels[static_cast<size_t>(step.kernel)]->plan(
          {std::span(views).first(step.operands.count), std::span(params).first(step.params.count),
           setting_.isa, threads_, setting_.catalog->map_routines, setting_.dots},
          state.plan);
    }
    state.effort = static_cast<int32_t>(std::min(
        1e9, 50 + 0.2 * static_cast<double>(views[0].count()) + 0.005 * state.work.operations));
    state.is_planned = step.planning != Planning::kAtEachRun;
  } catch (const kernels::Failure& failure) {
    fail_step(index, failure);
  }
}

Extents Executor::output_shape(size_t output) const {
  Extents shape;
  const Port& port = program_.outputs[output];
  for (const Axis& axis : program_.axes_of(port)) {
    const int64_t size = registers_[axis.size];
    if (std::ssize(shape) < registers_[port.rank] || size != 1) shape.push_back(size);
  }
  return shape;
}

const std::byte* Executor::late_output(size_t output) const {
  const Port& port = program_.outputs[output];
  if (dense_bytes(port) > buffers_[port.buffer].bytes) {
    fail(ErrorKind::kInvalidModel, "the program did not write output '",
         program_.text_of(port.name), "'");
  }
  return buffers_[port.buffer].base;
}

}  // namespace corten::runtime
