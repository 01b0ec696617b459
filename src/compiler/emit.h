// Writes a schedule as a program.
#pragma once

#include "compiler/constants.h"
#include "corten/allocator.h"

namespace corten::compiler {

// A program's bytes, and what is known about them only when they are made.
struct Image {
  Memory memory;
  size_t size = 0;
  std::vector<StoredConstant> constants;  // offsets count from the start of the image

  // The most that buffers sized by data can hold together; nothing if there is no bound.
  std::optional<int64_t> slot_bytes;

  std::set<kernels::KernelId> kernels;
  std::set<MapOp> map_ops;

  Bytes bytes() const { return {memory.get(), size}; }
};

Image emit_program(const Schedule& schedule, const graph::Declarations& declared,
                   int64_t memory_limit, const ReleaseSources& release);

}  // namespace corten::compiler
