// A checked view of a program's bytes.
#pragma once

#include <span>
#include <string_view>

#include "base/bytes.h"
#include "runtime/format.h"

namespace corten::runtime {

class Program {
 public:
  // Throws unless every number in the tables points inside the program. The bytes are 64-byte
  // aligned and outlive the view.
  explicit Program(Bytes image);

  std::span<const int64_t> list(Range range) const {
    return lists.subspan(range.begin, range.count);
  }
  std::string_view text_of(Range range) const { return text.substr(range.begin, range.count); }
  std::span<const Axis> axes_of(const Port& port) const {
    return axes.subspan(port.axes.begin, port.axes.count);
  }

  // Such as "[batch, 3]".
  std::string declared_shape(const Port& port) const;

  // The sizes for which memory was planned.
  Extents sample_shape(const Port& port) const;

  // Everything before the constants.
  Bytes tables() const { return image.first(header.constants.begin); }

  Bytes image;
  Header header;
  std::span<const int64_t> registers;
  std::span<const int64_t> lists;
  std::span<const Instruction> bind_code;
  std::span<const Instruction> run_code;
  std::span<const MessagePart> messages;
  std::span<const Buffer> buffers;
  std::span<const Operand> operands;
  std::span<const Step> steps;
  std::span<const Axis> axes;
  std::span<const Port> inputs;
  std::span<const Port> outputs;
  std::span<const Port> overridable;
  std::span<const Note> notes;
  std::span<const int64_t> arena_order;
  std::string_view text;
  Bytes constants;
};

}  // namespace corten::runtime
