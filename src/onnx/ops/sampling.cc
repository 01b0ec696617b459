// Reading images at positions that come from data.
#include "onnx/formulas.h"
#include "onnx/window.h"

namespace corten::onnx {
namespace {

using enum MapOp;

// What each point takes: these broadcast to [the taps along each axis, points].
struct Taps {
  Val pixels;
  Val weights;
  Val are_inside;
};

// Interpolates an image, [images, channels, spatial axes].
struct Sampler {
  Val x;
  Vals positions{};    // in pixels, for each spatial axis: [images, any axes, 1]
  int radius = 1;      // 0 takes the nearest pixel, and 2 is cubic
  size_t padding = 0;  // zeros, the border or a reflection
  bool aligns_corners = false;

  // Gives [images, channels, the positions' axes]. Each point blends some of all the images'
  // pixels, after which comes one of zeros for whatever lies outside.
  Val sample() const {
    graph::Graph& graph = x.graph();
    Shape shape = positions[0]->shape;
    const Dim points = graph::product(shape);
    Taps taps{reshape(coordinates(graph, shape, 0), {points}), like(x, 1),
              scalar(graph, DType::kBool, 1)};
    for (int axis = 2; axis < x->rank(); ++axis) {
      taps = widened(taps, reshape(positions[axis - 2], {points}), axis);
    }
    const Dim channels = shape.back() = x->dim(1);
    const Dim pixels = x->dim(0) * graph::product(x->shape, 2);
    Val source = reshape(move_axis(x, 1, -1), {pixels * channels});
    if (padding == 0) {
      source = crop_or_pad(source, 0, 0, (pixels + 1) * channels);
      taps.pixels = select(taps.are_inside, taps.pixels, literal(graph, pixels));
      if (radius > 0) taps.weights = select(taps.are_inside, taps.weights, like(x, 0));
    }
    const Shape all = taps.pixels->shape;
    const auto by_point = [&](Val terms) {
      return transpose(
          reshape(broadcast_to(terms, all), {graph::product(all, 0, all.size() - 1), points}),
          {1, 0});
    };
    const Val samples = blend(reshape(source, {pixels + (padding == 0 ? 1 : 0), channels}),
                              by_point(taps.pixels), by_point(taps.weights), 0);
    return move_axis(reshape(samples, shape), -1, 1);
  }

  // Brings a position inside, for the modes that do not pad with zeros.
  Val fold_in(Val position, Val size) const {
    if (padding == 2) {
      const double margin = aligns_corners ? 0 : 0.5;
      const Val span = max(size - 1 + 2 * margin, 1e-9);
      position = span -
                 apply(kAbs, graph::map(kRem, {apply(kAbs, position + margin), span * 2}) - span) -
                 margin;
    }
    return min(max(position, 0), size - 1);
  }

