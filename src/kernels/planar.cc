#include "kernels/planar.h"

#include <cmath>

#include "kernels/catalog.h"
#include "kernels/epilogue.h"
#include "kernels/window.h"

namespace corten::kernels {
namespace {

// Walks the output in parts: a few short lines, or a piece of a long one. The operands begin with
// the output [channels, lines, width] and a float32 input [images, channels, depth, height, width]
// that holds its padding. The parameters begin with a Window's, and the input's three sizes without
// the padding.
class Lines {
 public:
  static constexpr size_t kParams = Window::kParams + 3;
  static constexpr int64_t kPart = 1024;  // so that a window's lines stay in L1

  Lines(const Request& request, int64_t groups, ScratchLayout& scratch)
      : groups_(groups), input_(request.operands[1]) {
    const View& output = request.operands[0];
    expect(request.params.size() >= kParams && output.rank == 3 && output.has_dense_rows() &&
           input_.rank == 5 && input_.type == DType::kFloat32 && input_.has_dense_rows() &&
           groups > 0 && input_.dim(1) % groups == 0 && output.dim(0) % groups == 0);
    const auto sizes = request.params.subspan(Window::kParams, 3);
    window_ = Window({DType::kFloat32, 5, {input_.dim(0), sizes[0], sizes[1], sizes[2], 1}, {}},
                     request.params);
    for (int index = 0; index < 3; ++index) {
      const Window::Axis& axis = window_.axis(index);
      const int64_t starts = (axis.outputs - 1) * axis.stride + 1;
      expect(sizes[index] >= 0 && sizes[index] <= input_.dim(index + 2) &&
             starts <= input_.dim(index + 2) - (axis.taps - 1) * axis.dilation);
    }
    const Window::Axis& across = window_.axis(2);
    expect(across.stride <= kMaxLineStride && output.dim(2) == across.outputs &&
           output.dim(1) * across.outputs == window_.pixels());
    steps_ = checked_mul(window_.taps(), input_.dim(1) / groups);
    offsets_at_ = scratch.add<int64_t>(steps_);
    parts_ = ceil_div(across.outputs, kPart);
    split_ = Split(output.dim(1) * parts_,
                   0.025 * static_cast<double>(output.count()) * static_cast<double>(steps_ + 2),
                   request.threads);
  }

  const Window& window() const { return window_; }
  int64_t steps() const { return steps_; }
  int64_t tasks() const { return split_.tasks(); }

  // Calls `body(group, first_line, first_x, args)` for each part of the task.
  template <class Body>
  void run(Data data, int64_t task, std::byte* scratch, bool joins_lines, const Body& body) const {
    const Window::Axis& deep = window_.axis(0);
    const Window::Axis& tall = window_.axis(1);
    const Window::Axis& wide = window_.axis(2);
    LineArgs args{nullptr, list_offsets(scratch), steps_, wide.stride,
                  tall.stride * input_.stride(3)};
    const int64_t most_lines = joins_lines ? std::max<int64_t>(kPart / wide.outputs, 1) : 1;
    const int64_t group_stride = input_.dim(1) / groups_ * input_.stride(1);
    for (int64_t unit = split_.begin(task); unit < split_.end(task); unit += args.lines) {
      const int64_t line = unit / parts_;
      const int64_t plane = line / tall.outputs;
      const int64_t x = unit % parts_ * kPart;
      const int64_t start = plane / deep.outputs * input_.stride(0) +
                            plane % deep.outputs * deep.stride * input_.stride(2) +
                            line % tall.outputs * tall.stride * input_.stride(3) + x * wide.stride;
      args.lines =
          std::min({most_lines, tall.outputs - line % tall.outputs, split_.end(task) - unit});
      args.width = std::min(kPart, wide.outputs - x);
      for (int64_t group = 0; group < groups_; ++group) {
        args.in = as<float>(data[1]) + start + group * group_stride;
        body(group, line, x, args);
      }
    }
  }

 private:
  const int64_t* list_offsets(std::byte* scratch) const {
    auto* offsets = as<int64_t>(scratch + offsets_at_);
    const int64_t channels = input_.dim(1) / groups_;
    for (int64_t tap = 0, step = 0; step < steps_; ++tap) {
      int64_t offset = 0;
      int64_t rest = tap;
      for (int index = 2; index >= 0; rest /= window_.axis(index--).taps) {
        const Window::Axis& axis = window_.axis(index);
        offset += rest % axis.taps * axis.dilation * input_.stride(index + 2);
      }
      for (int64_t channel = 0; channel < channels; ++channel) {
        offsets[step++] = offset + channel * input_.stride(1);
      }
    }
    return offsets;
  }

