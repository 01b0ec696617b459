#include "kernels/product.h"

namespace corten::kernels {
namespace {

// A block of A, a strip of B and the strip being fetched share L2, which is 512 KiB or more on
// current server cores.
constexpr int64_t kBlockFloats = 96 * 1024;
constexpr int64_t kPassDepth = 768;

// Fewer rows than this leave too little arithmetic to hide the fetching of B.
constexpr int64_t kMinBlockRows = 8 * kTileRows;
constexpr int64_t kMaxBlockRows = 44 * kTileRows;

// The size of the parts when `count` is divided evenly into parts of at most `limit`.
int64_t even_part(int64_t count, int64_t limit) {
  return count <= limit ? count : ceil_div(count, ceil_div(count, limit));
}

}  // namespace

Product::Product(const Request& request, const Core& core, size_t own_params, int64_t segments,
                 int64_t depth)
    : core_(core), segments_(segments), depth_(depth) {
  ScratchLayout scratch;
  epilogue_ = Epilogue(request,
                       {core.blocks.size > 0 ? 5U : 3U, own_params, core.has_integer_sums,
                        kMaxBlockRows, kStripCols},
                       scratch);
  const View& output = request.operands[0];
  const View& b = request.operands[2];
  rows_ = output.dim(1);
  cols_ = output.dim(2);
  expect(size_of(request.operands[1].type) == 4 && size_of(b.type) == 4 && b.rank >= 3 &&
         b.is_dense(b.rank - 3) && b.dim(-1) == kPanelCols &&
         b.dim(-2) == checked_mul(segments, depth) && b.dim(-3) == ceil_div(cols_, kPanelCols));
  operations_ = 2 * static_cast<double>(output.count()) * static_cast<double>(b.dim(-2)) *
                core.steps_per_word;
  choose_blocks(output.dim(0), request.threads);
  table_at_ = scratch.add<const float*>(checked_mul(std::min(rows_, kMaxBlockRows), segments));
  zeros_at_ = scratch.add<float>(depth);
  scratch_bytes_ = scratch.bytes();
}

void Product::choose_blocks(int64_t batch, int threads) {
  // Only float32 sums can wait in the output for a further pass.
  const bool is_one_pass = core_.has_integer_sums || core_.blocks.size > 0;
  pass_depth_ = is_one_pass ? depth_ : even_part(depth_, kPassDepth);
  pass_segments_ =
      is_one_pass
          ? segments_
          : even_part(segments_, std::max<int64_t>(kPassDepth / std::max<int64_t>(depth_, 1), 1));
  strips_ = ceil_div(cols_, kStripCols);

  // Few rows are limited by reading B, at about the cost of four rows of arithmetic.
  const double nanoseconds = 0.01 * static_cast<double>(batch * cols_) *
                             static_cast<double>(rows_ + 4) *
                             static_cast<double>(segments_ * depth_ + 4);
  // The windows of a convolution overlap, so a row of A adds only about `depth` new floats.
  int64_t limit =
      std::clamp(kBlockFloats / std::max<int64_t>(depth_, 1), kMinBlockRows, kMaxBlockRows);
  if (cols_ * segments_ * depth_ <= kBlockFloats) limit = kMinBlockRows;  // all of B stays in L2
  int64_t wanted_blocks = ceil_div(rows_, limit / kTileRows * kTileRows);
  if (Split::is_worth_sharing(nanoseconds, threads)) {
    const int64_t for_threads = ceil_div(int64_t{3} * threads, batch * strips_);
    wanted_blocks = std::max(wanted_blocks, std::min(for_threads, ceil_div(rows_, 2 * kTileRows)));
  }
  block_rows_ = round_up(ceil_div(rows_, wanted_blocks), kTileRows);
  row_blocks_ = ceil_div(rows_, block_rows_);
  split_ = Split(batch * row_blocks_ * strips_, nanoseconds, threads);
  is_one_tile_high_ = batch == 1 && rows_ <= kTileRows && split_.tasks() == 1 &&
                      pass_depth_ == depth_ && pass_segments_ == segments_ && !is_one_pass &&
                      !epilogue_.is_staged();
}

Product::Block Product::block_of(int64_t unit, int64_t end) const {
  const int64_t first_strip = unit % strips_;
  const int64_t row = unit / strips_ % row_blocks_ * block_rows_;
  return {unit / strips_ / row_blocks_, row, std::min(block_rows_, rows_ - row), first_strip,
          std::min(strips_ - first_strip, end - unit)};
}

void Product::multiply(Data data, const Block& block, const float* b, std::byte* scratch) const {
  const auto* table = as<const float*>(scratch + table_at_);
  GemmArgs args;
  IntegerFinish integers;
  WeightBlocks blocks;
  args.rows = block.rows;
  args.a_stride = block.rows;
  args.zeros = as<float>(scratch + zeros_at_);
  args.panel_stride = panel_stride();
  args.c_stride = epilogue_.output_stride();
  args.upcoming_floats = pass_segments_ * pass_depth_ * kPanelCols;
  for (int64_t strip = block.first_strip; strip < block.first_strip + block.strips; ++strip) {
    const Epilogue::Corner corner{block.batch, block.row, strip * kStripCols};
    const bool wraps = strip + 1 == strips_ && block.row + block.rows < rows_;
    args.cols = std::min(kStripCols, cols_ - corner.col);
    args.c = epilogue_.output(data, corner, scratch);
    if (core_.has_integer_sums) {
      args.integers = &(integers = epilogue_.integers(data, corner, scratch));
    }
    if (core_.blocks.size > 0) {
      args.blocks = &(blocks = core_.blocks.at(corner.col, data[3], data[4]));
    }
    args.b = b + strip * strip_stride();
    args.resume = false;
    int64_t segment = 0;
    args.a_offset = 0;
    for (bool last = false; !last; args.resume = true, args.b = args.upcoming) {
      args.a = table + segment * block.rows;
      args.segments = std::min(pass_segments_, segments_ - segment);
      args.depth = std::min(pass_depth_, depth_ - args.a_offset);
      const bool ends_segment = args.a_offset + args.depth == depth_;
      last = ends_segment && segment + args.segments == segments_;
      args.finish = last ? epilogue_.finish(data, corner) : Finish();
      // After the last strip comes, usually, the next step's B.
      args.upcoming = !last   ? args.b + args.segments * args.depth * kPanelCols
                      : wraps ? b
                              : b + (strip + 1) * strip_stride();
      core_.gemm(args);
      segment += ends_segment ? args.segments : 0;
      args.a_offset = ends_segment ? 0 : args.a_offset + args.depth;
    }
    epilogue_.map(data, corner, block.rows, args.cols, scratch);
  }
}

void gemm_plain(const GemmArgs& args) {
  for (int64_t row = 0; row < args.rows; ++row) {
    for (int64_t col = 0; col < args.cols; ++col) {
      float& result = args.c[row * args.c_stride + col];
      const float* b = args.b + col / kPanelCols * args.panel_stride + col % kPanelCols;
      double sum = args.resume ? result : 0;
      for (int64_t segment = 0; segment < args.segments; ++segment) {
        const float* a = args.a[segment * args.a_stride + row] + args.a_offset;
        for (int64_t k = 0; k < args.depth; ++k, b += args.b_step) sum += double{a[k]} * *b;
      }
      result = args.finish(static_cast<float>(sum), row, col);
    }
  }
}

}  // namespace corten::kernels
