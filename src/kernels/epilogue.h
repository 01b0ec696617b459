// What follows a matrix product or a convolution, done while its results are in cache.
#pragma once

#include "kernels/blocks.h"
#include "kernels/map_program.h"
#include "kernels/narrow.h"

namespace corten::kernels {

// The output is [batch, rows, cols] with contiguous rows. After the kernel's own operands come the
// Slots that are present, and then the further inputs of a map whose first input is the product;
// all have the output's shape. After the kernel's own parameters come: a bit for each Slot, the low
// and high bounds, the Requantization, and the map's instructions.
class Epilogue {
 public:
  static constexpr size_t kParams = 3 + sizeof(Requantization) / sizeof(float);

  struct Owner {
    size_t operands;
    size_t params;
    bool has_integer_sums;
    // Of the largest rectangle that it finishes at once.
    int64_t rows;
    int64_t cols;
  };

  Epilogue() = default;
  Epilogue(const Request& request, const Owner& owner, ScratchLayout& scratch);

  struct Corner {
    int64_t batch;
    int64_t row;
    int64_t col;
  };

  // A map with a result that is not float32 takes the product from scratch.
  bool is_staged() const { return stage_at_ >= 0; }
  float* output(Data data, const Corner& at, std::byte* scratch) const {
    return as<float>(is_staged() ? scratch + stage_at_ : locate(data, 0, at));
  }
  int64_t output_stride() const { return output_stride_; }

  Finish finish(Data data, const Corner& at) const {
    return {slot<float>(data, kScaleSlot, at),
            slot<float>(data, kBiasSlot, at),
            slot<float>(data, kAddendSlot, at),
            step_of(kAddendSlot),
            low_,
            high_};
  }
  IntegerFinish integers(Data data, const Corner& at, std::byte* scratch) const;

  // Each byte of what lies outside an image.
  uint8_t padding(Data data) const;

  // Asks for a rectangle of a float32 output, and for what is combined with it.
  void fetch(Data data, const Corner& at, int64_t rows, int64_t cols) const;

  bool has_map() const { return !program_.empty(); }

  // Runs the map, if there is one, over a finished rectangle of the output.
  void map(Data data, const Corner& at, int64_t rows, int64_t cols, std::byte* scratch) const {
    if (has_map()) run_program(data, at, rows, cols, scratch);
  }

 private:
  struct Layout {
    std::array<int64_t, 3> strides;
    int64_t element_size;
  };

  std::byte* locate(Data data, size_t operand, const Corner& at) const {
    const auto& [strides, size] = layouts_[operand];
    return data[operand] +
           (at.batch * strides[0] + at.row * strides[1] + at.col * strides[2]) * size;
  }
  template <class T>
  const T* slot(Data data, Slot which, const Corner& at) const {
    return slots_[which] != 0 ? as<T>(locate(data, slots_[which], at)) : nullptr;
  }
  int64_t step_of(Slot which) const { return layouts_[slots_[which]].strides[1]; }
  void run_program(Data data, const Corner& at, int64_t rows, int64_t cols,
                   std::byte* scratch) const;

  std::array<uint8_t, kSlotCount> slots_{};  // operand numbers, or 0
  DType type_ = DType::kFloat32;             // of the product, before the map
  float low_ = 0;
  float high_ = 0;
  int64_t stage_at_ = -1;
  int64_t output_stride_ = 0;
  size_t first_map_input_ = 0;
  size_t operand_count_ = 0;
  Requantization requantization_;
  std::array<Layout, kMaxOperands> layouts_;
  MapProgram program_;
};

}  // namespace corten::kernels