  int64_t groups_;
  View input_;
  Window window_;
  int64_t steps_;
  int64_t offsets_at_;
  int64_t parts_;  // of a line
  Split split_;
};

// Further operands: dense weights [groups, taps * channels, outputs], then an Epilogue's.
class PlanarConv {
 public:
  explicit PlanarConv(const Request& request)
      : lines_(request, groups_of(request), scratch_),
        epilogue_(request, {3, Lines::kParams, false, 1, Lines::kPart}, scratch_),
        convolve_(kPlanarLine[request.isa]) {
    const View& output = request.operands[0];
    const View& weights = request.operands[2];
    outputs_ = output.dim(0) / weights.dim(0);
    expect(weights.type == DType::kFloat32 && weights.is_dense() &&
           weights.dim(1) == lines_.steps() && weights.dim(2) == outputs_);
    at_once_ = epilogue_.is_staged() ? 1 : ceil_div(outputs_, ceil_div(outputs_, kMaxLineOutputs));
    operations_ = 2 * static_cast<double>(output.count()) * static_cast<double>(lines_.steps());
  }

  Work work() const { return Work::of_product(lines_.tasks(), scratch_.bytes(), operations_); }

  void run(Data data, int64_t task, std::byte* scratch) const {
    lines_.run(data, task, scratch, !epilogue_.is_staged(),
               [&](int64_t group, int64_t line, int64_t x, LineArgs& args) {
                 args.out_stride = epilogue_.output_stride();
                 for (int64_t first = 0; first < outputs_; first += at_once_) {
                   const auto corner = [&](int64_t index) {
                     return Epilogue::Corner{group * outputs_ + first + index, line, x};
                   };
                   args.weights = as<float>(data[2]) + group * args.steps * outputs_ + first;
                   args.weight_stride = outputs_;
                   args.outputs = std::min(at_once_, outputs_ - first);
                   for (int64_t index = 0; index < args.outputs; ++index) {
                     args.out[index] = epilogue_.output(data, corner(index), scratch);
                     args.finish[index] = epilogue_.finish(data, corner(index));
                   }
                   convolve_(args);
                   for (int64_t index = 0; index < args.outputs; ++index) {
                     epilogue_.map(data, corner(index), args.lines, args.width, scratch);
                   }
                 }
               });
  }

 private:
  static int64_t groups_of(const Request& request) {
    expect(request.operands.size() >= 3 && request.operands[2].rank == 3);
    return request.operands[2].dim(0);
  }

  ScratchLayout scratch_;
  Lines lines_;
  Epilogue epilogue_;
  LineFn* convolve_;
  int64_t outputs_;  // of a group
  int64_t at_once_;
  double operations_;
};

// One further parameter: the PoolOp.
class PlanarPool {
 public:
  explicit PlanarPool(const Request& request)
      : lines_(request, channels_of(request), scratch_),
        pool_(kPlanarLine[request.isa]),
        op_(static_cast<PoolOp>(request.params.back())),
        output_(request.operands[0]) {
    expect(output_.type == DType::kFloat32 && output_.dim(0) == channels_of(request));
  }

  Work work() const { return {lines_.tasks(), scratch_.bytes()}; }

  void run(Data data, int64_t task, std::byte* scratch) const {
    std::array<float, Lines::kPart> divisors;
    lines_.run(
        data, task, scratch, true, [&](int64_t channel, int64_t line, int64_t x, LineArgs& args) {
          if (op_ != PoolOp::kMax && channel == 0) {
            lines_.window().find_divisors(op_, line * output_.dim(2) + x, args.lines * args.width,
                                          divisors.data());
            args.divisors = divisors.data();
          }
          args.out[0] =
              as<float>(data[0]) + channel * output_.stride(0) + line * output_.stride(1) + x;
          args.out_stride = output_.stride(1);
          pool_(args);
        });
  }

 private:
  static int64_t channels_of(const Request& request) {
    expect(request.operands.size() == 2 && request.operands[1].rank == 5);
    return request.operands[1].dim(1);
  }

  ScratchLayout scratch_;
  Lines lines_;
  LineFn* pool_;
  PoolOp op_;
  View output_;
};

}  // namespace

void line_plain(const LineArgs& args) {
  for (int64_t output = 0; output < args.outputs; ++output) {
    for (int64_t pixel = 0; pixel < args.lines * args.width; ++pixel) {
      const int64_t line = pixel / args.width;
      const int64_t x = pixel % args.width;
      double sum = 0;
      float largest = -INFINITY;
      for (int64_t step = 0; step < args.steps; ++step) {
        const float value = args.in[line * args.in_stride + args.offsets[step] + x * args.stride];
        sum += args.weights != nullptr
                   ? double{value} * args.weights[step * args.weight_stride + output]
                   : value;
        if (value > largest || std::isnan(value)) largest = value;
      }
      args.out[output][line * args.out_stride + x] =
          args.weights != nullptr    ? args.finish[output](static_cast<float>(sum), line, x)
          : args.divisors != nullptr ? static_cast<float>(sum / args.divisors[pixel])
                                     : largest;
    }
  }
}

}  // namespace corten::kernels

CORTEN_DEFINE_KERNEL(planar_conv, PlanarConv);
CORTEN_DEFINE_KERNEL(planar_pool, PlanarPool);
