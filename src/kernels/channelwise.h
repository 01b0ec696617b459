// Windows that keep channels apart: pooling and depthwise convolution. Their operands begin with
// an output [1, pixels, channels] and the Window's input, and their parameters with the Window's.
#pragma once

#include <cmath>
#include <cstring>

#include "kernels/epilogue.h"
#include "kernels/window.h"

namespace corten::kernels {

// Walks the output in blocks of pixels, with a pointer table for each.
class Channelwise {
 public:
  static constexpr int64_t kMaxBlockPixels = 64;

  // The table has an entry for each `group` of pixels along the width.
  Channelwise(const Request& request, ScratchLayout& scratch, int64_t group = 1) : group_(group) {
    expect(request.operands.size() >= 2);
    const View& output = request.operands[0];
    const View& input = request.operands[1];
    window_ = Window(input, request.params);
    has_bytes_ = input.type != DType::kFloat32;
    channels_ = input.dim(-1) * (has_bytes_ ? 4 : 1);
    expect(output.rank == 3 && output.has_dense_rows() && output.dim(0) == 1 &&
           output.dim(1) == window_.pixels() && output.dim(2) == channels_);
    out_stride_ = output.stride(1);
    walked_ = group > 1 ? window_.in_groups(group) : window_;
    constexpr int64_t kTableEntries = 1024;   // 8 KiB, to leave most of L1 for the pixels
    constexpr int64_t kBlockElements = 4096;  // so that an epilogue finds them in L1
    const int64_t most =
        std::clamp<int64_t>(kTableEntries / walked_.taps(), 1, kMaxBlockPixels / group);
    block_entries_ = std::clamp<int64_t>(kBlockElements / channels_ / group / 8 * 8,
                                         std::min<int64_t>(group > 1 ? 4 : 8, most), most);
    // As much as any group needs, since the group depends on the instruction set.
    table_at_ = scratch.add<const float*>(
        std::max(kTableEntries, checked_mul(window_.taps(), kGroupPixels)));
    padding_at_ = scratch.add<float>(channels_);
    const double reads =
        static_cast<double>(output.count()) * static_cast<double>(window_.taps() + 2);
    split_ = Split(walked_.pixels(), 0.025 * reads, request.threads);
  }

  // The routine for groups of kGroupPixels, or null.
  static WindowFn* find_slide(const Request& request, Slide kind) {
    const Window::Axis across = Window(request.operands[1], request.params).axis(2);
    if (request.isa == Isa::kPlain || across.dilation != 1 || across.outputs < 4) return nullptr;
    return kFindSlide[request.isa](kind, across.taps, across.stride);
  }

  const Window& window() const { return window_; }
  bool has_bytes() const { return has_bytes_; }
  int64_t tasks() const { return split_.tasks(); }

  // Entries of the table, from the first to the one past the last.
  using Range = std::pair<int64_t, int64_t>;
  Range of_task(int64_t task) const { return {split_.begin(task), split_.end(task)}; }
  Range lines(int64_t first, int64_t count) const {
    return {first * walked_.axis(2).outputs, (first + count) * walked_.axis(2).outputs};
  }

  // Calls `body(first_pixel, pixels, args)` for each block of the range. Bytes are padded with a
  // whole number.
  template <class Body>
  void run(Data data, Range range, std::byte* scratch, float padding, const Body& body) const {
    auto* table = as<const float*>(scratch + table_at_);
    auto* outside = as<float>(scratch + padding_at_);
    if (has_bytes_) {
      std::memset(outside, static_cast<int>(padding), channels_);
    } else {
      std::fill_n(outside, channels_, padding);
    }
    const int64_t width = window_.axis(2).outputs;
    const int64_t across = walked_.axis(2).outputs;
    const auto pixel_of = [&](int64_t entry) {
      return entry / across * width + entry % across * group_;
    };
    for (int64_t first = range.first; first < range.second; first += block_entries_) {
      const int64_t count = std::min(block_entries_, range.second - first);
      (walked_.*(group_ > 1 ? &Window::point_by_pixel : &Window::point))(as<float>(data[1]), first,
                                                                         count, outside, table);
      WindowArgs args{table, walked_.taps(), count, channels_, has_bytes_, nullptr, out_stride_};
      args.width = width;
      args.taps_across = window_.axis(2).taps;
      args.first_x = first % across * group_;
      body(pixel_of(first), pixel_of(first + count) - pixel_of(first), args);
    }
  }

 private:
  Window window_;
  Window walked_;
  int64_t group_;
  bool has_bytes_;
  int64_t channels_;
  int64_t out_stride_;
  int64_t block_entries_;
  int64_t table_at_;
  int64_t padding_at_;
  Split split_;
};

// One further parameter: the PoolOp.
class Pool {
 public:
  explicit Pool(const Request& request)
      : op_(op_of(request)),
        pool_(request.operands[1].type != DType::kFloat32
                  ? nullptr
                  : Channelwise::find_slide(
                        request, op_ == PoolOp::kMax ? Slide::kLargest : Slide::kAverage)),
        blocks_(request, scratch_, pool_ != nullptr ? kGroupPixels : 1) {
    if (pool_ == nullptr) pool_ = kPool[request.isa];
    const DType type = request.operands[0].type;
    expect(blocks_.has_bytes() ? type == DType::kUInt8 && op_ == PoolOp::kMax
                               : type == DType::kFloat32);
  }

