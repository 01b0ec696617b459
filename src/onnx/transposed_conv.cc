// Output position q * stride + r is in phase r, and each phase is an ordinary convolution by some
// of the taps. None multiplies by an inserted zero, which would waste work and spread a NaN.
#include "onnx/transposed_conv.h"

#include <numeric>

namespace corten::onnx {
namespace {

// Past this, the phases are not worth a step each.
constexpr int64_t kMostPhasesApart = 64;
// A stride and a dilation together can give each tap a convolution of its own.
constexpr int64_t kMostParts = 1 << 14;

// Neighbouring phases of one axis that are alike. The first has `taps` taps from `first_tap` on,
// and each other one those that come next.
struct Phases {
  int64_t first;
  int64_t count;
  int64_t first_tap = 0;
  int64_t taps = 0;
};

// How far apart the taps of one phase are, and the inputs that they meet.
int64_t tap_step(const WindowAxis& axis) {
  return axis.stride / std::gcd(axis.stride, axis.dilation);
}
int64_t input_step(const WindowAxis& axis) {
  return axis.dilation / std::gcd(axis.stride, axis.dilation);
}

// How far before q the nearest and the furthest input of these phases lie.
Dim nearest(const WindowAxis& axis, const Phases& phases) {
  return floor_div(Dim(phases.first_tap) * axis.dilation, axis.stride);
}
Dim furthest(const WindowAxis& axis, const Phases& phases) {
  return nearest(axis, phases) + Dim(phases.taps - 1) * input_step(axis);
}

void expect_few_parts(int64_t count) {
  if (count <= kMostParts) return;
  fail(ErrorKind::kUnsupported, "its strides and dilations make over ", kMostParts, " parts");
}

// All of them, in order.
std::vector<Phases> phases_of(const WindowAxis& axis) {
  const int64_t step = tap_step(axis);
  const int64_t reached = std::min(axis.taps, step);
  std::vector<Phases> live;
  for (int64_t tap = 0; tap < reached; tap += live.back().count) {
    const int64_t end = tap < axis.taps % step ? axis.taps % step : reached;
    live.push_back({checked_mul(tap, axis.dilation) % axis.stride,
                    axis.dilation == 1 ? end - tap : 1, tap, ceil_div(axis.taps - tap, step)});
    expect_few_parts(std::ssize(live));
  }
  std::ranges::sort(live, {}, &Phases::first);
  std::vector<Phases> all;
  int64_t next = 0;
  for (const Phases& phases : live) {
    if (next < phases.first) all.push_back({next, phases.first - next});
    all.push_back(phases);
    next = phases.first + phases.count;
  }
  if (next < axis.stride) all.push_back({next, axis.stride - next});
  return all;
}

std::vector<Phases> one_by_one(const std::vector<Phases>& runs) {
  std::vector<Phases> singles;
  for (const Phases& run : runs) {
    for (int64_t index = 0; index < run.count; ++index) {
      singles.push_back({run.first + index, 1, run.first_tap + index, run.taps});
    }
  }
  return singles;
}

Val split_axis(Val x, int axis, Dim outer, Dim inner) {
  Shape shape = x->shape;
  shape[axis] = outer;
  shape.insert(shape.begin() + axis + 1, inner);
  return reshape(x, std::move(shape));
}

class TransposedConv {
 public:
  TransposedConv(Val x, Val weights, Val bias, const std::vector<WindowAxis>& window,
                 int64_t groups, const Shape& sizes)
      : x_(x), weights_(weights), bias_(bias), groups_(groups), outputs_(weights->dim(1)) {
    int64_t parts = 1;
    int64_t phases = 1;
    for (size_t index = 0; index < window.size(); ++index) {
      axes_.push_back(plan_axis(window[index], x->shape[index + 2], sizes[index]));
      expect_few_parts(parts *= std::ssize(axes_.back().runs));
      phases = checked_mul(phases, window[index].stride);
    }
    // A part then has the order of its place in the output, and a depthwise one stays so.
    if (phases <= kMostPhasesApart && (parts > 1 || groups > 1)) {
      for (Axis& axis : std::span(axes_).first(axes_.size() - (groups > 1 ? 0 : 1))) {
        axis.runs = one_by_one(axis.runs);
      }
    }
  }

  Val result() const {
    Shape joined = {x_->dim(0)};
    for (const Axis& axis : axes_) joined.push_back(axis.turns * axis.window.stride);
    joined.push_back(outputs_ * groups_);
    Val y = move_axis(reshape(join({}), joined), -1, 1);
    for (int at = 2; const Axis& axis : axes_) {
      y = crop_or_pad(y, at++, axis.window.pad_before - axis.skipped * axis.window.stride,
                      axis.size);
    }
    return y;
  }

