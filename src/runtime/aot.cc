#include "corten/aot.h"

#include <optional>

#include "runtime/aot_model.h"
#include "runtime/executor.h"

namespace corten {
namespace runtime {

std::vector<BufferInfo> aot_buffer_table(const Program& program, const corten_aot_model& model) {
  std::vector<BufferInfo> table;
  for (const Port& input : program.inputs) {
    table.push_back(BufferInfo::decode(program.buffers[input.buffer].info));
  }
  for (const Port& output : program.outputs) {
    const Buffer& buffer = program.buffers[output.buffer];
    table.push_back(
        BufferInfo::temporary(buffer.in_slot() ? 0 : BufferInfo::decode(buffer.info).size()));
  }
  table.push_back(BufferInfo::temporary(
      checked_add(model.temporary_bytes + model.scratch_bytes, model.data_bytes)));
  return table;
}

}  // namespace runtime

namespace {

// Hands out an instance's working memory from front to back.
class FixedWorkspace final : public MemoryPolicy {
 public:
  Memory acquire(MemoryUse /*use*/, size_t bytes,
                 const std::shared_ptr<Allocator>& allocator) override {
    if (bytes <= room.size() - used) {
      return {Memory(), room.data() + std::exchange(used, used + bytes)};
    }
    if (may_allocate) return allocate(allocator, bytes);
    fail(ErrorKind::kOutOfMemory, "the run needs more than the ", room.size(),
         " bytes of working memory that the model was compiled with; raise --data-bytes");
  }

  std::span<std::byte> room;
  size_t used = 0;
  size_t kept = 0;            // what lasts from run to run
  bool may_allocate = false;  // for the scratch of further threads
};

template <class Values>
auto& checked_at(Values& values, int index, const char* what) {
  if (index < 0 || index >= std::ssize(values)) {
    fail(ErrorKind::kInvalidArgument, "there is no ", what, " ", index, "; the model has ",
         values.size());
  }
  return values[index];
}

int index_of(const runtime::Program& program, std::span<const runtime::Port> ports,
             std::string_view name) {
  const auto found = std::ranges::find(
      ports, name, [&](const runtime::Port& port) { return program.text_of(port.name); });
  return found == ports.end() ? -1 : static_cast<int>(found - ports.begin());
}

}  // namespace

struct CompiledFunction::State {
  struct Slot {
    std::byte* data;
    Extents shape;
  };

  State(const corten_aot_model& compiled, AllocMode mode, void* arena, size_t arena_bytes)
      : model(compiled),
        program(Bytes(model.program, model.program_bytes)),
        table(runtime::aot_buffer_table(program, model)) {
    const BlockOptions options{.entry_parameters = mode == AllocMode::kArgsResultsAndTemps,
                               .mark_initialized = true};
    const size_t needed = BufferBlock::bytes_needed(table, options);
    if (arena != nullptr && arena_bytes < needed) {
      fail(ErrorKind::kInvalidArgument, "the arena has ", arena_bytes, " bytes; the model needs ",
           needed);
    }
    block = arena != nullptr
                ? BufferBlock(table, options, Memory(Memory(), static_cast<std::byte*>(arena)))
                : BufferBlock(table, options);
    // Touched now, so that the first run takes no page faults here.
    std::fill_n(block.data(), block.bytes(), std::byte{0});
    size_t entry = 0;
    for (const runtime::Port& port : program.inputs) {
      args.push_back({block[entry++], program.sample_shape(port)});
    }
    for (const runtime::Port& port : program.outputs) {
      results.push_back({block[entry++], program.sample_shape(port)});
    }
    workspace.room = {block[entry], table[entry].size()};
    start_executor();
  }

  void start_executor() {
    changed = true;
    workspace.used = 0;
    workspace.may_allocate = dispatcher != nullptr;
    executor.emplace(program, runtime::Executor::Setting{&model.catalog,
                                                         kernels::isa_of(best_capability()),
                                                         dispatcher.get(),
                                                         {default_allocator(), &workspace},
                                                         host::dot_products(best_capability())});
    executor->reserve(model.temporary_bytes, model.scratch_bytes);
    workspace.kept = workspace.used;
  }

