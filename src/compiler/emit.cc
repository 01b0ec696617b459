#include "compiler/emit.h"

#include "base/mapping.h"
#include "compiler/memory_plan.h"
#include "compiler/registers.h"

namespace corten::compiler {
namespace {

using runtime::Opcode;
using runtime::Planning;
using runtime::Range;
using Kind = BufferInfo::Kind;

bool is_late(Dim value) { return value.facts().late; }

class Emitter {
 public:
  explicit Emitter(const Schedule& schedule)
      : schedule_(schedule), memory_(plan_memory(schedule)), constants_(schedule) {}

  Image emit(const graph::Declarations& declared, int64_t memory_limit,
             const ReleaseSources& release) {
    expect_within_limit("the weights", constants_.bytes(), memory_limit);
    const auto& [inputs, outputs, overridable, fields, properties] = declared;
    // The inputs' symbols come first, so they get the lowest registers.
    for (const Place& input : schedule_.inputs) {
      for (const Dim size : input.dims) {
        if (!size.is_constant()) registers_.of(size);
      }
    }
    header_.input_symbols = std::ssize(registers_.initial_values);
    registers_.of(0);
    for (size_t index = 0; index < inputs.size(); ++index) {
      inputs_.push_back(port(schedule_.inputs[index], inputs[index]));
    }
    for (const Action& action : schedule_.actions) {
      std::visit([&](const auto& entry) { add(entry); }, action);
    }
    for (size_t index = 0; index < outputs.size(); ++index) {
      outputs_.push_back(port(schedule_.outputs[index], outputs[index]));
    }
    for (const auto& [signature, type] : overridable) {
      overridable_.push_back({text(signature.name),
                              static_cast<int64_t>(type),
                              0,
                              {std::ssize(axes_), std::ssize(signature.axes)},
                              0,
                              0});
      for (const auto& [size, name] : signature.axes) {
        axes_.push_back({0, size, size, size, text(name)});
      }
    }
    for (const auto& [key, value] : fields) notes_.push_back({text(key), text(value), 0});
    for (const auto& [key, value] : properties) notes_.push_back({text(key), text(value), 1});
    for (const Growth& growth : schedule_.growths) {
      inputs_[growth.input].grows_into = static_cast<int64_t>(growth.output);
      for (runtime::Port* end : {&inputs_[growth.input], &outputs_[growth.output]}) {
        end->growing_axis = growth.axis;
        end->capacity = registers_.of(growth.capacity);
      }
    }
    for (int index = 0; index < std::ssize(schedule_.buffers); ++index) {
      buffers_.push_back(buffer(index));
    }
    for (runtime::Instruction& instruction : registers_.run_code) {
      if (instruction.opcode == Opcode::kJumpIfZero) instruction.a = labels_.at(instruction.a);
    }
    return assemble(release);
  }

 private:
  template <class Values>
  Range list(const Values& values) {
    const Range range{std::ssize(lists_), std::ssize(values)};
    lists_.insert(lists_.end(), values.begin(), values.end());
    return range;
  }

  Range register_list(const std::vector<Dim>& values) {
    std::vector<int64_t> numbers;
    for (const Dim value : values) numbers.push_back(registers_.of(value));
    return list(numbers);
  }

  Range text(std::string_view words) {
    const auto [found, is_new] = texts_.emplace(words, Range{std::ssize(text_), std::ssize(words)});
    if (is_new) text_ += words;
    return found->second;
  }

  int64_t operand(const Place& place) {
    if (place.rank() > kernels::kMaxAxes) {
      fail(ErrorKind::kUnsupported, "an operation needs more than ", kernels::kMaxAxes, " axes");
    }
    operands_.push_back({place.buffer, static_cast<int64_t>(place.type),
                         registers_.of(place.offset), register_list(place.dims),
                         register_list(place.strides)});
    return std::ssize(operands_) - 1;
  }

  runtime::Port port(const Place& place, const graph::Signature& signature) {
    const Range axes{std::ssize(axes_), place.rank()};
    const bool is_declared = std::ssize(signature.axes) == place.rank();
    for (int axis = 0; axis < place.rank(); ++axis) {
      const Dim size = place.dims[axis];
      std::string name = is_declared ? signature.axes[axis].name : "";
      if (const graph::Atom* atom = size.atom();
          !is_declared && atom != nullptr && !atom->facts.late) {
        name = atom->name;
      }
      axes_.push_back({registers_.of(size), size.is_constant() ? size.constant() : -1,
                       size.facts().sample, size.facts().high, text(name)});
    }
    return {text(signature.name),
            static_cast<int64_t>(place.type),
            place.buffer,
            axes,
            registers_.of(signature.rank.value_or(place.rank())),
            static_cast<int64_t>(signature.kind)};
  }

