#include "runtime/program.h"

#include <vector>

#include "base/elements.h"
#include "corten/sequence.h"

namespace corten::runtime {
namespace {

using Kind = BufferInfo::Kind;

void verify(bool condition, const char* table) {
  if (!condition) fail(ErrorKind::kInvalidModel, "the program's ", table, " table is damaged");
}

template <class Table>
bool indexes(int64_t index, const Table& table) {
  return index >= 0 && index < std::ssize(table);
}

template <class Table>
bool within(Range range, const Table& table) {
  return range.begin >= 0 && range.count >= 0 && range.begin <= std::ssize(table) &&
         range.count <= std::ssize(table) - range.begin;
}

template <class Entry>
std::span<const Entry> table_at(Bytes image, Range range, const char* name) {
  verify(indexes(range.begin, std::span(image.data(), image.size() + 1)) &&
             range.begin % alignof(Entry) == 0 && range.count >= 0 &&
             static_cast<size_t>(range.count) <= (image.size() - range.begin) / sizeof(Entry),
         name);
  return {reinterpret_cast<const Entry*>(image.data() + range.begin),
          static_cast<size_t>(range.count)};
}

// The sizes that registers hold are checked later, by the executor and the kernels.
class Verifier {
 public:
  explicit Verifier(const Program& program) : program_(program) {}

  void check() const {
    const Program& p = program_;
    verify(within({0, p.header.input_symbols}, p.registers) &&
               within({0, p.header.slots}, p.buffers) && p.header.constants.begin % kAlignment == 0,
           "header");
    for (const Buffer& buffer : p.buffers) verify(is_sound(buffer), "buffer");
    for (const int64_t buffer : p.arena_order) {
      verify(indexes(buffer, p.buffers) && p.buffers[buffer].kind() == Kind::kTemporary &&
                 !p.buffers[buffer].in_slot(),
             "arena");
    }
    for (const Operand& operand : p.operands) verify(is_sound(operand), "operand");
    for (const Step& step : p.steps) verify(is_sound(step), "step");
    for (const MessagePart& part : p.messages) {
      verify(within(part.text, p.text) && part.value < std::ssize(p.registers), "message");
    }
    for (const Axis& axis : p.axes) {
      verify(is_register(axis.size) && within(axis.name, p.text), "axis");
    }
    for (const Port& port : p.inputs) verify(is_sound(port) && is_parameter(port), "input");
    for (const Port& port : p.outputs) {
      verify(is_sound(port) && (is_parameter(port) || p.buffers[port.buffer].in_slot()), "output");
    }
    std::vector<bool> is_taken(p.buffers.size());
    for (const auto ports : {p.inputs, p.outputs}) {
      for (const Port& port : ports) {
        verify(!is_parameter(port) || !is_taken[port.buffer], "port");
        is_taken[port.buffer] = true;
      }
    }
    for (const Port& port : p.overridable) verify(is_sound(port), "initializer");
    for (const Note& note : p.notes) {
      verify(within(note.key, p.text) && within(note.value, p.text), "note");
    }
    for (const auto ports : {p.inputs, p.outputs}) {
      for (size_t index = 0; index < ports.size(); ++index) {
        const auto kind = static_cast<PortKind>(ports[index].kind);
        verify(kind == PortKind::kTensor || kind == PortKind::kShapes || index + 1 < ports.size(),
               "port");
      }
    }
    for (const Instruction& instruction : p.bind_code) {
      verify(instruction.opcode <= Opcode::kCheck && is_sound(instruction), "bind code");
    }
    for (const Instruction& instruction : p.run_code) verify(is_sound(instruction), "run code");
  }

 private:
  bool is_register(int64_t index) const { return indexes(index, program_.registers); }
  bool is_parameter(const Port& port) const {
    return program_.buffers[port.buffer].kind() == Kind::kEntryParameter;
  }

  template <class Table>
  bool lists_entries_of(Range range, const Table& table, int64_t limit) const {
    return within(range, program_.lists) && range.count <= limit &&
           std::ranges::all_of(program_.list(range),
                               [&](int64_t index) { return indexes(index, table); });
  }

  bool is_sound(const Buffer& buffer) const {
    if (!is_register(buffer.bytes) ||
        !lists_entries_of(buffer.below, program_.buffers, INT64_MAX)) {
      return false;
    }
    if (buffer.kind() != Kind::kConstant) return buffer.place < program_.header.slots;
    return within({buffer.place, static_cast<int64_t>(buffer.info[0] / 4)}, program_.constants) &&
           buffer.place % sizeof(int64_t) == 0;
  }