  void bind() {
    for (size_t index = 0; index < args.size(); ++index) {
      if (args[index].data == nullptr && table[index].size() > 0) {
        fail(ErrorKind::kInvalidArgument, "argument '", program.text_of(program.inputs[index].name),
             "' has not been set");
      }
      executor->set_input(index, args[index].shape, args[index].data);
    }
    executor->bind();
    for (size_t index = 0; index < results.size(); ++index) {
      if (executor->is_late(index)) continue;
      Slot& result = results[index];
      result.shape = executor->output_shape(index);
      if (std::cmp_greater(executor->output_bytes(index), table[args.size() + index].size())) {
        fail(ErrorKind::kShape, "result ", index, " has shape ", result.shape,
             ", which is larger than at the maximum shapes");
      }
      executor->set_output(
          index, {static_cast<std::byte*>(result.data), table[args.size() + index].size()});
    }
    changed = false;
  }

  void run() {
    if (model.data_bytes > 0) {
      executor->release_slots();
      workspace.used = workspace.kept;
    }
    if (changed) {
      // Also if it throws: what a bind takes, it keeps.
      const auto keep = [](FixedWorkspace* space) { space->kept = space->used; };
      const std::unique_ptr<FixedWorkspace, decltype(keep)> keeper(&workspace, keep);
      bind();
    }
    executor->run();
    for (size_t index = 0; program.header.slots > 0 && index < results.size(); ++index) {
      if (!executor->is_late(index)) continue;
      results[index] = {const_cast<std::byte*>(executor->late_output(index)),
                        executor->output_shape(index)};
    }
  }

  const corten_aot_model& model;
  runtime::Program program;
  std::vector<BufferInfo> table;
  BufferBlock block;
  std::vector<Slot> args;
  std::vector<Slot> results;
  FixedWorkspace workspace;
  std::shared_ptr<Dispatcher> dispatcher;
  std::optional<runtime::Executor> executor;
  bool changed = true;
  std::array<char, 512> error{};
};

CompiledFunction::CompiledFunction(const corten_aot_model& model, AllocMode mode, void* arena,
                                   size_t arena_bytes)
    : state_(std::make_unique<State>(model, mode, arena, arena_bytes)) {}

CompiledFunction::CompiledFunction(CompiledFunction&&) noexcept = default;
CompiledFunction& CompiledFunction::operator=(CompiledFunction&&) noexcept = default;
CompiledFunction::~CompiledFunction() = default;

bool CompiledFunction::Run() noexcept {
  auto& error = state_->error;
  try {
    if (!state_->executor) state_->start_executor();  // set_dispatcher failed
    state_->run();
    error[0] = '\0';
    return true;
  } catch (const std::exception& failure) {
    error[std::string_view(failure.what()).copy(error.data(), error.size() - 1)] = '\0';
    return false;
  }
}

const char* CompiledFunction::error_msg() const { return state_->error.data(); }

void CompiledFunction::set_dispatcher(std::shared_ptr<Dispatcher> dispatcher) {
  state_->dispatcher = std::move(dispatcher);
  state_->start_executor();
}

int CompiledFunction::num_args() const { return static_cast<int>(state_->args.size()); }
int CompiledFunction::num_results() const { return static_cast<int>(state_->results.size()); }

int CompiledFunction::LookupArgIndex(std::string_view name) const {
  return index_of(state_->program, state_->program.inputs, name);
}
int CompiledFunction::LookupResultIndex(std::string_view name) const {
  return index_of(state_->program, state_->program.outputs, name);
}

void* CompiledFunction::arg_data(int index) const {
  return checked_at(state_->args, index, "argument").data;
}
const Extents& CompiledFunction::arg_shape(int index) const {
  return checked_at(state_->args, index, "argument").shape;
}
void* CompiledFunction::result_data(int index) const {
  return checked_at(state_->results, index, "result").data;
}
const Extents& CompiledFunction::result_shape(int index) const {
  return checked_at(state_->results, index, "result").shape;
}

void CompiledFunction::set_arg_data(int index, const void* data) {
  checked_at(state_->args, index, "argument").data =
      static_cast<std::byte*>(const_cast<void*>(data));
  state_->changed = true;
}

void CompiledFunction::set_arg_shape(int index, const Extents& shape) {
  checked_at(state_->args, index, "argument").shape = shape;
  state_->changed = true;
}

}  // namespace corten
