// A graph as a flat list of kernel calls on buffers, with sizes still symbolic.
#pragma once

#include "compiler/place.h"
#include "corten/buffers.h"
#include "kernels/catalog.h"

namespace corten::compiler {

struct ScheduledBuffer {
  BufferInfo::Kind kind = BufferInfo::Kind::kTemporary;
  DType type = DType::kFloat32;
  Dim bytes;
  int64_t parameter = 0;

  // A constant is the graph's bytes as they are, or made from other constants: by copies, and then
  // by a function, which may read one.
  std::optional<Bytes> source{};
  std::vector<std::pair<Place, Place>> copies{};  // to, from
  std::function<void(std::byte* to, const std::byte* from)> function{};
  std::optional<int> argument{};

  // The actions that use it, from the first to the last; -1 if none does.
  int first_use = -1;
  int last_use = -1;

  bool in_slot() const { return kind == BufferInfo::Kind::kTemporary && bytes.facts().late; }
};

namespace action {

struct Run {
  kernels::KernelId kernel;
  std::vector<Place> operands;
  std::vector<Dim> params;
  std::string label;
  const Node* node;               // that it serves; null for a copy to an output
  const Node* earlier = nullptr;  // another that it serves
};
struct Check {
  Dim condition;
  graph::Message message;
};
struct Read {
  Dim symbol;
  Place element;
};
// Sets symbols, all at once.
struct Assign {
  std::vector<std::pair<Dim, Dim>> symbols_and_values;
};
// Gives room to a buffer whose size depends on data.
struct Reserve {
  int buffer;
  Dim bytes;
  bool keep_contents;
};
struct Label {
  int id;
};
struct JumpUnless {
  Dim condition;
  int label;
};
// What is computed between these two may not run, or may change, so it is not used afterwards.
struct Enter {};
struct Leave {};

}  // namespace action

using Action =
    std::variant<action::Run, action::Check, action::Read, action::Assign, action::Reserve,
                 action::Label, action::JumpUnless, action::Enter, action::Leave, op::Draw>;

// An input that an output only appends to. See runtime::Port.
struct Growth {
  size_t input;
  size_t output;
  int axis;
  Dim capacity;
};

struct Schedule {
  std::vector<ScheduledBuffer> buffers;
  std::vector<Action> actions;
  std::vector<Place> inputs;
  std::vector<Place> outputs;
  std::vector<Growth> growths;
  std::set<MapOp> map_ops;  // all that its steps use
};

// Chooses each value's layout and each node's kernel. Unless it `optimizes`, each product is the
// direct one, in a step of its own.
Schedule make_schedule(const Region& main, bool optimizes = false);

}  // namespace corten::compiler
