#include "corten/sequence.h"

#include "api/device_state.h"
#include "base/arithmetic.h"

namespace corten {

PackedSequence pack_sequence(DType type, std::optional<std::span<const Tensor>> tensors) {
  const int64_t rows = tensors ? std::ssize(*tensors) : 1;
  const Tensor shapes = Tensor::zeros(DType::kInt64, {rows, kShapeRowSize});
  std::ranges::fill(shapes.values<int64_t>(), 1);
  auto* row = shapes.data<int64_t>();
  if (!tensors) {
    *row = -1;
    return {Tensor::zeros(type, {0}), shapes};
  }
  int64_t total = 0;
  for (const Tensor& tensor : *tensors) {
    if (!tensor.defined() || tensor.dtype() != type) {
      fail(ErrorKind::kInvalidArgument, "a tensor of the sequence is ",
           tensor.defined() ? name_of(tensor.dtype()) : "undefined", "; expected ", type);
    }
    total = checked_add(total, tensor.size());
  }
  const Tensor elements = Tensor::zeros(type, {total});
  const Device device({.threads = 1});
  auto* next = static_cast<std::byte*>(elements.raw_data());
  for (const Tensor& tensor : *tensors) {
    *row = tensor.rank();
    std::ranges::copy(tensor.shape(), row + 1);
    copy_now(tensor, Tensor(type, next, tensor.shape()), device.options());
    row += kShapeRowSize;
    next += tensor.bytes();
  }
  return {elements, shapes};
}

std::optional<std::vector<Tensor>> unpack_sequence(const PackedSequence& packed) {
  const Tensor& elements = packed.elements;
  const auto expect = [](bool condition) {
    if (!condition) fail(ErrorKind::kShape, "the shapes of a sequence do not suit its elements");
  };
  std::span<const int64_t> rows = packed.shapes.values<int64_t>();
  expect(rows.size() % kShapeRowSize == 0 && elements.defined() && elements.is_contiguous());
  if (!rows.empty() && rows[0] == -1) return std::nullopt;
  std::vector<Tensor> tensors;
  for (int64_t used = 0; !rows.empty(); rows = rows.subspan(kShapeRowSize)) {
    expect(rows[0] >= 0 && rows[0] <= kMaxRank);
    tensors.emplace_back(elements.dtype(), static_cast<std::byte*>(elements.raw_data()) + used,
                         rows.subspan(1, rows[0]), elements.owner());
    used = checked_add(used, tensors.back().bytes());
    expect(used <= elements.bytes());
  }
  return tensors;
}

}  // namespace corten