  runtime::Buffer buffer(int index) {
    const ScheduledBuffer& buffer = schedule_.buffers[index];
    const bool is_used = buffer.first_use >= 0 || buffer.kind == Kind::kEntryParameter;
    const auto size =
        is_used ? std::clamp<int64_t>(buffer.bytes.facts().sample, 0, INT64_MAX / 4) : 0;
    const BufferInfo info = buffer.kind == Kind::kConstant ? BufferInfo::constant(size)
                            : buffer.kind == Kind::kTemporary
                                ? BufferInfo::temporary(size)
                                : BufferInfo::entry_parameter(size, buffer.parameter);
    const bool in_arena = is_used && buffer.kind == Kind::kTemporary && !buffer.in_slot();
    return {info.encode(), registers_.of(in_arena ? buffer.bytes : 0),
            buffer.kind == Kind::kConstant ? constants_.offset_of(index) : memory_.slot[index],
            list(memory_.below[index])};
  }

  void add(const action::Run& run) {
    std::vector<Dim> sizes = run.params;
    bool may_move = false;
    const Range operands{std::ssize(operands_), std::ssize(run.operands)};
    for (const Place& place : run.operands) {
      operand(place);
      const ScheduledBuffer& buffer = schedule_.buffers[place.buffer];
      may_move |= is_late(place.offset) || is_late(buffer.bytes);
      sizes.insert(sizes.end(), place.dims.begin(), place.dims.end());
      sizes.insert(sizes.end(), place.strides.begin(), place.strides.end());
      may_move |=
          registers_.is_nested() && !(place.offset.is_constant() && buffer.bytes.is_constant());
    }
    // Inside a region, sizes are valid only if the checks there have passed.
    const bool is_conditional = registers_.is_nested() && !graph::constants_of(sizes);
    const Planning planning = std::ranges::any_of(sizes, is_late) ? Planning::kAtEachRun
                              : may_move || is_conditional        ? Planning::kAtFirstRun
                                                                  : Planning::kAtBind;
    const bool has_node = run.node != nullptr;
    std::vector<std::string_view> absorbed;
    for (const Node* node : {run.earlier, run.node}) {
      if (node == nullptr) continue;
      if (node == run.earlier) absorbed.push_back(node->origin);
      absorbed.insert(absorbed.end(), node->absorbed.begin(), node->absorbed.end());
    }
    steps_.push_back({run.kernel, operands, register_list(run.params), planning, text(run.label),
                      text(has_node ? run.node->origin : ""),
                      text(join(absorbed, std::string_view("\0", 1)))});
    registers_.run_code.push_back({Opcode::kRun, std::ssize(steps_) - 1});
  }

  void add(const action::Check& check) {
    const int64_t first = std::ssize(messages_);
    bool is_in_run = registers_.is_nested() || check.condition.facts().late;
    std::string words;
    for (const auto& part : check.message) {
      const Dim* value = std::get_if<Dim>(&part);
      if (value == nullptr || value->is_constant()) {
        words += std::visit([](const auto& piece) { return cat(piece); }, part);
      } else if (value->facts().late && !is_in_run) {
        words += "?";
      } else {
        messages_.push_back({text(std::exchange(words, "")), registers_.of(*value)});
      }
    }
    messages_.push_back({text(words), -1});
    const int64_t condition = registers_.of(check.condition);
    (is_in_run ? registers_.run_code : registers_.bind_code)
        .push_back({Opcode::kCheck, condition, first, std::ssize(messages_) - first});
  }

  void add(const action::Read& read) {
    instruct({Opcode::kRead, registers_.of(read.symbol), operand(read.element)});
  }

  void add(const op::Draw& draw) {
    instruct({Opcode::kDraw, registers_.of(draw.symbol), draw.is_seeded ? 0 : 1});
  }

  void add(const action::Assign& assign) {
    std::vector<runtime::Instruction> moves;
    for (const auto& [symbol, value] : assign.symbols_and_values) {
      const int64_t held = registers_.fresh();
      instruct({Opcode::kMove, held, registers_.of(value)});
      moves.push_back({Opcode::kMove, registers_.of(symbol), held});
    }
    for (const runtime::Instruction& move : moves) instruct(move);
  }

