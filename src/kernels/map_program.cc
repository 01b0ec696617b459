#include "kernels/map_program.h"

#include <algorithm>
#include "base/small_types.h"

namespace corten::kernels {
namespace {

// 4 KiB of floats: a few such blocks fit any L1, and a call per block costs little.
constexpr int64_t kBlockElements = 1024;
constexpr int64_t kBlockCols = 512;

double nanoseconds_per_element(MapOp op) {
  if (is_scalar_only(op)) return 4;
  if (op == MapOp::kPow) return 0.8;
  return (op >= MapOp::kSqrt && op <= MapOp::kGelu) || op == MapOp::kQuantize ? 0.25 : 0.05;
}

}  // namespace

MapProgram::MapProgram(std::span<const View> inputs, std::span<const int64_t> code, DType output,
                       const Request& request, ScratchLayout& scratch)
    : input_count_(static_cast<int>(inputs.size())), copy_(kCopyRectangle[request.isa]) {
  expect(inputs.size() <= kMaxMapInputs && !code.empty() && code.size() <= kMaxMapInstructions);
  std::array<DType, kMaxValues> types{};
  int values = 0;
  for (const View& input : inputs) types[values++] = input.type;
  for (const int64_t word : code) {
    auto [op, result, args] = MapInstruction::decode(word);
    const auto index = static_cast<size_t>(op);
    expect(index < kMapOps.size() && request.map_routines[index] != nullptr && size_of(result) > 0);
    const int count = traits_of(op).operands;
    std::fill(args.begin() + count, args.end(), args[count - 1]);
    expect(std::ranges::max(args) < values);
    const DType type = types[args[2]];
    expect(types[args[0]] == operand_type(op, 0, type) &&
           types[args[1]] == operand_type(op, 1, type) && !is_small(type) && !is_small(result) &&
           (op == MapOp::kCast || result == result_type(op, type)));
    MapFn* function = request.map_routines[index]->find(request.isa, type, result);
    expect(function != nullptr);
    steps_[step_count_++] = {function, args};
    types[values++] = result;
    nanoseconds_ += nanoseconds_per_element(op);
  }
  expect(types[values - 1] == output);
  for (int value = 0; value < values; ++value) element_sizes_[value] = size_of(types[value]);
  assign_blocks(scratch);
}

// Each input has a block, in case it must be gathered. Results take over blocks that are done with.
void MapProgram::assign_blocks(ScratchLayout& scratch) {
  std::array<int, kMaxValues> last_use{};
  for (int step = 0; step < step_count_; ++step) {
    for (const int arg : steps_[step].args) last_use[arg] = step;
  }
  for (int input = 0; input < input_count_; ++input) {
    blocks_[input] = scratch.add<std::byte>(kBlockElements * element_sizes_[input]);
  }
  for (int step = 0; step + 1 < step_count_; ++step) {
    const int value = input_count_ + step;
    int done = input_count_;
    while (done < value &&
           (last_use[done] > step || element_sizes_[done] != element_sizes_[value])) {
      ++done;
    }
    if (done < value) {
      blocks_[value] = blocks_[done];
      last_use[done] = step_count_;  // its block has a new owner
    } else {
      blocks_[value] = scratch.add<std::byte>(kBlockElements * element_sizes_[value]);
    }
  }
}

void MapProgram::run(std::byte* out, int64_t out_row_stride, const Source* inputs, int64_t rows,
                     int64_t cols, std::byte* scratch) const {
  // Short rows that follow each other are one long row.
  if (rows > 1 && out_row_stride == cols &&
      std::all_of(inputs, inputs + input_count_, [&](const Source& input) {
        return input.row_stride == cols * input.col_stride;
      })) {
    cols *= std::exchange(rows, 1);
  }
  // So are many short rows once what is broadcast has been spread out, which spares each step the
  // part of a vector that ends each row.
  const auto is_dense = [&](const Source& input) {
    return input.row_stride == cols && input.col_stride == 1;
  };
  const bool joins_rows =
      rows >= 8 && cols < 64 && cols % 8 != 0 && out_row_stride == cols &&
      std::all_of(
          inputs, inputs + input_count_,
          [&](const Source& input) {
            return is_dense(input) || input.row_stride == 0 || input.col_stride == 0;
          });
  const int64_t block_cols = std::min(cols, rows == 1 ? kBlockElements : kBlockCols);
  const int64_t block_rows = rows == 1 ? 1 : kBlockElements / block_cols;
  const int result = input_count_ + step_count_ - 1;
  std::array<std::byte*, kMaxValues> places;
  std::array<int64_t, kMaxValues> strides;
  for (int value = input_count_; value < result; ++value) {
    places[value] = scratch + blocks_[value];
    strides[value] = block_cols * element_sizes_[value];
  }
  strides[result] = out_row_stride * element_sizes_[result];

  for (int64_t row = 0; row < rows; row += block_rows) {
    const int64_t height = std::min(block_rows, rows - row);
    for (int64_t col = 0; col < cols; col += block_cols) {
      const int64_t width = std::min(block_cols, cols - col);
      for (int input = 0; input < input_count_; ++input) {
        const auto [data, row_stride, col_stride] = inputs[input];
        const int64_t size = element_sizes_[input];
        const std::byte* first = data + (row * row_stride + col * col_stride) * size;
        const bool is_one_row = row_stride == 0 && !joins_rows;
        if (joins_rows ? is_dense(inputs[input]) : col_stride == 1 || cols == 1) {
          places[input] = const_cast<std::byte*>(first);
          strides[input] = row_stride * size;
        } else if (row_stride != 0 || (col_stride != 0 && !joins_rows) ||
                   row + col == 0) {  // what all blocks share is spread once
          places[input] = scratch + blocks_[input];
          strides[input] = is_one_row ? 0 : block_cols * size;
          copy_({places[input], block_cols, 1, first, row_stride, col_stride,
                 is_one_row ? 1 : height, width, size});
        }
      }
      places[result] = out + row * strides[result] + col * element_sizes_[result];
      for (int step = 0; step < step_count_; ++step) {
        const auto [a, b, c] = steps_[step].args;
        steps_[step].function({places[input_count_ + step],
                               strides[input_count_ + step],
                               {places[a], places[b], places[c]},
                               {strides[a], strides[b], strides[c]},
                               joins_rows ? 1 : height,
                               joins_rows ? height * width : width});
      }
    }
  }
}

}  // namespace corten::kernels
