// The layout of a program: tables of 64-bit words, then text, then constants, with no pointers.
//
// Every size, stride and parameter is the number of an integer register. Registers start with the
// program's initial values; the lowest ones are then set from the inputs' shapes. The bind code
// runs when those change, and the run code on every call.
//
// The format belongs to one build of the runtime (see build_id.h) and may change freely.
#pragma once

#include <cstdint>

#include "corten/buffers.h"
#include "kernels/catalog.h"

namespace corten::runtime {

struct Range {
  int64_t begin = 0;
  int64_t count = 0;
};

enum class Opcode : int64_t {
  kMove,        // r[a] = r[b]
  kAdd,         // r[a] = r[b] + r[c], and likewise the next six
  kMul,         //
  kFloorDiv,    //
  kMin,         //
  kMax,         //
  kLess,        //
  kEqual,       //
  kSelect,      // r[a] = r[b] ? r[c] : r[d]
  kCheck,       // unless r[a], fail with the c message parts from b on
  kRead,        // r[a] = the int64 element at operand b
  kDraw,        // adds 1 to r[a]; if b, and r[a] is 0, a random number as well
  kJumpIfZero,  // to instruction a, unless r[b]
  kReserve,     // gives buffer a room for r[b] bytes, keeping its contents if c
  kRun,         // step a
};

struct Instruction {
  Opcode opcode;
  int64_t a = 0;
  int64_t b = 0;
  int64_t c = 0;
  int64_t d = 0;
};

// Text, then a register's value unless `value` is negative.
struct MessagePart {
  Range text;
  int64_t value;
};

struct Buffer {
  BufferInfo::Words info;  // outputs are the entry parameters after the inputs
  int64_t bytes;           // the register with its size, unless it is in a slot
  // A constant's offset. For a temporary whose size depends on data, the slot that it shares with
  // others of different lifetimes; else -1.
  int64_t place;
  Range below;  // in `lists`: the buffers that lie directly under it in the arena

  BufferInfo::Kind kind() const { return static_cast<BufferInfo::Kind>(info[0] % 4); }
  bool in_slot() const { return kind() == BufferInfo::Kind::kTemporary && place >= 0; }
};

struct Operand {
  int64_t buffer;
  int64_t type;
  int64_t offset;
  Range dims;  // in `lists`, as are the strides
  Range strides;
};

// When a step is planned.
enum class Planning : int64_t {
  kAtBind,
  kAtFirstRun,  // after each bind: its sizes are valid only if it is reached; its offsets may move
  kAtEachRun,   // its sizes depend on data
};

struct Step {
  kernels::KernelId kernel;
  Range operands;
  Range params;  // in `lists`
  Planning planning;
  Range label;     // what it does
  Range origin;    // the model's node that it came from
  Range absorbed;  // the others that it stands for, with a zero byte between them
};

struct Axis {
  int64_t size;      // register
  int64_t declared;  // the size to show, or -1
  int64_t sample;    // the size for which memory was planned
  int64_t limit;
  Range name;
};

// An input or output, dense from the start of its buffer.
struct Port {
  Range name;
  int64_t type;
  int64_t buffer;
  Range axes;
  int64_t rank;  // register; an output may lack its last axes, which are then 1
  int64_t kind;  // a PortKind
  // An input that an output only appends to may share its memory. Both then have room along the
  // axis for the size in the register `capacity`, which is otherwise 0.
  int64_t growing_axis = -1;
  int64_t capacity = 0;
  int64_t grows_into = -1;  // of an input
};

// An entry of the model's Metadata.
struct Note {
  Range key;
  Range value;
  int64_t is_property;
};

// Its ranges give the byte offset and the entry count of each table.
struct Header {
  Range registers;
  Range lists;
  Range bind_code;
  Range run_code;
  Range messages;
  Range buffers;
  Range operands;
  Range steps;
  Range axes;
  Range inputs;
  Range outputs;
  Range overridable;  // ports that are only declared
  Range notes;
  Range arena_order;  // buffers, lowest first
  Range text;
  Range constants;
  int64_t input_symbols;  // how many registers the inputs' shapes set
  int64_t slots;
  int64_t arena_bytes;  // at the sample sizes
  int64_t live_bytes;   // the most that are in use at once, at those sizes
};

}  // namespace corten::runtime
