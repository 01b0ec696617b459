#include "kernels/product.h"

#include "host/cache_size.h"
#include "kernels/byte_pairs.h"
#include "kernels/panels.h"

namespace corten::kernels {
namespace {

// A block of A takes two fifths of L2, and leaves the rest to a strip of B, the strip being fetched
// and the output. Scratch has room for the largest block, whatever the cache.
constexpr int64_t kMaxBlockFloats = 104 * 1024;
int64_t block_floats() { return std::min(host::l2_bytes() / 10, kMaxBlockFloats); }

// Against a B that stays in L2, a block stays in L1.
constexpr int64_t kSmallBlockFloats = 8 * 1024;

// Fewer rows than this leave too little arithmetic to hide the fetching of B.
constexpr int64_t kMinBlockRows = 8 * kTileRows;
constexpr int64_t kMaxBlockRows = 44 * kTileRows;

}  // namespace

Product::Product(const Request& request, const Core& core, size_t own_params, int64_t segments,
                 int64_t depth)
    : core_(core), segments_(segments), depth_(depth) {
  ScratchLayout scratch;
  epilogue_ = Epilogue(request,
                       {core.blocks.size > 0      ? 5U
                        : core.has_paired_columns ? 4U
                                                  : 3U,
                        own_params, core.has_integer_sums, kMaxBlockRows, kStripCols},
                       scratch);
  const View& output = request.operands[0];
  const View& b = request.operands[2];
  batch_ = output.dim(0);
  rows_ = output.dim(1);
  cols_ = output.dim(2);
  expect(size_of(request.operands[1].type) == 4 && size_of(b.type) == 4 && b.rank >= 3 &&
         b.has_dense_rows() && b.dim(-1) == kPanelCols &&
         b.dim(-2) == checked_mul(segments, depth) && b.dim(-3) == ceil_div(cols_, kPanelCols));
  const bool is_packed = b.is_dense(b.rank - 3);
  expect(is_packed || (core.gemm == kGemm[request.isa] && !core.has_paired_columns));
  panel_stride_ = is_packed ? b.dim(-2) * kPanelCols : b.dim(-3) > 1 ? b.stride(-3) : 0;
  b_step_ = is_packed || b.dim(-2) == 1 ? kPanelCols : b.stride(-2);
  operations_ = 2 * static_cast<double>(output.count()) * static_cast<double>(b.dim(-2)) *
                core.steps_per_word * (core.paired != nullptr ? 0.75 : 1);
  choose_passes();
  has_small_b_ = b_floats() <= block_floats();
  is_batch_inner_ = batch_ > 1 && output.stride(0) < output.stride(1);
  // Four times L2. Fetching a smaller one costs more than it gains.
  has_cold_output_ = output.type == DType::kFloat32 && output.count() > host::l2_bytes();
  if (!is_packed) choose_reading(request.isa, scratch);
  if (core.gemm == kGemm[request.isa] && segments == 1 && depth <= kMaxShallowDepth && rows_ > 2 &&
      cols_ > std::max(8 * depth, kPanelCols) && !epilogue_.is_staged()) {
    is_streaming_ = true;
    core_.gemm = kShallowGemm[request.isa];
    pack_strip_ = nullptr;
  }
  choose_blocks(request.threads);
  const int64_t scratch_rows = std::min(rows_, rows_within(kMaxBlockFloats));
  if (core.has_paired_columns) {
    const View& terms = request.operands[3];
    expect(segments == 1 && depth > 0 && depth % kPairPeriod == 0 && output.dim(0) == 1 &&
           terms.type == DType::kFloat32 && terms.is_dense() &&
           terms.count() == PairedColumns<float>::floats(b.dim(-3), b.dim(-2)));
    core_scratch_at_ = scratch.add<float>(
        checked_mul(scratch_rows * kPairedRowStride, ceil_div(depth, pass_depth_)));
  } else if (core.has_integer_sums) {
    core_scratch_at_ = scratch.add<std::byte>(BytePairRuns::bytes(scratch_rows, segments, depth));
  }

  table_at_ = scratch.add<const float*>(checked_mul(std::min(rows_, kMaxBlockRows), segments));
  zeros_at_ = scratch.add<float>(depth);
  scratch_bytes_ = scratch.bytes();
}

// The windows of a convolution overlap, so a row of A adds only about `depth` new floats.
int64_t Product::rows_within(int64_t floats) const {
  return std::clamp(floats / std::max<int64_t>(pass_depth_, 1), kMinBlockRows, kMaxBlockRows) /
         kTileRows * kTileRows;
}

void Product::choose_passes() {
  pass_depth_ = core_.is_one_pass() ? depth_ : even_part(depth_, kPassDepth);
  pass_segments_ =
      core_.is_one_pass()
          ? segments_
          : even_part(segments_, std::max<int64_t>(kPassDepth / std::max<int64_t>(depth_, 1), 1));
  if (core_.has_paired_columns) pass_depth_ = round_up(pass_depth_, kPanelCols);
}

// For a B that is not packed.
void Product::choose_reading(Isa isa, ScratchLayout& scratch) {
  core_scratch_at_ = scratch.add<float>(std::min(depth_, kPassDepth) * kStripCols);
  if (segments_ != 1) return;
  if (rows_ <= kMaxStreamingRows && !has_small_b_ && panel_stride_ == kPanelCols &&
      cols_ % kPanelCols == 0 && cols_ > 4 * kStripCols && !epilogue_.is_staged()) {
    is_streaming_ = true;
    core_.gemm = kStreamingGemm[isa];
  } else if (rows_ > 2 * kTileRows) {
    pack_strip_ = kCopyRectangle[isa];
  }
}

void Product::choose_blocks(int threads) {
  // Rows of bytes are small, and some cores prepare B for each block.
  const bool prepares_b = core_.has_integer_sums || pack_strip_ != nullptr;
  most_block_rows_ = rows_within(prepares_b     ? kMaxBlockFloats
                                 : has_small_b_ ? kSmallBlockFloats
                                                : block_floats());
  strips_ = ceil_div(cols_, kStripCols);

  // Few rows are limited by reading B, at about the cost of four rows of arithmetic.
  const double nanoseconds = 0.01 * static_cast<double>(batch_ * cols_) *
                             static_cast<double>(rows_ + 4) *
                             static_cast<double>(segments_ * depth_ + 4);
  int64_t wanted_blocks = ceil_div(rows_, most_block_rows_);
  const bool is_shared = Split::is_worth_sharing(nanoseconds, threads);
  // Each thread keeps its own rows from step to step, where that still hides the fetching of B.
  const int64_t rows_each = has_small_b_ ? 2 * kTileRows : kMinBlockRows / 2;
  const bool is_by_rows = is_shared && batch_ == 1 && (has_small_b_ || core_.paired != nullptr) &&
                          rows_ >= threads * rows_each;
  if (is_by_rows) {
    wanted_blocks = round_up(wanted_blocks, threads);
  } else if (is_shared && core_.paired == nullptr) {
    const int64_t for_threads = ceil_div(int64_t{3} * threads, batch_ * strips_);
    wanted_blocks = std::max(wanted_blocks, std::min(for_threads, ceil_div(rows_, 2 * kTileRows)));
  }
  block_rows_ = round_up(ceil_div(rows_, wanted_blocks), is_by_rows ? 1 : kTileRows);
  row_blocks_ = ceil_div(rows_, block_rows_);
  const int64_t units = batch_ * row_blocks_ * strips_;
  split_ = Split(units, nanoseconds, threads);
  // A block is divided only as far as the threads need where each task scales its rows again, or
  // would cut the streams short.
  if (core_.paired != nullptr || is_streaming_) {
    split_ = Split::into(units, std::min(round_up(row_blocks_, threads), split_.tasks()));
  }
  // Less than half of L2 stays there anyway.
  reverses_ = b_floats() > host::l2_bytes() / 8 && row_blocks_ == 1 && rows_ <= 2 * kTileRows &&
              b_step_ == kPanelCols && !core_.has_integer_sums;
  if (split_.tasks() % threads == 0) tasks_per_thread_ = split_.tasks() / threads;
  is_one_tile_high_ = batch_ == 1 && rows_ <= kTileRows && split_.tasks() == 1 &&
                      pass_depth_ == depth_ && pass_segments_ == segments_ &&
                      !core_.is_one_pass() && !epilogue_.is_staged() && !core_.has_paired_columns;
}

// The end and the start of the units that a task takes backwards. They stay with their thread.
std::pair<int64_t, int64_t> Product::mirrored(int64_t task) const {
  const int64_t first = task / tasks_per_thread_ * tasks_per_thread_;
  const int64_t twin = first + (first + tasks_per_thread_ - 1 - task);
  return {split_.end(twin), split_.begin(twin)};
}

Product::Block Product::block_of(int64_t unit, int64_t end) const {
  const int64_t first_strip = unit % strips_;
  const auto [outer, inner] = std::div(unit / strips_, is_batch_inner_ ? batch_ : row_blocks_);
  const int64_t row = (is_batch_inner_ ? outer : inner) * block_rows_;
  return {is_batch_inner_ ? inner : outer, row, std::min(block_rows_, rows_ - row), first_strip,
          std::min(strips_ - first_strip, end - unit)};
}

// The strip past the last is the first of the next block.
Epilogue::Corner Product::corner_of(const Block& block, int64_t strip) const {
  if (strip < strips_) return {block.batch, block.row, strip * kStripCols};
  if (is_batch_inner_ && block.batch + 1 < batch_) return {block.batch + 1, block.row, 0};
  return {is_batch_inner_ ? 0 : block.batch, block.row + block.rows, 0};
}

void Product::multiply(Data data, const Block& block, const float* b, std::byte* scratch) const {
  GemmArgs args;
  args.a = as<const float*>(scratch + table_at_);
  args.a_stride = block.rows;
  args.b = b;
  if (core_.paired != nullptr && *paired_columns(data).may_pair != 0) {
    multiply_paired(data, block, args, scratch);
  } else {
    multiply_rows(data, block, args, scratch);
  }
}

void Product::multiply_paired(Data data, const Block& block, const GemmArgs& plain,
                              std::byte* scratch) const {
  std::array<float, kMaxBlockRows> scales;
  std::array<float, kMaxBlockRows> offsets;

  auto* scaled = as<float>(scratch + core_scratch_at_);
  core_.paired->pair_rows({block.rows, plain.a, depth_, paired_columns(data).weights, pass_depth_,
                           scaled, scales.data(), offsets.data()});

  // Where the rows are of both kinds, their runs share each strip of B while it is in cache.
  const int64_t unpaired = std::count(scales.begin(), scales.begin() + block.rows, kUnpaired);
  const int64_t strips = unpaired == 0 || unpaired == block.rows ? block.strips : 1;
  for (int64_t strip = block.first_strip; strip < block.first_strip + block.strips;
       strip += strips) {
    for (int64_t first = 0, end = 0; first < block.rows; first = end) {
      const bool is_paired = scales[first] != kUnpaired;
      while (end < block.rows && (scales[end] != kUnpaired) == is_paired) ++end;
      const PairTerms terms{scaled + first * kPairedRowStride, &scales[first], &offsets[first],
                            nullptr};
      GemmArgs args = plain;
      args.a += first;
      args.pairs = is_paired ? &terms : nullptr;
      multiply_rows(data, {block.batch, block.row + first, end - first, strip, strips}, args,
                    scratch);
    }
  }
}

// `args` has the table of A, the start of B, and the terms of paired rows.
void Product::multiply_rows(Data data, const Block& block, GemmArgs args,
                            std::byte* scratch) const {
  const float* const* table = args.a;
  const float* b = args.b;
  const PairTerms* row_terms = args.pairs;

  IntegerFinish integers;
  WeightBlocks blocks;
  PairTerms terms;
  std::array<float, kStripCols> scales;
  args.rows = block.rows;
  args.zeros = as<float>(scratch + zeros_at_);
  args.scratch = scratch + core_scratch_at_;
  args.c_stride = epilogue_.output_stride();
  args.upcoming_floats = b_step_ == kPanelCols ? pass_segments_ * pass_depth_ * kPanelCols : 0;

  // Each pass crosses all strips while its part of A is in cache, unless the sums cannot wait.
  struct Place {
    int64_t strip;
    int64_t segment;
    int64_t offset;
  };
  const int64_t end_strip = block.first_strip + block.strips;
  const int64_t strips_at_once = epilogue_.is_staged() ? 1 : block.strips;
  const auto b_at = [&](const Place& at) {
    return b + at.strip * strip_stride() + (at.segment * depth_ + at.offset) * b_step_;
  };
  for (Place at{block.first_strip, 0, 0}, next; at.strip < end_strip; at = next) {
    args.segments = std::min(pass_segments_, segments_ - at.segment);
    args.depth = std::min(pass_depth_, depth_ - at.offset);
    const bool ends_segment = at.offset + args.depth == depth_;
    const bool last = ends_segment && at.segment + args.segments == segments_;
    next = {is_streaming_ ? end_strip : at.strip + 1, at.segment, at.offset};
    if (strips_at_once == 1 || next.strip == end_strip) {
      next = last ? Place{next.strip, 0, 0}
             : ends_segment
                 ? Place{next.strip - strips_at_once, at.segment + args.segments, 0}
                 : Place{next.strip - strips_at_once, at.segment, at.offset + args.depth};
    }
    // After the last strip comes, usually, the next step's B.
    const bool wraps = next.strip == strips_ && block.row + block.rows < rows_;
    args.upcoming = wraps ? b : b_at(next);
    args.b = b_at(at);
    args.panel_stride = panel_stride_;
    args.b_step = b_step_;
    args.a = table + at.segment * args.a_stride;
    args.a_offset = at.offset;
    args.resume = at.segment + at.offset > 0;

    const Epilogue::Corner corner = corner_of(block, at.strip);
    args.cols = std::min((is_streaming_ ? block.strips : 1) * kStripCols, cols_ - corner.col);
    args.c = epilogue_.output(data, corner, scratch);
    args.finish = last ? epilogue_.finish(data, corner) : Finish();
    if (has_cold_output_) {
      const Epilogue::Corner then = corner_of(block, next.strip);
      args.upcoming_c = epilogue_.output(data, then, scratch);
      args.upcoming_addend = last ? epilogue_.finish(data, then).addend : nullptr;
    }
    if (core_.has_integer_sums) {
      args.has_same_rows = at.strip > block.first_strip;
      args.integers = &(integers = epilogue_.integers(data, corner, scratch));
    } else if (core_.blocks.size > 0) {
      args.blocks = &(blocks = core_.blocks.at(corner.col, data[3], data[4]));
    } else if (core_.has_paired_columns && last) {
      const float* own = paired_columns(data).scales + corner.col;
      for (int64_t col = kStripCols; col < 2 * kStripCols; col += kPanelCols) {
        __builtin_prefetch(own + col);
        __builtin_prefetch(paired_columns(data).offsets + corner.col + col);
      }
      if (args.finish.scale != nullptr) {
        std::transform(own, own + args.cols, args.finish.scale, scales.begin(), std::multiplies());
      }
      args.finish.scale = args.finish.scale != nullptr ? scales.data() : own;
    }
    if (row_terms != nullptr) {
      args.pairs =
          &(terms = {row_terms->rows + at.offset / pass_depth_ * args.a_stride * kPairedRowStride,
                     last ? row_terms->row_scales : nullptr, row_terms->row_offsets,
                     paired_columns(data).offsets + corner.col});
    }
    if (b_step_ != kPanelCols && !is_streaming_) prepare_strip(args, scratch);
    (row_terms != nullptr ? core_.paired->gemm : core_.gemm)(args);
    if (last) epilogue_.map(data, corner, block.rows, args.cols, scratch);
  }
}

// A strip of a B that is not packed has too many streams for the hardware to follow, and may lie in
// few sets of the cache.
void Product::prepare_strip(GemmArgs& args, std::byte* scratch) const {
  auto* packed = as<float>(scratch + core_scratch_at_);
  constexpr int64_t kSteps = 32;
  const int64_t ahead = pack_strip_ != nullptr ? kSteps * b_step_ : 2 * strip_stride();
  for (int64_t first = 0; first < args.depth; first += kSteps) {
    const int64_t steps = std::min(kSteps, args.depth - first);
    const float* from = args.b + first * b_step_;
    if (!has_small_b_) fetch_runs(from + ahead, steps, b_step_, kStripCols);
    if (pack_strip_ == nullptr) continue;
    pack_panels(pack_strip_,
                {from, steps, round_up(args.cols, kPanelCols), b_step_, 1, panel_stride_},
                packed + first * kPanelCols, args.depth);
  }
  if (pack_strip_ == nullptr) return;
  args.b = packed;
  args.panel_stride = args.depth * kPanelCols;
  args.b_step = kPanelCols;
}

void gemm_plain(const GemmArgs& args) {
  for (int64_t row = 0; row < args.rows; ++row) {
    for (int64_t col = 0; col < args.cols; ++col) {
      float& result = args.c[row * args.c_stride + col];
      const float* b = args.b + panel_offset(col, args.panel_stride);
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
