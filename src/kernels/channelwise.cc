// Windows that keep channels apart: pooling and depthwise convolution. Their operands begin with
// an output [1, pixels, channels] and the Window's input, and their parameters with the Window's.
#include <cmath>

#include <cstring>
#include "base/elements.h"
#include "kernels/catalog.h"
#include "kernels/epilogue.h"
#include "kernels/window.h"

namespace corten::kernels {
namespace {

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
    expect(output.rank == 3 && output.is_dense() && output.dim(0) == 1 &&
           output.dim(1) == window_.pixels() && output.dim(2) == channels_);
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

  const Window& window() const { return window_; }
  bool has_bytes() const { return has_bytes_; }
  int64_t tasks() const { return split_.tasks(); }

  // Calls `body(first_pixel, pixels, args)` for each block of the task. Bytes are padded with a
  // whole number.
  template <class Body>
  void run(Data data, int64_t task, std::byte* scratch, float padding, const Body& body) const {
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
    for (int64_t first = split_.begin(task); first < split_.end(task); first += block_entries_) {
      const int64_t count = std::min(block_entries_, split_.end(task) - first);
      (walked_.*(group_ > 1 ? &Window::point_by_pixel : &Window::point))(as<float>(data[1]), first,
                                                                         count, outside, table);
      WindowArgs args{table, walked_.taps(), count, channels_, has_bytes_, nullptr, channels_};
      args.width = width;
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
  int64_t block_entries_;
  int64_t table_at_;
  int64_t padding_at_;
  Split split_;
};

// One further parameter: the PoolOp.
class Pool {
 public:
  explicit Pool(const Request& request) : blocks_(request, scratch_), pool_(kPool[request.isa]) {
    expect(request.params.size() == Window::kParams + 1);
    op_ = static_cast<PoolOp>(request.params.back());
    const DType type = request.operands[0].type;
    expect(blocks_.has_bytes() ? type == DType::kUInt8 && op_ == PoolOp::kMax
                               : type == DType::kFloat32);
  }

  Work work() const { return {blocks_.tasks(), scratch_.bytes()}; }

  void run(Data data, int64_t task, std::byte* scratch) const {
    const float padding = op_ == PoolOp::kMax && !blocks_.has_bytes() ? -INFINITY : 0;
    blocks_.run(data, task, scratch, padding, [&](int64_t first, int64_t, WindowArgs& args) {
      args.out = as<float>(data[0] + first * args.channels * (args.has_bytes ? 1 : 4));
      std::array<float, Channelwise::kMaxBlockPixels> divisors;
      for (int64_t pixel = 0; pixel < args.pixels && op_ != PoolOp::kMax; ++pixel) {
        const bool with_padding = op_ == PoolOp::kAverageWithPadding;
        divisors[pixel] =
            op_ == PoolOp::kSum
                ? 1
                : static_cast<float>(blocks_.window().taps_within(first + pixel, with_padding));
        args.divisors = divisors.data();
      }
      pool_(args);
    });
  }

 private:
  ScratchLayout scratch_;
  Channelwise blocks_;
  WindowFn* pool_;
  PoolOp op_;
};

// Also for float32 groups of 2, 4 or 8 channels, which would fill little of the GEMM core's
// vectors. Further operands: dense float32 weights [taps, group, channels], then an Epilogue's.
// Against bytes the weights are whole numbers, and so few that float32 holds each sum.
class Depthwise {
 public:
  explicit Depthwise(const Request& request)
      : group_(group_of(request)),
        convolve_(group_ == 1 ? find_slide(request) : nullptr),
        blocks_(request, scratch_, convolve_ != nullptr ? kGroupPixels : 1) {
    const View& output = request.operands[0];
    const View& weights = request.operands[2];
    epilogue_ = Epilogue(
        request,
        {3, Window::kParams, blocks_.has_bytes(), Channelwise::kMaxBlockPixels, output.dim(2)},
        scratch_);
    expect(weights.type == DType::kFloat32 && weights.is_dense() &&
           weights.count() == checked_mul(blocks_.window().taps() * group_, output.dim(2)) &&
           (group_ == 1 || !blocks_.has_bytes()) && output.dim(2) % group_ == 0);
    if (convolve_ == nullptr) convolve_ = kDepthwise[request.isa];
    operations_ = 2 * static_cast<double>(output.count()) *
                  static_cast<double>(blocks_.window().taps() * group_);
  }

  Work work() const { return {blocks_.tasks(), scratch_.bytes(), true, operations_}; }

  void run(Data data, int64_t task, std::byte* scratch) const {
    blocks_.run(data, task, scratch, epilogue_.padding(data),
                [&](int64_t first, int64_t pixels, WindowArgs& args) {
                  const Epilogue::Corner corner{0, first, 0};
                  args.weights = as<float>(data[2]);
                  args.group = group_;
                  args.finish = epilogue_.finish(data, corner);
                  args.out = epilogue_.output(data, corner, scratch);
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
    expect(request.operands.size() >= 3 && request.operands[2].rank >= 3);
    const int64_t group = request.operands[2].dim(-1);
    expect(group == 1 || group == 2 || group == 4 || group == 8);
    return group;
  }

  static WindowFn* find_slide(const Request& request) {
    const Window::Axis across = Window(request.operands[1], request.params).axis(2);
    if (request.isa == Isa::kPlain || across.dilation != 1 || across.outputs < 4) return nullptr;
    return kFindSlide[request.isa](across.taps, across.stride,
                                   request.operands[1].type != DType::kFloat32);
  }

  ScratchLayout scratch_;
  int64_t group_;
  WindowFn* convolve_;
  Channelwise blocks_;
  Epilogue epilogue_;

  double operations_;
};

float element_at(const WindowArgs& args, int64_t tap, int64_t pixel, int64_t channel) {
  const float* channels = args.table[tap * args.pixels + pixel];
  return args.has_bytes ? static_cast<float>(reinterpret_cast<const uint8_t*>(channels)[channel])
                        : channels[channel];
}

}  // namespace

void depthwise_plain(const WindowArgs& args) {
  for (int64_t pixel = 0; pixel < args.pixels; ++pixel) {
    for (int64_t channel = 0; channel < args.channels; ++channel) {
      double sum = 0;
      for (int64_t step = 0; step < args.taps * args.group; ++step) {
        sum += double{element_at(args, step / args.group, pixel,
                                 channel / args.group * args.group + step % args.group)} *
               args.weights[step * args.channels + channel];
      }
      const int64_t at = pixel * args.out_stride + channel;
      if (args.has_bytes) {
        finish_integer_plain(*args.integers, convert<int32_t>(sum), pixel, channel);
      } else {
        args.out[at] = args.finish(static_cast<float>(sum), pixel, channel);
      }
    }
  }
}

void pool_plain(const WindowArgs& args) {
  for (int64_t pixel = 0; pixel < args.pixels; ++pixel) {
    for (int64_t channel = 0; channel < args.channels; ++channel) {
      double sum = 0;
      float largest = -INFINITY;
      for (int64_t tap = 0; tap < args.taps; ++tap) {
        const float value = element_at(args, tap, pixel, channel);
        sum += value;
        if (value > largest || std::isnan(value)) largest = value;
      }
      const int64_t at = pixel * args.out_stride + channel;
      if (args.has_bytes) {
        reinterpret_cast<uint8_t*>(args.out)[at] = static_cast<uint8_t>(largest);
      } else {
        args.out[at] =
            args.divisors != nullptr ? static_cast<float>(sum / args.divisors[pixel]) : largest;
      }
    }
  }
}

}  // namespace corten::kernels

CORTEN_DEFINE_KERNEL(pool, Pool);
CORTEN_DEFINE_KERNEL(depthwise_conv, Depthwise);
