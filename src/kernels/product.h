// Drives the GEMM core over a whole output, in blocks that suit the caches. Matrix products and
// convolutions differ only in where the rows of A are.
#pragma once

#include <cstring>

#include "kernels/copy.h"
#include "kernels/epilogue.h"
#include "kernels/pairs.h"

namespace corten::kernels {

// The size of the parts when `count` is divided evenly into parts of at most `limit`.
inline int64_t even_part(int64_t count, int64_t limit) {
  return count <= limit ? count : ceil_div(count, ceil_div(count, limit));
}

// Which GEMM core a product runs on.
struct Core {
  GemmFn* gemm;
  int steps_per_word = 1;  // of B
  bool has_integer_sums = false;
  WeightBlocks blocks{};  // without addresses; of size 0 unless B is in blocks
  bool has_paired_columns = false;
  const PairedCore* paired = nullptr;  // null on a CPU that gains nothing by it

  // Only plain float32 sums can wait in the output for a further pass.
  bool is_one_pass() const { return has_integer_sums || blocks.size > 0; }
};

// The second takes the step's first parameter, which is the type of A's elements.
inline Core float_core(const Request& request) { return {kGemm[request.isa]}; }
Core narrow_core(const Request& request);
Core paired_core(const Request& request);

// Operands: the output, A, and packed B, whose last axes are [panels, segments * depth, 16]; for B
// in blocks, its scales and zeros; for paired columns, their terms; then the epilogue's. A plain
// float32 B may have any strides between its rows of 16.
class Product {
 public:
  // Consecutive strips of columns, over one block of rows.
  struct Block {
    int64_t batch;
    int64_t row;
    int64_t rows;
    int64_t first_strip;
    int64_t strips;
  };

  // A strip is as wide as the widest tile.
  static constexpr int64_t kStripCols = 64;

  Product() = default;
  Product(const Request& request, const Core& core, size_t own_params, int64_t segments,
          int64_t depth);

  Work work() const {
    return Work::of_product(split_.tasks(), scratch_bytes_, operations_, reverses_);
  }
  const Epilogue& epilogue() const { return epilogue_; }
  int64_t strips() const { return strips_; }
  int64_t most_block_rows() const { return most_block_rows_; }

  // `locate(batch, first_row, rows, table, zeros)` fills table[segment * rows + row] with the start
  // of each run of A, or `zeros` for padding, and returns the batch's B.
  template <class Locate>
  void run(Data data, int64_t task, std::byte* scratch, bool padded, const Locate& locate) const {
    auto* table = as<const float*>(scratch + table_at_);
    auto* zeros = as<float>(scratch + zeros_at_);
    if (padded) fill_padding(data, scratch);
    if (task >= split_.tasks()) {
      for (auto [unit, first] = mirrored(task - split_.tasks()); unit-- > first;) {
        run_block(data, block_of(unit, unit + 1), scratch, locate);
      }
      return;
    }
    if (is_one_tile_high_) {
      run_whole(data, table, zeros, locate(0, 0, rows_, table, zeros), scratch);
      return;
    }
    int64_t unit = split_.begin(task);
    const int64_t end = split_.end(task);
    while (unit < end) {
      const Block block = block_of(unit, end);
      run_block(data, block, scratch, locate);
      unit += block.strips;
    }
  }

  // One task and one pass over one tile of rows, which reads each weight once and needs no blocks.
  bool is_one_tile_high() const { return is_one_tile_high_; }

  // Computes such a product.
  void run_whole(Data data, const float* const* table, const float* zeros, const float* b,
                 std::byte* scratch) const {
    const Epilogue::Corner corner{};
    core_.gemm({rows_, cols_, table, rows_, 0, segments_, depth_, zeros, b, panel_stride_,
                epilogue_.output(data, corner, scratch), epilogue_.output_stride(), false,
                epilogue_.finish(data, corner), b + strip_stride(), 0, b_step_});
    epilogue_.map(data, corner, rows_, cols_, scratch);
  }

  void fill_padding(Data data, std::byte* scratch) const {
    std::memset(scratch + zeros_at_, epilogue_.padding(data), depth_ * sizeof(float));
  }
  template <class Locate>
  void run_block(Data data, const Block& block, std::byte* scratch, const Locate& locate) const {
    const float* b = locate(block.batch, block.row, block.rows,
                            as<const float*>(scratch + table_at_), as<float>(scratch + zeros_at_));
    multiply(data, block, b, scratch);
  }

 private:
  int64_t strip_stride() const { return panel_stride_ * (kStripCols / kPanelCols); }
  PairedColumns<const float> paired_columns(Data data) const {
    return {as<float>(data[3]), ceil_div(cols_, kPanelCols)};
  }

  int64_t b_floats() const { return cols_ * segments_ * depth_; }
  int64_t rows_within(int64_t floats) const;
  void choose_passes();
  void choose_reading(Isa isa, ScratchLayout& scratch);
  void choose_blocks(int threads);
  void prepare_strip(GemmArgs& args, std::byte* scratch) const;
  std::pair<int64_t, int64_t> mirrored(int64_t task) const;
  Block block_of(int64_t unit, int64_t end) const;
  Epilogue::Corner corner_of(const Block& block, int64_t strip) const;
  void multiply(Data data, const Block& block, const float* b, std::byte* scratch) const;
  void multiply_paired(Data data, const Block& block, const GemmArgs& plain,
                       std::byte* scratch) const;
  void multiply_rows(Data data, const Block& block, GemmArgs args, std::byte* scratch) const;

  Core core_{};
  bool is_one_tile_high_ = false;
  bool has_small_b_ = false;  // all of it stays in L2
  bool has_cold_output_ = false;
  bool is_batch_inner_ = false;  // as the groups of a convolution are, which share cache lines
  bool reverses_ = false;
  int64_t tasks_per_thread_ = 1;
  bool is_streaming_ = false;     // the core takes all of a block's strips at once
  CopyFn* pack_strip_ = nullptr;  // null if the core reads B where it is
  int64_t batch_ = 0;
  int64_t rows_ = 0;
  int64_t cols_ = 0;
  int64_t segments_ = 0;
  int64_t depth_ = 0;
  int64_t panel_stride_ = 0;
  int64_t b_step_ = 0;
  int64_t most_block_rows_ = 0;
  int64_t block_rows_ = 0;
  int64_t row_blocks_ = 0;
  int64_t strips_ = 0;
  int64_t pass_segments_ = 0;  // what one pass over the rows covers
  int64_t pass_depth_ = 0;
  int64_t core_scratch_at_ = 0;
  int64_t table_at_ = 0;
  int64_t zeros_at_ = 0;
  int64_t scratch_bytes_ = 0;
  double operations_ = 0;
  Split split_;
  Epilogue epilogue_;
};

}  // namespace corten::kernels