  // With the taps along one more axis.
  Taps widened(const Taps& taps, Val position, int axis) const {
    graph::Graph& graph = x.graph();
    const Val size = real(graph, x->shape[axis], x->type);
    if (padding != 0 && radius < 2) position = fold_in(position, size);
    const Val offsets = cast(iota(graph, std::max(2 * radius, 1)), x->type) + (1 - radius);
    const Val at =
        radius == 0 ? apply(kRound, position) : apply(kFloor, position) + along(offsets, 0, axis);
    const std::optional<double> cubic = radius == 2 ? std::optional(-0.75) : std::nullopt;
    return {taps.pixels * literal(graph, x->shape[axis]) + cast(fold_in(at, size), DType::kInt64),
            radius == 0 ? taps.weights : taps.weights * weight_at(at - position, cubic),
            taps.are_inside & (0 <= at) & (at < size)};
  }
};

Vals grid_sample(Call& call) {
  const Val x = cast(call[0], graph::computed_type(call[0]->type));
  const Val grid = cast(call[1], x->type);
  if (x->rank() < 3 || x->rank() > 5 || grid->rank() != x->rank()) {
    fail(ErrorKind::kShape, "a grid of shape ", grid->shape, " does not suit an input of shape ",
         x->shape);
  }
  require(call.graph(), equal(grid->dim(-1), x->rank() - 2), "the grid has shape ", grid->shape);
  const size_t mode = call.opset() < 20 ? call.choice("mode", {"bilinear", "nearest", "bicubic"})
                                        : call.choice("mode", {"linear", "nearest", "cubic"});
  Sampler sampler{x,
                  {},
                  std::array{1, 0, 2}[mode],
                  call.choice("padding_mode", {"zeros", "border", "reflection"}),
                  call.flag("align_corners")};
  for (int axis = 2; axis < x->rank(); ++axis) {
    const Val size = real(call.graph(), x->shape[axis], x->type);
    const Val unit = slice(grid, -1, x->rank() - 1 - axis, 1) + 1;
    sampler.positions.push_back(sampler.aligns_corners ? unit / 2 * (size - 1)
                                                       : (unit * size - 1) / 2);
  }
  return {cast(sampler.sample(), call[0]->type)};
}

Vals affine_grid(Call& call) {
  const Val theta = call[0];
  const Shape sizes = read_dims(call[1]);
  if (sizes.size() < 3 || theta->rank() != 3) {
    fail(ErrorKind::kShape, "a matrix of shape ", theta->shape, " does not suit the size ", sizes);
  }
  const bool aligns_corners = call.flag("align_corners");
  Shape points(sizes.begin() + 2, sizes.end());
  points.push_back(1);
  Vals columns = {broadcast_to(like(theta, 1), points)};
  for (int axis = 0; axis + 1 < std::ssize(points); ++axis) {
    const Val index = cast(coordinates(call.graph(), points, axis), theta->type);
    const Val size = real(call.graph(), points[axis], theta->type);
    columns.insert(columns.begin(),
                   (aligns_corners ? index * 2 / max(size - 1, 1) : (index * 2 + 1) / size) - 1);
  }
  const Val homogeneous =
      reshape(concat(columns, -1), {graph::product(points), std::ssize(columns)});
  points.back() = theta->dim(1);
  points.insert(points.begin(), theta->dim(0));
  return {reshape(matmul(homogeneous, transpose(theta, {0, 2, 1})), std::move(points))};
}

Vals deform_conv(Call& call) {
  graph::Graph& graph = call.graph();
  const Val x = cast(call[0], graph::computed_type(call[0]->type));
  const Ints taps = filter_taps(call);
  const std::vector<WindowAxis> window = stated_window(call, taps);
  const int64_t offset_groups = call.integer("offset_group", 1);
  const int64_t groups = call.integer("group", 1);
  if (offset_groups < 1 || groups < 1) {
    fail(ErrorKind::kInvalidModel, "a count of groups is not positive");
  }
  const Shape shape = slide(x, call[1]->dim(0), window, false);
  const Shape filter(taps.begin(), taps.end());
  const Shape outputs(shape.begin() + 2, shape.end());

  // Each group of channels with offsets of its own counts as an image.
  Shape images = x->shape;
  images[0] = images[0] * offset_groups;
  images[1] = floor_div(images[1], offset_groups);
  const Shape points = {images[0], graph::product(filter), graph::product(outputs)};
  const Val offsets =
      reshape(cast(call[2], x->type), {points[0], points[1], std::ssize(taps), points[2]});
  Sampler sampler{reshape(x, images)};
  for (int axis = 0; axis < std::ssize(window); ++axis) {
    const Val tap = reshape(coordinates(graph, filter, axis), {points[1], 1, 1});
    const Val output = reshape(coordinates(graph, outputs, axis), {points[2], 1});
    const Val base = tap * literal(graph, window[axis].dilation) +
                     output * literal(graph, window[axis].stride) -
                     literal(graph, window[axis].pad_before);
    sampler.positions.push_back(move_axis(slice(offsets, 2, axis, 1), 2, 3) + cast(base, x->type));
  }
  Val samples = sampler.sample();
  if (call.optional(4)) samples = samples * unsqueeze(reshape(cast(call[4], x->type), points), 1);
  const Val y =
      reshape(multiply_patches(reshape(samples, {x->dim(0), x->dim(1), points[1], points[2]}),
                               cast(call[1], x->type), groups),
              shape);
  return {
      cast(call.optional(3) ? y + along(cast(call[3], y->type), 1, y->rank()) : y, call[0]->type)};
}

// Along one axis of a region: the two pixels beside each sample of each bin, [bins, 2 * samples].
struct Neighbours {
  Val indices;
  Val weights;
};

Neighbours neighbours(Val start, Val length, Dim size, int64_t bins, int64_t stated_samples) {
  graph::Graph& graph = start.graph();
  const Val bin = length / static_cast<double>(bins);
  const Dim samples = stated_samples > 0 ? stated_samples
                                         : max(read_dim(cast(apply(kCeil, bin), DType::kInt64)), 0);
  const auto count = [&](Dim dim) { return cast(iota(graph, dim), start->type); };
  const Val position = start + unsqueeze(count(bins), 1) * bin +
                       (count(samples) + 0.5) * bin / real(graph, samples, start->type);
  const Val last = real(graph, size - 1, start->type);
  const Val is_inside = cast((-1 <= position) & (position <= last + 1), start->type);
  const Val held = min(max(position, 0), last);
  const Val low = apply(kFloor, held);
  return {cast(graph::concat({low, min(low + 1, last)}, 1), DType::kInt64),
          graph::concat({(1 - (held - low)) * is_inside, (held - low) * is_inside}, 1)};
}

// A region at a time, because each has its own number of samples.
Vals roi_align(Call& call) {
  const Val x = cast(call[0], graph::computed_type(call[0]->type));
  if (x->rank() != 4) fail(ErrorKind::kShape, "expected an input of 4 axes, got shape ", x->shape);
  const bool is_centred =
      call.opset() >= 16 &&
      call.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0;
  const bool averages = call.choice("mode", {"avg", "max"}) == 0;
  const Ints bins = {call.integer("output_height", 1), call.integer("output_width", 1)};
  if (std::ranges::min(bins) < 1) fail(ErrorKind::kInvalidModel, "an output size is not positive");
  const int64_t samples = call.integer("sampling_ratio", 0);
  const Dim regions = call[2]->count();
  const Val corners =
      reshape(cast(call[1], x->type), {regions, 4}) * call.real("spatial_scale", 1) -
      (is_centred ? 0.5 : 0);
  const Val pixels = reshape(move_axis(x, 1, -1), {x->dim(0) * x->dim(2) * x->dim(3), x->dim(1)});

  const Val pooled = loop(call.graph(), regions, 1, {}, [&](Dim region, const Vals&) {
    const auto along_axis = [&](int axis) {
      const auto corner = [&](int index) {
        return reshape(slice(slice(corners, 0, region, 1), 1, index, 1), {});
      };
      const Val length = corner(3 - axis) - corner(1 - axis);
      const auto [indices, weights] =
          neighbours(corner(1 - axis), is_centred ? length : max(length, 1), x->dim(2 + axis),
                     bins[axis], samples);
      Shape shape(4, 1);  // the bins' axes, then the samples'
      shape[axis] = indices->dim(0);
      shape[2 + axis] = indices->dim(1);
      return Neighbours{reshape(indices, shape), reshape(weights, shape)};
    };
    const Neighbours rows = along_axis(0);
    const Neighbours cols = along_axis(1);
    const Val image = cast(slice(reshape(call[2], {regions}), 0, region, 1), DType::kInt64);
    const Val at = (image * literal(call.graph(), x->dim(2)) + rows.indices) *
                       literal(call.graph(), x->dim(3)) +
                   cols.indices;
    const Val terms = gather(pixels, at, 0) * unsqueeze(rows.weights * cols.weights, -1);
    const Dim count = floor_div(at->dim(2) * at->dim(3), 4);
    const Val result = averages ? reduce(ReduceOp::kSum, terms, {2, 3}) /
                                      real(call.graph(), max(count, 1), x->type)
                                : select(literal(call.graph(), {less(0, count)}, {}, DType::kBool),
                                         reduce(ReduceOp::kMax, terms, {2, 3}), like(x, 0));
    return graph::Turn{1, {}, {drop_axes(result, {2, 3})}};
  })[0];
  return {cast(move_axis(pooled, -1, 1), call[0]->type)};
}

}  // namespace

std::vector<Operator> sampling_operators() {
  return {
      {"AffineGrid", affine_grid},
      {"DeformConv", deform_conv},
      {"GridSample", grid_sample},
      {"RoiAlign", roi_align},
  };
}

}  // namespace corten::onnx
