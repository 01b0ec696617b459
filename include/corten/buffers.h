// Buffer tables: what memory a computation needs, and one block that holds it.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "corten/allocator.h"

#pragma GCC visibility push(default)
namespace corten {

class BufferInfo {
 public:
  enum class Kind { kConstant = 0, kTemporary = 1, kEntryParameter = 2, kOnStack = 3 };

  // Size times 4 plus kind; then the parameter number, or all ones. XLA uses the same words.
  using Words = std::array<uint64_t, 2>;

  // Each throws if `size` needs more than 62 bits.
  static BufferInfo constant(uint64_t size);
  static BufferInfo temporary(uint64_t size);
  static BufferInfo entry_parameter(uint64_t size, uint64_t number);
  static BufferInfo on_stack(uint64_t size);

  // Throws if the second word does not suit the kind.
  static BufferInfo decode(const Words& words);
  const Words& encode() const { return words_; }

  Kind kind() const { return static_cast<Kind>(words_[0] % 4); }
  uint64_t size() const { return words_[0] / 4; }
  uint64_t parameter_number() const { return words_[1]; }

  bool operator==(const BufferInfo&) const = default;

 private:
  BufferInfo(Kind kind, uint64_t size, uint64_t number);

  Words words_;
};

struct BlockOptions {
  bool entry_parameters = false;  // give entry parameters room too
  bool mark_initialized = false;  // tell MemorySanitizer that the block has been written
};

// One contiguous, 64-byte-aligned block for a table's temporaries, each rounded up to 64 bytes.
class BufferBlock {
 public:
  // Throws if the total overflows.
  static size_t bytes_needed(std::span<const BufferInfo> table, const BlockOptions& options = {});

  BufferBlock() = default;

  // Allocates the block, unless it needs no bytes.
  explicit BufferBlock(std::span<const BufferInfo> table, const BlockOptions& options = {},
                       const std::shared_ptr<Allocator>& allocator = default_allocator());

  // Divides `memory`, which is aligned and holds at least bytes_needed().
  BufferBlock(std::span<const BufferInfo> table, const BlockOptions& options, Memory memory);

  std::byte* data() const { return memory_.get(); }
  size_t bytes() const { return bytes_; }

  // The place of table entry `index`; null for one that the block does not hold.
  std::byte* operator[](size_t index) const { return slots_[index]; }

 private:
  Memory memory_;
  size_t bytes_ = 0;
  std::vector<std::byte*> slots_;
};

}  // namespace corten
#pragma GCC visibility pop
