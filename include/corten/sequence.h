// ONNX's sequences and optional values, which a model takes and gives as two tensors each.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "corten/tensor.h"

#pragma GCC visibility push(default)
namespace corten {

// What an input or output stands for. Each but a plain tensor holds the elements of a
// PackedSequence, and is followed by its shapes. An optional tensor is a sequence of one.
enum class PortKind : uint8_t { kTensor, kSequence, kOptionalTensor, kOptionalSequence, kShapes };

inline constexpr int64_t kShapeRowSize = 1 + kMaxRank;

struct PackedSequence {
  // Those of all the tensors, one after another, along one axis.
  Tensor elements;
  // An int64 row per tensor: its rank, its sizes, and ones up to kShapeRowSize. An absent optional
  // value has one row, with a rank of -1.
  Tensor shapes;
};

// Nothing stands for an absent value. Each tensor must be of `type`.
PackedSequence pack_sequence(DType type, std::optional<std::span<const Tensor>> tensors);

// The tensors are views of `packed.elements`, and share its owner.
std::optional<std::vector<Tensor>> unpack_sequence(const PackedSequence& packed);

}  // namespace corten
#pragma GCC visibility pop
