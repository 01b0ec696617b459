// Runs a short elementwise program over a rectangle, a block at a time, so that its intermediate
// values never leave L1. It serves the map kernel and the epilogues of products.
#pragma once

#include <bitset>

#include "kernels/affine.h"
#include "kernels/copy.h"
#include "kernels/map_routine.h"

namespace corten::kernels {

class MapProgram {
 public:
  // Strides count elements.
  struct Source {
    const std::byte* data;
    int64_t row_stride;
    int64_t col_stride;
  };

  MapProgram() = default;

  // `code` holds encoded MapInstructions.
  MapProgram(std::span<const View> inputs, std::span<const int64_t> code, DType output,
             const Request& request, ScratchLayout& scratch);

  bool empty() const { return step_count_ == 0; }

  // A rough time per element.
  double nanoseconds() const { return nanoseconds_; }

  // The output's rows are contiguous. It may be one of the inputs.
  void run(std::byte* out, int64_t out_row_stride, const Source* inputs, int64_t rows, int64_t cols,
           std::byte* scratch) const;

 private:
  static constexpr int kMaxValues = kMaxMapInputs + kMaxMapInstructions;

  static constexpr uint8_t kAbsent = UINT8_MAX;

  // One instruction, or several as one affine pass, whose args are its input and then its terms.
  struct Step {
    MapFn* function;  // null for an affine pass
    uint8_t result;
    std::array<uint8_t, 1 + kAffineOps.size()> args;
  };

  // Where a value's part of the current block is. The stride counts bytes.
  using Place = AffineArgs::Term;
  using Places = std::array<Place, kMaxValues>;

  void join_affine_steps(std::span<const int64_t> code, std::span<const View> inputs);
  void assign_blocks(ScratchLayout& scratch);
  void run_steps(const Places& places, int64_t rows, int64_t cols) const;

  int input_count_ = 0;
  int step_count_ = 0;
  double nanoseconds_ = 0;
  CopyFn* copy_ = nullptr;
  AffineFn* affine_ = nullptr;
  std::bitset<kMaxValues> is_read_in_rows_;  // and not only as a term
  std::array<Step, kMaxMapInstructions> steps_;
  std::array<uint8_t, kMaxValues> element_sizes_;
  std::array<int64_t, kMaxValues> blocks_;  // each value's offset in scratch
};

}  // namespace corten::kernels