  Work work() const { return {blocks_.tasks(), scratch_.bytes()}; }

  const Channelwise& blocks() const { return blocks_; }

  void run(Data data, int64_t task, std::byte* scratch) const {
    run(data, blocks_.of_task(task), scratch);
  }
  void run(Data data, Channelwise::Range range, std::byte* scratch) const {
    const float padding = op_ == PoolOp::kMax && !blocks_.has_bytes() ? -INFINITY : 0;
    blocks_.run(
        data, range, scratch, padding, [&](int64_t first, int64_t pixels, WindowArgs& args) {
          args.out = as<float>(data[0] + first * args.out_stride * (args.has_bytes ? 1 : 4));
          std::array<float, Channelwise::kMaxBlockPixels> divisors;
          if (op_ != PoolOp::kMax) {
            blocks_.window().find_divisors(op_, first, pixels, divisors.data());
            args.divisors = divisors.data();
          }
          pool_(args);
        });
  }

 private:
  static PoolOp op_of(const Request& request) {
    expect(request.operands.size() == 2 && request.params.size() == Window::kParams + 1);
    return static_cast<PoolOp>(request.params.back());
  }

  ScratchLayout scratch_;
  PoolOp op_;
  WindowFn* pool_;
  Channelwise blocks_;
};

// Also for float32 groups of 2, 4 or 8 channels, which would fill little of the GEMM core's
// vectors. Further operands: float32 weights [taps * group, channels], packed, then an Epilogue's.
// Against bytes the weights are whole numbers, and so few that float32 holds each sum.
class Depthwise {
 public:
  explicit Depthwise(const Request& request)
      : group_(group_of(request)),
        convolve_(Channelwise::find_slide(request, slide_of(request.operands[1].type))),
        blocks_(request, scratch_, convolve_ != nullptr ? kGroupPixels : 1) {
    const View& output = request.operands[0];
    const View& weights = request.operands[2];
    epilogue_ = Epilogue(
        request,
        {3, Window::kParams, blocks_.has_bytes(), Channelwise::kMaxBlockPixels, output.dim(2)},
        scratch_);
    expect(weights.type == DType::kFloat32 && weights.is_dense() &&
           weights.dim(0) == ceil_div(output.dim(2), kPanelCols) && weights.dim(2) == kPanelCols &&
           weights.dim(1) == checked_mul(blocks_.window().taps(), group_) &&
           (group_ == 1 || !blocks_.has_bytes()) && output.dim(2) % group_ == 0);
    if (convolve_ == nullptr) convolve_ = kDepthwise[request.isa];
    operations_ = 2 * static_cast<double>(output.count()) *
                  static_cast<double>(blocks_.window().taps() * group_);
  }

  Work work() const { return Work::of_product(blocks_.tasks(), scratch_.bytes(), operations_); }

  const Channelwise& blocks() const { return blocks_; }

  void run(Data data, int64_t task, std::byte* scratch) const {
    run(data, blocks_.of_task(task), scratch);
  }
  void run(Data data, Channelwise::Range range, std::byte* scratch) const {
    blocks_.run(data, range, scratch, epilogue_.padding(data),
                [&](int64_t first, int64_t pixels, WindowArgs& args) {
                  const Epilogue::Corner corner{0, first, 0};
                  args.weights = as<float>(data[2]);
                  args.panel_stride = blocks_.window().taps() * group_ * kPanelCols;
                  args.group = group_;
                  args.finish = epilogue_.finish(data, corner);
                  args.out = epilogue_.output(data, corner, scratch);
                  args.out_stride = epilogue_.output_stride();
                  IntegerFinish integers;
                  if (args.has_bytes) {
                    args.integers = &(integers = epilogue_.integers(data, corner, scratch));
                  }
                  convolve_(args);
                  epilogue_.map(data, corner, pixels, args.channels, scratch);
                });
  }

 private:
  static int64_t group_of(const Request& request) {
    expect(request.operands.size() >= 3 && request.operands[2].rank == 3);
    const int64_t group =
        request.operands[2].dim(1) / Window(request.operands[1], request.params).taps();
    expect(group == 1 || group == 2 || group == 4 || group == 8);
    return group;
  }

  Slide slide_of(DType input) const {
    if (input != DType::kFloat32) return Slide::kByteConvolution;
    return group_ == 1 ? Slide::kConvolution : Slide::kGroups;
  }

  ScratchLayout scratch_;
  int64_t group_;
  WindowFn* convolve_;
  Channelwise blocks_;
  Epilogue epilogue_;
  double operations_;
};

}  // namespace corten::kernels