 private:
  // The convolutions make `turns` values of q from `skipped` on, which is `beyond` past the input.
  struct Axis {
    WindowAxis window;
    std::vector<Phases> runs;
    Dim size;
    Dim skipped;
    Dim beyond;
    Dim turns;
  };

  static Axis plan_axis(const WindowAxis& window, Dim inputs, Dim size) {
    const std::vector<Phases> runs = phases_of(window);
    Dim skipped = max(floor_div(window.pad_before, window.stride), 0);
    for (const Phases& run : runs) {
      if (run.taps > 0) skipped = min(skipped, furthest(window, run));
    }
    const Dim beyond =
        ceil_div(max(window.pad_before + size - inputs * window.stride, 0), window.stride);
    return {window, runs, size, skipped, beyond, inputs + beyond - skipped};
  }

  // With these phases along the first axes and all along the rest, as [images, turns and phases of
  // each axis, groups, outputs].
  Val join(std::vector<Phases> chosen) const {
    const size_t index = chosen.size();
    if (index == axes_.size()) return compute(chosen);
    chosen.emplace_back();
    Vals parts;
    for (const Phases& run : axes_[index].runs) {
      chosen.back() = run;
      parts.push_back(join(chosen));
    }
    return concat(parts, static_cast<int>(2 * index + 2));
  }

  Val compute(const std::vector<Phases>& chosen) const {
    const int axes = static_cast<int>(axes_.size());
    Shape split = {x_->dim(0)};
    Shape counts;
    Shape shape = split;
    Ints order = {0};
    for (int index = 0; index < axes; ++index) {
      split.push_back(axes_[index].turns);
      counts.emplace_back(chosen[index].count);
      shape.insert(shape.end(), {split.back(), counts.back()});
      order.insert(order.end(), {1 + index, 2 + axes + index});
    }
    split.emplace_back(groups_);
    split.append_range(counts);
    split.push_back(outputs_);
    shape.insert(shape.end(), {groups_, outputs_});
    order.insert(order.end(), {1 + axes, 2 + 2 * axes});
    if (std::ranges::contains(chosen, 0, &Phases::taps)) {
      return broadcast_to(bias_ ? reshape(bias_, {groups_, outputs_}) : like(x_, 0), shape);
    }
    return transpose(reshape(move_axis(convolve(chosen, graph::product(counts)), 1, -1), split),
                     order);
  }

  // The channels are [groups, phases, outputs].
  Val convolve(const std::vector<Phases>& chosen, Dim phases) const {
    const int axes = static_cast<int>(axes_.size());
    const Dim channels = floor_div(weights_->dim(0), groups_);
    Val weights = move_axis(split_axis(weights_, 0, groups_, channels), 1, 2);
    Shape filter = {phases * outputs_ * groups_, channels};
    std::vector<WindowAxis> window;
    for (int index = 0; index < axes; ++index) {
      const Axis& axis = axes_[index];
      const Phases& run = chosen[index];
      const int at = weights->rank() - axes + index;
      const int64_t step = run.taps > 1 ? tap_step(axis.window) : run.count;
      weights = split_axis(crop_or_pad(weights, at, run.first_tap, Dim(run.taps) * step), at,
                           run.taps, step);
      weights = move_axis(slice(reverse(weights, at), at + 1, 0, run.count), at + 1, 1 + index);
      filter.emplace_back(run.taps);
      window.push_back({run.taps, 1, run.taps > 1 ? input_step(axis.window) : 1,
                        furthest(axis.window, run) - axis.skipped,
                        max(axis.beyond - nearest(axis.window, run), 0)});
    }
    const Val bias =
        bias_ ? broadcast_to(reshape(bias_, {groups_, 1, outputs_}), {groups_, phases, outputs_})
              : Val();
    Val y = with_bias(conv(x_, reshape(weights, filter), window, groups_), bias);
    for (int at = 2; const Axis& axis : axes_) y = slice(y, at++, 0, axis.turns);
    return y;
  }

  Val x_;
  Val weights_;
  Val bias_;
  int64_t groups_;
  Dim outputs_;
  std::vector<Axis> axes_;
};

}  // namespace

Val transposed_conv(Val x, Val weights, Val bias, const std::vector<WindowAxis>& window,
                    int64_t groups, const Shape& sizes) {
  return TransposedConv(x, weights, bias, window, groups, sizes).result();
}

}  // namespace corten::onnx