  bool is_sound(const Operand& operand) const {
    return indexes(operand.buffer, program_.buffers) && dtype_from_code(operand.type) &&
           is_register(operand.offset) && operand.dims.count == operand.strides.count &&
           lists_entries_of(operand.dims, program_.registers, kernels::kMaxAxes) &&
           lists_entries_of(operand.strides, program_.registers, kernels::kMaxAxes);
  }

  bool is_sound(const Step& step) const {
    if (!indexes(static_cast<int64_t>(step.kernel), kernels::kKernelNames) ||
        !within(step.operands, program_.operands) || step.operands.count == 0 ||
        step.operands.count > kernels::kMaxOperands) {
      return false;
    }
    // The addresses of a step that is planned at binding are found once, but a slot may move.
    const auto may_move = [&](const Operand& operand) {
      return program_.buffers[operand.buffer].in_slot();
    };
    if (step.planning == Planning::kAtBind &&
        std::ranges::any_of(program_.operands.subspan(step.operands.begin, step.operands.count),
                            may_move)) {
      return false;
    }
    return program_.buffers[program_.operands[step.operands.begin].buffer].kind() !=
               Kind::kConstant &&
           lists_entries_of(step.params, program_.registers, kernels::kMaxParams) &&
           within(step.label, program_.text) && within(step.origin, program_.text) &&
           within(step.absorbed, program_.text);
  }

  bool is_sound(const Port& port) const {
    return within(port.name, program_.text) && dtype_from_code(port.type) &&
           indexes(port.buffer, program_.buffers) && within(port.axes, program_.axes) &&
           port.axes.count <= kMaxRank && is_register(port.rank) && is_register(port.capacity) &&
           port.growing_axis < port.axes.count && port.kind >= 0 &&
           port.kind <= static_cast<int64_t>(PortKind::kShapes);
  }

  bool is_sound(const Instruction& instruction) const {
    const auto& [opcode, a, b, c, d] = instruction;
    switch (opcode) {
      case Opcode::kCheck: return is_register(a) && within({b, c}, program_.messages);
      case Opcode::kRead: return is_register(a) && indexes(b, program_.operands);
      case Opcode::kDraw: return is_register(a);
      case Opcode::kJumpIfZero: return within({a, 0}, program_.run_code) && is_register(b);
      case Opcode::kReserve:
        return indexes(a, program_.buffers) && program_.buffers[a].in_slot() && is_register(b);
      case Opcode::kRun: return indexes(a, program_.steps);
      default:
        return opcode >= Opcode::kMove && opcode <= Opcode::kSelect && is_register(a) &&
               is_register(b) && is_register(c) && is_register(d);
    }
  }

  const Program& program_;
};

}  // namespace

Program::Program(Bytes bytes) : image(bytes) {
  verify(
      image.size() >= sizeof(Header) && reinterpret_cast<uintptr_t>(image.data()) % kAlignment == 0,
      "header");
  header = load<Header>(image.data());
  registers = table_at<int64_t>(image, header.registers, "register");
  lists = table_at<int64_t>(image, header.lists, "list");
  bind_code = table_at<Instruction>(image, header.bind_code, "bind code");
  run_code = table_at<Instruction>(image, header.run_code, "run code");
  messages = table_at<MessagePart>(image, header.messages, "message");
  buffers = table_at<Buffer>(image, header.buffers, "buffer");
  operands = table_at<Operand>(image, header.operands, "operand");
  steps = table_at<Step>(image, header.steps, "step");
  axes = table_at<Axis>(image, header.axes, "axis");
  inputs = table_at<Port>(image, header.inputs, "input");
  outputs = table_at<Port>(image, header.outputs, "output");
  overridable = table_at<Port>(image, header.overridable, "initializer");
  notes = table_at<Note>(image, header.notes, "note");
  arena_order = table_at<int64_t>(image, header.arena_order, "arena");
  text = as_text(table_at<std::byte>(image, header.text, "text"));
  constants = table_at<std::byte>(image, header.constants, "constant");
  Verifier(*this).check();
}

Extents Program::sample_shape(const Port& port) const {
  Extents shape;
  for (const Axis& axis : axes_of(port)) shape.push_back(axis.sample);
  return shape;
}

std::string Program::declared_shape(const Port& port) const {
  std::vector<std::string> sizes;
  for (const Axis& axis : axes_of(port)) {
    sizes.push_back(axis.declared >= 0    ? cat(axis.declared)
                    : axis.name.count > 0 ? cat(text_of(axis.name))
                                          : "?");
  }
  return cat("[", join(sizes), "]");
}

}  // namespace corten::runtime
