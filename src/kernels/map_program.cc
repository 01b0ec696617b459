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

bool varies_by_row(const View& input) {
  return input.rank > 1 && input.stride(-1) == 0 && !input.has_dense_rows() &&
         std::ranges::count(std::span(input.strides).first(input.rank), 0) < input.rank;
}

}  // namespace

MapProgram::MapProgram(std::span<const View> inputs, std::span<const int64_t> code, DType output,
                       const Request& request, ScratchLayout& scratch)
    : input_count_(static_cast<int>(inputs.size())),
      copy_(kCopyRectangle[request.isa]),
      affine_(kAffine[request.isa]) {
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
    steps_[step_count_++] = {
        function, static_cast<uint8_t>(values), {args[0], args[1], args[2], kAbsent, kAbsent}};
    types[values++] = result;
    nanoseconds_ += nanoseconds_per_element(op);
  }
  expect(types[values - 1] == output);
  for (int value = 0; value < values; ++value) element_sizes_[value] = size_of(types[value]);
  // Scratch must not depend on the instruction set, so it is laid out for the separate steps.
  assign_blocks(scratch);
  if (affine_ != nullptr) join_affine_steps(code, inputs);
  for (const Step& step : std::span(steps_).first(step_count_)) {
    for (const int arg : std::span(step.args).first(step.function != nullptr ? 3 : 1)) {
      is_read_in_rows_[arg] = true;
    }
  }
}

// A pass is worth its longer loop for two steps, or for one whose term it spares spreading out. The
// terms are inputs, whose blocks no result takes over.
void MapProgram::join_affine_steps(std::span<const int64_t> code, std::span<const View> inputs) {
  std::array<int, kMaxValues> uses{};
  for (const Step& step : std::span(steps_).first(step_count_)) {
    const auto [a, b, c, d, e] = step.args;
    ++uses[a];
    uses[b] += b != a ? 1 : 0;
    uses[c] += c != b ? 1 : 0;
  }
  int kept = 0;
  for (int first = 0, end = 0; first < step_count_; first = std::max(end, first + 1)) {
    Step pass{nullptr, 0, {kAbsent, kAbsent, kAbsent, kAbsent, kAbsent}};
    bool spares_spreading = false;
    const auto* place = kAffineOps.begin();
    for (end = first; end < step_count_; ++end) {
      const MapInstruction instruction = MapInstruction::decode(code[end]);
      auto [x, term, unused] = instruction.args;
      const bool commutes = instruction.op == MapOp::kMul || instruction.op == MapOp::kAdd;
      if (commutes && (term >= input_count_ || (x < input_count_ && varies_by_row(inputs[x])))) {
        std::swap(x, term);
      }
      place = std::find(place, kAffineOps.end(), instruction.op);
      if (place == kAffineOps.end() || instruction.result != DType::kFloat32 ||
          term >= input_count_ || (end > first && (x != pass.result || uses[x] > 1))) {
        break;
      }
      if (end == first) pass.args[0] = x;
      pass.args[++place - kAffineOps.begin()] = term;
      pass.result = steps_[end].result;
      spares_spreading |= varies_by_row(inputs[term]);
    }
    steps_[kept++] = end - first > 1 || spares_spreading ? pass : steps_[first];
  }
  step_count_ = kept;
}

// Each input has a block, in case it must be gathered. Results take over blocks that are done with.
void MapProgram::assign_blocks(ScratchLayout& scratch) {
  std::array<int, kMaxValues> last_use{};
  for (int step = 0; step < step_count_; ++step) {
    for (const int arg : std::span(steps_[step].args).first<3>()) last_use[arg] = step;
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
  const int result = steps_[step_count_ - 1].result;
  Places places;
  for (int value = input_count_; value < result; ++value) {
    places[value] = {scratch + blocks_[value], block_cols * element_sizes_[value], false};
  }
  const int64_t out_stride = out_row_stride * element_sizes_[result];

  for (int64_t row = 0; row < rows; row += block_rows) {
    const int64_t height = std::min(block_rows, rows - row);
    for (int64_t col = 0; col < cols; col += block_cols) {
      const int64_t width = std::min(block_cols, cols - col);
      for (int input = 0; input < input_count_; ++input) {
        const auto [data, row_stride, col_stride] = inputs[input];
        const int64_t size = element_sizes_[input];
        const std::byte* first = data + (row * row_stride + col * col_stride) * size;
        const bool is_one_row = row_stride == 0 && !joins_rows;
        if (col_stride == 0 && !is_read_in_rows_[input] && (row_stride == 0 || !joins_rows)) {
          places[input] = {first, row_stride * size, true};
        } else if (joins_rows ? is_dense(inputs[input]) : col_stride == 1 || cols == 1) {
          places[input] = {first, row_stride * size, false};
        } else if (row_stride != 0 || (col_stride != 0 && !joins_rows) ||
                   row + col == 0) {  // what all blocks share is spread once
          places[input] = {scratch + blocks_[input], is_one_row ? 0 : block_cols * size, false};
          copy_({scratch + blocks_[input], block_cols, 1, first, row_stride, col_stride,
                 is_one_row ? 1 : height, width, size});
        }
      }
      places[result] = {out + row * out_stride + col * element_sizes_[result], out_stride, false};
      run_steps(places, joins_rows ? 1 : height, joins_rows ? height * width : width);
    }
  }
}

inline void MapProgram::run_steps(const Places& places, int64_t rows, int64_t cols) const {
  for (const auto& [function, result, args] : std::span(steps_).first(step_count_)) {
    auto* out = const_cast<std::byte*>(places[result].data);
    const Place& a = places[args[0]];
    if (function != nullptr) {
      const Place& b = places[args[1]];
      const Place& c = places[args[2]];
      function({out,
                places[result].stride,
                {a.data, b.data, c.data},
                {a.stride, b.stride, c.stride},
                rows,
                cols});
      continue;
    }
    const auto term = [&](int arg) { return args[arg] != kAbsent ? places[args[arg]] : Place{}; };
    affine_({out,
             places[result].stride,
             a.data,
             a.stride,
             rows,
             cols,
             {term(1), term(2), term(3), term(4)}});
  }
}

}  // namespace corten::kernels
