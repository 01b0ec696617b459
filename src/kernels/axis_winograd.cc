#include "kernels/axis_winograd.h"

#include "kernels/by_group.h"
#include "kernels/catalog.h"

namespace corten::kernels {
namespace {

// How many tiles, from the first on, are alike and start at consecutive pixels.
int64_t count_neighbours(std::span<const AxisTile> tiles) {
  int64_t count = 1;
  while (count < std::ssize(tiles) && tiles[count].pixel == tiles[0].pixel + count &&
         tiles[count].pixels == tiles[0].pixels) {
    ++count;
  }
  return count;
}

}  // namespace

AxisWinograd::AxisWinograd(const Request& request)
    : direct_(without_transformed_weights(request)),
      transform_inputs_(kTransformAxisInputs[request.isa]),
      transform_outputs_(kTransformAxisOutputs[request.isa]),
      has_large_input_(TileProducts::is_large(request.operands[1])),
      has_large_output_(TileProducts::is_large(request.operands[0])),
      channels_(request.operands[1].dim(-1)),
      outputs_(request.operands[0].dim(2)) {
  const Window& window = direct_.window();
  int index = 0;
  while (index < 2 && window.axis(index).taps == 1) ++index;
  Window::Axis axis = window.axis(index);
  expect(AxisCut::is_possible(axis.taps, axis.stride, axis.dilation) &&
         !direct_.epilogue().is_staged());
  cut_ = AxisCut::of(axis.taps, axis.stride);
  is_dilated_ = axis.dilation > 1;
  other_taps_ = window.taps() / axis.taps;

  int64_t inner = 1;
  for (int later = index + 1; later < 3; ++later) inner *= window.axis(later).outputs;
  step_ = checked_mul(axis.dilation, inner);
  sheet_pixels_ = axis.outputs * inner;
  slab_pixels_ = checked_mul(cut_.size, step_);
  line_multiple_ = index == 1 ? cut_.size * axis.dilation : 1;
  sheet_tiles_ =
      sheet_pixels_ / slab_pixels_ * step_ + std::min(sheet_pixels_ % slab_pixels_, step_);
  const int64_t sheets = window.pixels() / sheet_pixels_;
  tiles_ = sheets * sheet_tiles_;

  // The choice must not depend on the batch, or a row's bits would. The weights are larger, so they
  // need enough tiles to pay for reading them, and tiles that are mostly filled.
  constexpr int64_t kFewestTiles = 2 * kTileRows;
  is_direct_ = transform_inputs_ == nullptr || tiles_ / request.operands[1].dim(0) < kFewestTiles ||
               5 * sheet_tiles_ * cut_.products() > 4 * sheet_pixels_ * axis.taps;

  axis.taps = cut_.reach();
  if (!is_dilated_) {
    axis.outputs = ceil_div(axis.outputs, cut_.size);
    axis.stride *= cut_.size;
  }
  reach_ = window.with_axis(index, axis);

  constexpr int64_t kRoom = TileProducts::kMaxBlockTiles;
  scratch_.add<std::byte>(direct_.work().scratch_bytes);
  products_ = TileProducts(request, kRoom, AxisCut::kPositions, scratch_);
  expect(products_.positions() == AxisCut::kPositions &&
         products_.depth() == checked_mul(cut_.parts * other_taps_, channels_));
  if (!is_direct_) products_.share(tiles_, kRoom, request.threads);
  pixels_at_ = scratch_.add<const float*>(checked_mul(reach_.taps(), kRoom));
  zeros_at_ = scratch_.add<float>(channels_);
}

Work AxisWinograd::work() const {
  if (is_direct_) {
    return Work::of_product(direct_.work().tasks, scratch_.bytes(), direct_.work().operations);
  }
  return Work::of_product(
      products_.tasks(), scratch_.bytes(),
      2 * static_cast<double>(tiles_) *
          static_cast<double>(cut_.products() * other_taps_ * channels_ * outputs_));
}

void AxisWinograd::run(Data data, int64_t task, std::byte* scratch) const {
  if (is_direct_) {
    direct_.run(data, task, scratch);
    return;
  }
  products_.for_units(
      task, [&](const Unit& unit, bool is_new) { run_unit(data, unit, is_new, false, scratch); });
}

void AxisWinograd::run_pixels(Data data, int64_t first, int64_t end, std::byte* scratch) const {
  if (is_direct_) {
    direct_.run_pixels(data, first, end, scratch);
    return;
  }
  const auto tile_at = [&](int64_t pixel) {
    return pixel / sheet_pixels_ * sheet_tiles_ + pixel % sheet_pixels_ / cut_.size;
  };
  const int64_t end_tile = tile_at(end);
  for (int64_t tile = tile_at(first), count = 0; tile < end_tile; tile += count) {
    count = std::min(TileProducts::kMaxBlockTiles, end_tile - tile);
    for (int64_t strip = 0; strip < products_.strips(); ++strip) {
      run_unit(data, {tile, count, strip}, strip == 0, true, scratch);
    }
  }
}

// Calls `body(first, count)` for the tiles' pixels, in runs as long as can be.
template <class Body>
void AxisWinograd::for_pixel_runs(Tiles tiles, const Body& body) const {
  int64_t first = 0;
  int64_t end = 0;
  for (int64_t count = 0; !tiles.empty(); tiles = tiles.subspan(count)) {
    count = count_neighbours(tiles);
    for (int64_t index = 0, at = tiles[0].pixel; index < tiles[0].pixels; ++index, at += step_) {
      if (at != end) {
        if (first < end) body(first, end - first);
        first = at;
      }
      end = at + count;
    }
  }
  if (first < end) body(first, end - first);
}

void AxisWinograd::run_unit(Data data, const Unit& unit, bool is_new, bool is_in_band,
                            std::byte* scratch) const {
  std::array<Places, 2> places;
  const Tiles tiles = place_tiles(unit.first, unit.count, places[0]);
  const int64_t end = unit.first + unit.count;
  const Tiles fetched_outputs = has_large_output_ && !is_in_band ? tiles : Tiles();
  const Tiles fetched_inputs = has_large_input_ && unit.strip + 1 == products_.strips()
                                   ? place_tiles(end, std::min(unit.count, tiles_ - end), places[1])
                                   : Tiles();
  if (is_new) transform_inputs(data, unit.first, tiles, scratch);
  for (int64_t position = 0; position < AxisCut::kPositions; ++position) {
    const auto share_of = [&](Tiles all) {
      return all.first(all.size() * (position + 1) / AxisCut::kPositions)
          .subspan(all.size() * position / AxisCut::kPositions);
    };
    for_pixel_runs(share_of(fetched_outputs), [&](int64_t first, int64_t count) {
      direct_.epilogue().fetch(data, {0, first, unit.strip * TileProducts::kStripCols}, count,
                               products_.cols(unit.strip));
    });
    for_pixel_runs(share_of(fetched_inputs), [&](int64_t first, int64_t count) {
      direct_.window().fetch(as<float>(data[1]), first, count);
    });
    const int64_t parts = position + 1 < AxisCut::kPositions ? cut_.parts : cut_.full_parts;
    products_.multiply(data, unit, position, parts * other_taps_ * channels_, scratch);
  }
  transform_outputs(data, unit.strip, tiles, scratch);
}

AxisWinograd::Tiles AxisWinograd::place_tiles(int64_t first, int64_t count, Places& places) const {
  int64_t sheet_end = (first / sheet_tiles_ + 1) * sheet_pixels_;
  const int64_t tile = first % sheet_tiles_;
  int64_t slab = sheet_end - sheet_pixels_ + tile / step_ * slab_pixels_;
  int64_t offset = tile % step_;
  for (AxisTile& place : std::span(places).first(count)) {
    place = {slab + offset, cut_.size};
    while (place.pixel + (place.pixels - 1) * step_ >= sheet_end) --place.pixels;
    if (++offset == step_) {
      offset = 0;
      slab += slab_pixels_;
    }
    if (slab + offset >= sheet_end) {
      offset = 0;
      slab = std::exchange(sheet_end, sheet_end + sheet_pixels_);
    }
  }
  return std::span(places).first(count);
}

void AxisWinograd::transform_inputs(Data data, int64_t first_tile, Tiles tiles,
                                    std::byte* scratch) const {
  auto* pixels = as<const float*>(scratch + pixels_at_);
  auto* zeros = as<float>(scratch + zeros_at_);
  std::fill_n(zeros, channels_, 0.0F);
  for (int64_t first = 0, count = 0; first < std::ssize(tiles); first += count) {
    // With dilation the window moves by pixels, of which only some start a tile.
    count = is_dilated_ ? count_neighbours(tiles.subspan(first)) : std::ssize(tiles);
    reach_.point(as<float>(data[1]), is_dilated_ ? tiles[first].pixel : first_tile, count, zeros,
                 pixels);
    float* transformed = products_.inputs(scratch) + first * products_.depth();
    for (int64_t part = 0; part < cut_.parts; ++part) {
      for (int64_t tap = 0; tap < other_taps_; ++tap, transformed += channels_) {
        transform_inputs_({pixels + (cut_.first_taps[part] * other_taps_ + tap) * count,
                           cut_.stride * other_taps_ * count, count, channels_, transformed,
                           products_.depth(), products_.input_stride()});
      }
    }
  }
}

void AxisWinograd::transform_outputs(Data data, int64_t strip, Tiles tiles,
                                     std::byte* scratch) const {
  const Epilogue& epilogue = direct_.epilogue();
  const Epilogue::Corner corner{0, 0, strip * TileProducts::kStripCols};
  const int64_t cols = products_.cols(strip);
  const uint32_t not_finite = transform_outputs_(
      {cut_.size, tiles, step_, products_.products(scratch), products_.product_stride(),
       TileProducts::kStripCols, cols, epilogue.output(data, corner, scratch),
       epilogue.output_stride(), epilogue.finish(data, corner)});
  if (epilogue.has_map()) {
    for_pixel_runs(tiles, [&](int64_t first, int64_t count) {
      epilogue.map(data, {0, first, corner.col}, count, cols, scratch);
    });
  }
  // The transforms spread an infinity or NaN over the whole tile, so such a tile is redone.
  for (uint32_t left = not_finite; left != 0; left &= left - 1) {
    const AxisTile& tile = tiles[std::countr_zero(left)];
    for (int64_t index = 0; index < tile.pixels; ++index) {
      direct_.run_strip(data, tile.pixel + index * step_, 1, strip, scratch);
    }
  }
}

}  // namespace corten::kernels

CORTEN_DEFINE_KERNEL(axis_winograd_conv, ByGroup<corten::kernels::AxisWinograd>);