  void add(const action::Reserve& reserve) {
    instruct({Opcode::kReserve, reserve.buffer, registers_.of(reserve.bytes),
              reserve.keep_contents ? 1 : 0});
  }
  void add(const action::Label& label) { labels_[label.id] = std::ssize(registers_.run_code); }
  void add(const action::JumpUnless& jump) {
    instruct({Opcode::kJumpIfZero, jump.label, registers_.of(jump.condition)});
  }
  void add(const action::Enter& /*enter*/) { registers_.enter(); }
  void add(const action::Leave& /*leave*/) { registers_.leave(); }
  void instruct(const runtime::Instruction& instruction) {
    registers_.run_code.push_back(instruction);
  }

  std::optional<int64_t> bound_slot_bytes() const {
    std::vector<int64_t> largest(memory_.slots);
    for (size_t index = 0; index < schedule_.buffers.size(); ++index) {
      if (const int slot = memory_.slot[index]; slot >= 0) {
        largest[slot] = std::max(largest[slot], schedule_.buffers[index].bytes.facts().high);
      }
    }
    int64_t total = 0;
    for (const int64_t bytes : largest) {
      if (bytes >= graph::kMaxAxisSize - total) return std::nullopt;
      total += round_up(bytes, kAlignment);
    }
    return total;
  }

  Image assemble(const ReleaseSources& release) {
    std::vector<std::byte> tables(sizeof(header_));
    const auto append = [&](const auto& table) {
      const Range range{std::ssize(tables), std::ssize(table)};
      const Bytes bytes = std::as_bytes(std::span(table));
      tables.insert(tables.end(), bytes.begin(), bytes.end());
      return range;
    };
    header_.registers = append(registers_.initial_values);
    header_.lists = append(lists_);
    header_.bind_code = append(registers_.bind_code);
    header_.run_code = append(registers_.run_code);
    header_.messages = append(messages_);
    header_.buffers = append(buffers_);
    header_.operands = append(operands_);
    header_.steps = append(steps_);
    header_.axes = append(axes_);
    header_.inputs = append(inputs_);
    header_.outputs = append(outputs_);
    header_.overridable = append(overridable_);
    header_.notes = append(notes_);
    header_.arena_order =
        append(std::vector<int64_t>(memory_.arena_order.begin(), memory_.arena_order.end()));
    header_.text = append(text_);
    header_.constants = {round_up(std::ssize(tables), kAlignment), constants_.bytes()};
    header_.slots = memory_.slots;
    header_.arena_bytes = memory_.arena_bytes;
    header_.live_bytes = memory_.live_bytes;
    std::memcpy(tables.data(), &header_, sizeof(header_));

    Image image;
    image.size = checked_add(header_.constants.begin, header_.constants.count);
    image.memory = allocate(default_allocator(), image.size);
    if (image.size < kHugePageBytes) {
      std::fill_n(image.memory.get(), image.size, std::byte{0});  // mapped pages are zero
    } else {
      populate_pages(image.memory.get(), image.size);
    }
    std::ranges::copy(tables, image.memory.get());
    image.constants = constants_.write(image.memory.get() + header_.constants.begin, release);
    for (StoredConstant& constant : image.constants) constant.offset += header_.constants.begin;
    for (const runtime::Step& step : steps_) image.kernels.insert(step.kernel);
    image.map_ops = schedule_.map_ops;
    image.slot_bytes = bound_slot_bytes();
    return image;
  }

  const Schedule& schedule_;
  MemoryPlan memory_;
  ConstantLayout constants_;
  Registers registers_;
  runtime::Header header_{};
  std::vector<int64_t> lists_;
  std::vector<runtime::MessagePart> messages_;
  std::vector<runtime::Buffer> buffers_;
  std::vector<runtime::Operand> operands_;
  std::vector<runtime::Step> steps_;
  std::vector<runtime::Axis> axes_;
  std::vector<runtime::Port> inputs_;
  std::vector<runtime::Port> outputs_;
  std::vector<runtime::Port> overridable_;
  std::vector<runtime::Note> notes_;
  std::string text_;
  std::map<std::string, Range> texts_;
  std::map<int64_t, int64_t> labels_;
};

}  // namespace

Image emit_program(const Schedule& schedule, const graph::Declarations& declared,
                   int64_t memory_limit, const ReleaseSources& release) {
  return Emitter(schedule).emit(declared, memory_limit, release);
}

}  // namespace corten::compiler
