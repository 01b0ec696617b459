// Runs a program. It infers nothing: it executes integer code, places buffers and calls kernels.
#pragma once

#include <vector>

#include <functional>
#include "corten/dispatcher.h"
#include "device/memory.h"
#include "host/float_mode.h"
#include "runtime/program.h"

namespace corten::runtime {

// Serves one call at a time. Once its memory has grown to fit, a call allocates nothing.
class Executor {
 public:
  struct Setting {
    const kernels::Catalog* catalog = nullptr;
    kernels::Isa isa = kernels::Isa::kPlain;
    Dispatcher* dispatcher = nullptr;  // null runs everything on the calling thread
    MemorySource memory{};
    host::DotProducts dots{};
    int64_t memory_limit = 0;  // for its own memory and the outputs together; 0 is none
  };

  // Is told of each step that runs.
  class Watcher {
   public:
    virtual ~Watcher() = default;
    virtual void starting() = 0;
    virtual void finished(int64_t step) = 0;
  };

  // The program and what `setting` points to outlive the executor.
  Executor(const Program& program, Setting setting);

  // A call: set_input for every input, bind, set_output for every output that is not late, run.
  // Inputs and outputs are dense, and no output overlaps another or an input. Their extents come
  // from
  // the caller alone, so no program reaches past them.
  void set_input(size_t input, const Extents& shape, const void* data);
  void bind();
  void set_output(size_t output, std::span<std::byte> room);
  void run();

  // Null ends the watching.
  void watch(Watcher* watcher) { watcher_ = watcher; }
  // For a watcher, of the step that has just finished. Operands are numbered as in the program.
  const kernels::Work& work_of(int64_t step) const { return steps_[step].work; }
  kernels::View view_of(int64_t operand);
  std::byte* address_of(int64_t operand) const { return addresses_[operand]; }
  // The offset and size of a buffer that lies in the arena.
  Range extent_of(int64_t buffer) const {
    return {buffers_[buffer].arena_offset, buffers_[buffer].bytes};
  }

  // As Context::set_interrupt.
  void set_interrupt(std::function<bool()> should_stop) { should_stop_ = std::move(should_stop); }

  // From now on, an input that grows and its output are the same memory, with this much room along
  // the axis. It does nothing for 0.
  void set_capacity(size_t input, int64_t capacity);

  // A late output's size depends on data. It stays in the executor's memory until the next call.
  bool is_late(size_t output) const {
    return program_.buffers[program_.outputs[output].buffer].in_slot();
  }
  const std::byte* late_output(size_t output) const;

  // Known after bind, or after run if the output is late.
  Extents output_shape(size_t output) const;
  int64_t output_bytes(size_t output) const { return dense_bytes(program_.outputs[output]); }

  // What the bound dimensions need; the scratch is per worker.
  int64_t arena_bytes() const { return arena_bytes_; }
  int64_t scratch_bytes() const { return scratch_bytes_; }

  // Takes this much now, so that later binds need not.
  void reserve(int64_t arena_bytes, int64_t scratch_bytes);

  // To be called between calls. Gives back large blocks of which recent calls have used little.
  void trim() {
    if (held_bytes_ > kAlwaysKept && ++calls_since_trim_ >= kCallsPerTrim) release_idle_blocks();
  }
  // Lets go of the memory whose size depends on data.
  void release_slots();

 private:
  static constexpr int64_t kAlwaysKept = 8 << 20;
  static constexpr int kCallsPerTrim = 8;

  struct Block {
    Memory memory;
    int64_t bytes = 0;
    int64_t wanted = 0;  // the most since the last trim
  };

  struct BufferState {
    std::byte* base;
    int64_t bytes;
    int64_t arena_offset;
  };

  // All that running a step reads, in one cache line.
  struct alignas(64) StepState {
    decltype(kernels::Kernel::run) run;
    void* plan;
    kernels::Data data;
    kernels::Work work;
    int32_t effort;  // roughly, in nanoseconds
    bool is_late;
    bool is_planned;
  };
  // The elements that an operand reaches, counted from its offset.
  struct OperandState {
    int64_t lowest;
    int64_t end;
  };

  void bind_input_shapes();
  void place_arena();
  int64_t dense_bytes(const Port& port) const;
  void grow(Block& block, int64_t bytes, int64_t kept_bytes = 0);
  void release(Block& block);
  void release_idle_blocks();

  void execute(std::span<const Instruction> code, host::FloatMode& mode);
  [[noreturn]] void fail_check(const Instruction& check) const;
  void forget_slot(int64_t slot);
  void reserve_slot(const Instruction& instruction);
  void plan_steps();
  bool has_new_sizes(const Step& step) const;
  void plan(int64_t step);
  void move_buffer(int64_t buffer, const void* base);
  void find_addresses(int64_t step);
  std::byte* prepare_late_step(int64_t step);

  // An empty buffer may have no memory, but kernels still do arithmetic on its address.
  std::byte* or_placeholder(std::byte* base, int64_t offset) const {
    return base != nullptr ? base + offset : state_.data();
  }
  void dispatch(const StepState& step, int64_t first_task, std::byte* scratch,
                int64_t scratch_stride) const;
  [[gnu::always_inline]] inline void run_step(int64_t step, host::FloatMode& mode);
  // Counts work, and asks `should_stop_` whenever enough has been done.
  void spend(int64_t effort) {
    patience_ -= effort;
    if (patience_ < 0) poll();
  }
  void poll();
  [[noreturn]] void fail_step(int64_t step, const kernels::Failure& failure) const;

  const Program& program_;
  Setting setting_;
  int threads_;
  int64_t step_count_;

  BufferBlock state_;  // holds the six arrays below, and the plans
  int64_t* registers_;
  BufferState* buffers_;
  StepState* steps_;
  OperandState* operands_;
  std::byte** addresses_;       // of the operands
  int64_t* planned_registers_;  // as they were when the steps were last planned

  std::vector<Extents> input_shapes_;
  std::vector<int64_t> capacities_;  // by input
  Watcher* watcher_ = nullptr;
  std::function<bool()> should_stop_;
  int64_t patience_ = 0;
  int64_t last_product_ = -1;  // the step that last read its weights forwards
  int64_t entropy_ = 0;        // for random numbers without a seed
  bool is_straight_ = false;   // the run code is each step in turn, all planned at binding
  bool bound_ = false;
  bool has_plans_ = false;  // that all go with planned_registers_
  bool has_moved_ = true;   // a buffer, since addresses_ was filled
  int64_t arena_bytes_ = 0;
  int64_t scratch_bytes_ = 0;
  int64_t held_bytes_ = 0;  // in the blocks below
  int64_t output_bytes_ = 0;
  int calls_since_trim_ = 0;
  Block arena_;
  Block scratch_;
  std::vector<Block> slots_;  // the last is the scratch of late steps
};

}  // namespace corten::runtime
