// Resizing images, as weighted sums along one axis at a time. With fixed shapes, the positions and
// weights are constants.
#include <cmath>

#include "onnx/formulas.h"
#include "onnx/lowering.h"

namespace corten::onnx {
namespace {

using enum MapOp;

Val element(Val list, int64_t index) { return reshape(slice(list, 0, index, 1), {}); }

class Resizer {
 public:
  explicit Resizer(Call& call)
      : graph_(call.graph()),
        mode_(call.choice("mode", {"nearest", "linear", "cubic"})),
        // Before opset 11 there was one rule, and these attributes did not exist.
        rule_(call.opset() < 11 ? size_t{kAsymmetric}
                                : call.choice("coordinate_transformation_mode",
                                              {"half_pixel", "asymmetric", "align_corners",
                                               "pytorch_half_pixel", "half_pixel_symmetric",
                                               "tf_crop_and_resize", "tf_half_pixel_for_nn"})),
        rounding_(call.opset() < 11
                      ? kEarlyRounding
                      : call.choice("nearest_mode",
                                    {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
        cubic_a_(call.real("cubic_coeff_a", -0.75F)),
        outside_(call.real("extrapolation_value", 0)),
        excludes_outside_(call.flag("exclude_outside")),
        antialiases_(call.flag("antialias")) {}

  bool crops() const { return rule_ == kCrop; }
  bool interpolates() const { return mode_ != 0; }

  // The scale is `stretched` / size, kept as two numbers so that whole positions come out exact.
  struct Stretch {
    Dim count;
    Val stretched;
    bool is_unscaled = false;
    Val start{};  // of the region of interest, from 0 to 1
    Val end{};
  };

  Val resize(Val x, int axis, const Stretch& stretch) const {
    const Val size = real(graph_, x->shape[axis]);
    const Val position = source_positions(size, stretch);
    const Val result = interpolates()
                           ? interpolate(x, axis, position, min(stretch.stretched / size, 1))
                           : pick(x, axis, nearest(position, stretch.stretched < size));
    if (!crops()) return result;
    return select(along((position < 0) | (size - 1 < position), axis, x->rank()), like(x, outside_),
                  result);
  }

 private:
  enum Rule : uint8_t {
    kHalfPixel,
    kAsymmetric,
    kCorners,
    kTorch,
    kSymmetric,
    kCrop,
    kHalfPixelForNearest
  };
  static constexpr size_t kEarlyRounding = 4;

  Val source_positions(Val size, const Stretch& stretch) const {
    const Val index = cast(iota(graph_, stretch.count), DType::kFloat64);
    const Val stretched = stretch.stretched;
    const Val is_single = equal(stretched, 1);
    const Val centre = (index + 0.5) * size / stretched;
    const Val spread = index * (size - 1) / (stretched - 1);
    switch (rule_) {
      case kAsymmetric: return index * size / stretched;
      case kCorners: return select(is_single, like(index, 0), spread);
      case kTorch: return select(is_single, like(index, 0), centre - 0.5);
      case kSymmetric:
        return centre - 0.5 + size / 2 * (1 - real(graph_, stretch.count) / stretched);
      case kCrop:
        return select(is_single, (size - 1) / 2, spread) * (stretch.end - stretch.start) +
               stretch.start * (size - 1);
      case kHalfPixelForNearest: return centre;
      default: return centre - 0.5;
    }
  }

  Val nearest(Val position, Val shrinks) const {
    switch (rounding_) {
      case 0: return apply(kCeil, position - 0.5);
      case 1: return apply(kFloor, position + 0.5);
      case 2: return apply(kFloor, position);
      case 3: return apply(kCeil, position);
      default: return select(shrinks, apply(kCeil, position), apply(kFloor, position));
    }
  }

  static Val indices_into(Val x, int axis, Val at) {
    return cast(min(max(at, 0), real(x.graph(), x->shape[axis]) - 1), DType::kInt64);
  }

  // A blend can write into a joined image, and takes neighbours a vector at a time.
  static Val pick(Val x, int axis, Val at) {
    const Val ones = broadcast_to(cast(like(at, 1), DType::kFloat32), {at->dim(0), 1});
    return blend(x, unsqueeze(indices_into(x, axis, at), 1), ones, axis);
  }

  Val interpolate(Val x, int axis, Val position, Val shrink) const {
    const auto radius = static_cast<int64_t>(mode_);
    const Val narrowing = antialiases_ ? shrink : like(shrink, 1);
    const Dim reach = antialiases_
                          ? max(read_dim(cast(apply(kCeil, radius / narrowing), DType::kInt64)), 1)
                          : radius;
    // [outputs, taps]
    const Val taps = unsqueeze(apply(kFloor, position), 1) +
                     cast(iota(graph_, 2 * reach) + literal(graph_, 1 - reach), DType::kFloat64);
    Val weights = weight_at((taps - unsqueeze(position, 1)) * narrowing,
                            mode_ == 2 ? std::optional(cubic_a_) : std::nullopt);
    if (excludes_outside_) {
      weights =
          select((0 <= taps) & (taps < real(graph_, x->shape[axis])), weights, like(weights, 0));
    }
    if (excludes_outside_ || antialiases_) weights = weights / reduce(ReduceOp::kSum, weights, {1});
    return blend(x, indices_into(x, axis, taps), cast(weights, x->type), axis);
  }

  graph::Graph& graph_;
  size_t mode_;  // also the filter's radius
  size_t rule_;
  size_t rounding_;
  double cubic_a_;
  double outside_;
  bool excludes_outside_;
  bool antialiases_;
};

// The size is rounded down from a float32 product, as ONNX's shape inference has it.
Resizer::Stretch stretch_by(Dim size, Val scales, int64_t index) {
  graph::Graph& graph = scales.graph();
  const Val scale = element(scales, index);
  const Val stretched = real(graph, size) * cast(scale, DType::kFloat64);
  const double known = element_of(scales, index).value_or(NAN);
  if (known > 0 && known < 1024 &&
      (size.is_constant() || known * 1024 == std::floor(known * 1024))) {
    return {size.is_constant() ? Dim(static_cast<int64_t>(static_cast<float>(size.constant()) *
                                                          static_cast<float>(known)))
                               : floor_div(size * static_cast<int64_t>(known * 1024), 1024),
            stretched, known == 1};
  }
  require(graph, read_dim(0 < scale), "a scale is not positive");
  return {max(read_dim(cast(real(graph, size, scale->type) * scale, DType::kInt64)), 0), stretched};
}

std::vector<Resizer::Stretch> stretches_to(Call& call, const Shape& from, const Shape& to) {
  graph::Graph& graph = call.graph();
  const size_t policy =
      call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  std::vector<Resizer::Stretch> stretches;
  Val common;
  for (size_t index = 0; index < from.size(); ++index) {
    require(graph, less_equal(0, to[index]), "the sizes ", to, " are negative");
    stretches.push_back({max(to[index], 0), real(graph, to[index]), to[index] == from[index]});
    const Val scale = stretches.back().stretched / real(graph, from[index]);
    common = !common ? scale : policy == 1 ? min(common, scale) : max(common, scale);
  }
  for (size_t index = 0; policy != 0 && index < from.size(); ++index) {
    const Val stretched = real(graph, from[index]) * common;
    stretches[index] = {max(read_dim(cast(stretched + 0.5, DType::kInt64)), 0), stretched};
  }
  return stretches;
}

Vals resize(Call& call) {
  const Resizer resizer(call);
  Val x = call[0];
  Ints axes = call.integers("axes").value_or(axis_range(0, x->rank()));
  Shape sizes;
  for (int64_t& axis : axes) sizes.push_back(x->shape[axis = graph::resolve_axis(axis, x->rank())]);
  const auto count = std::ssize(axes);

  std::vector<Resizer::Stretch> stretches;
  if (call.optional(3)) {
    stretches = stretches_to(call, sizes, read_dims(reshape(call[3], {count})));
  } else {
    call.ignore("keep_aspect_ratio_policy");
    const Val scales =
        reshape(call.opset() < 9 ? call.reals("scales") : call[call.opset() < 11 ? 1 : 2], {count});
    for (int64_t index = 0; index < count; ++index) {
      stretches.push_back(stretch_by(sizes[index], scales, index));
    }
  }

  if (resizer.interpolates()) x = cast(x, x->type == DType::kFloat64 ? x->type : DType::kFloat32);
  // Picking along the last axes is the slower, so it is done on the least data. The order of
  // sums is fixed, or fixing a shape could change a result.
  Ints order = axis_range(0, static_cast<int>(count));
  std::ranges::reverse(order);
  const auto shrinks = [&](int64_t index) {
    return !resizer.interpolates() && less(stretches[index].count, sizes[index]) == 1;
  };
  std::reverse(order.begin(), std::ranges::stable_partition(order, shrinks).begin());
  for (const int64_t index : order) {
    Resizer::Stretch& stretch = stretches[index];
    if (stretch.is_unscaled && !resizer.crops()) continue;
    if (resizer.crops()) {
      const Val region = reshape(cast(call[1], DType::kFloat64), {2 * count});
      stretch.start = element(region, index);
      stretch.end = element(region, index + count);
    }
    x = resizer.resize(x, static_cast<int>(axes[index]), stretch);
  }
  return {cast(resizer.interpolates() && !is_float(call[0]->type) ? apply(kRound, x) : x,
               call[0]->type)};
}

}  // namespace

Val weight_at(Val distance, std::optional<double> a) {
  const Val x = apply(kAbs, distance);
  if (!a) return max(1 - x, 0);
  return select(x <= 1, (x * (*a + 2) - (*a + 3)) * x * x + 1,
                select(x < 2, (((x - 5) * x + 8) * x - 4) * *a, like(x, 0)));
}

std::vector<Operator> resize_operators() { return {{"Resize", resize}, {"Upsample", resize}}; }

}  // namespace corten::onnx
