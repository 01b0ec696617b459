#include "kernels/winograd.h"

#include "kernels/by_group.h"
#include "kernels/catalog.h"
#include "kernels/conv.h"
#include "kernels/tile_products.h"

namespace corten::kernels {
namespace {

// The operands of a Conv of one group with a 3x3 window and no stride or dilation, and then its
// transformed weights. The parameters are the Conv's.
class Winograd {
 public:
  explicit Winograd(const Request& request)
      : direct_(without_transformed_weights(request)),
        transform_input_(kTransformInput[request.isa]),
        transform_output_(kTransformOutput[request.isa]),
        has_large_input_(TileProducts::is_large(request.operands[1])),
        has_large_output_(TileProducts::is_large(request.operands[0])),
        channels_(request.operands[1].dim(-1)),
        outputs_(request.operands[0].dim(2)),
        height_(direct_.window().axis(1).outputs),
        width_(direct_.window().axis(2).outputs) {
    const View& weights = request.operands.back();
    expect(weights.rank == 4 && (weights.dim(0) == 16 || weights.dim(0) == 36) &&
           weights.dim(2) == channels_ && direct_.window().taps() == 9 &&
           !direct_.epilogue().is_staged());
    const int64_t stored_tile = weights.dim(0) == 36 ? 4 : 2;
    choose_method(stored_tile, kMultiplyFewTiles[request.isa]);
    positions_ = (tile_ + 2) * (tile_ + 2);
    tiles_ = direct_.window().tiled(tile_);
    expect(tiles_.taps() == positions_ && request.operands[2].is_dense());
    lay_out_scratch(request, stored_tile);
    products_.share(tiles_.pixels(),
                    few_tiles_ != nullptr ? FewTiles::kTiles : TileProducts::kMaxBlockTiles,
                    request.threads);
  }

  Work work() const {
    if (is_direct_) {
      return Work::of_product(direct_.work().tasks, scratch_.bytes(), direct_.work().operations);
    }
    const auto positions_along = [&](int64_t size) {
      return static_cast<double>(ceil_div(size, tile_) * (tile_ + 2) - (spares_at(size) ? 1 : 0));
    };
    const int64_t images = direct_.window().pixels() / (height_ * width_);
    return Work::of_product(products_.tasks(), scratch_.bytes(),
                            2 * positions_along(height_) * positions_along(width_) *
                                static_cast<double>(images * channels_ * outputs_));
  }

  void run(Data data, int64_t task, std::byte* scratch) const {
    if (is_direct_) {
      direct_.run(data, task, scratch);
      return;
    }
    products_.for_units(task, [&](const Unit& unit, bool is_new) {
      if (is_new) transform_inputs(data, unit, scratch);
      few_tiles_ != nullptr ? multiply_few(data, unit, scratch) : multiply(data, unit, scratch);
      transform_outputs(data, unit, scratch);
    });
  }

 private:
  using Unit = TileProducts::Unit;
  static constexpr int64_t kStripCols = TileProducts::kStripCols;

  // The stored weights are large, and a small image has too few tiles to pay for reading them. The
  // choice must not depend on the batch, or a row's bits would.
  void choose_method(int64_t stored_tile, FewTilesFn* few_tiles) {
    constexpr int64_t kFewestStoredTiles = 9;
    constexpr int64_t kFewestPixels = 30;  // that cost as much directly as a few tiles do
    const auto tiles_of = [&](int64_t tile) {
      return ceil_div(height_, tile) * ceil_div(width_, tile);
    };
    few_tiles_ =
        tiles_of(4) <= FewTiles::kTiles && height_ * width_ >= kFewestPixels ? few_tiles : nullptr;
    tile_ = few_tiles_ != nullptr ? 4 : stored_tile;
    is_direct_ = few_tiles_ == nullptr &&
                 (transform_input_ == nullptr || tiles_of(tile_) < kFewestStoredTiles);
  }

  // With room for every method, since the choice depends on the instruction set.
  void lay_out_scratch(const Request& request, int64_t stored_tile) {
    const int64_t tiles = std::clamp(direct_.window().tiled(stored_tile).pixels(), FewTiles::kTiles,
                                     TileProducts::kMaxBlockTiles);
    scratch_.add<std::byte>(direct_.work().scratch_bytes);
    pixels_at_ = scratch_.add<const float*>(36 * tiles);
    zeros_at_ = scratch_.add<float>(channels_);
    products_ = TileProducts(request, tiles, 36, scratch_);
    chunks_at_ = scratch_.add<float>(
        checked_mul(ceil_div(channels_, FewTiles::kChunk), FewTiles::kChunkFloats));
  }

  void transform_inputs(Data data, const Unit& unit, std::byte* scratch) const {
    const int64_t count = unit.count;
    auto* pixels = as<const float*>(scratch + pixels_at_);
    auto* zeros = as<float>(scratch + zeros_at_);
    std::fill_n(zeros, channels_, 0.0F);
    tiles_.point(as<float>(data[1]), unit.first, count, zeros, pixels);
    auto [inputs, chunk, position_stride] =
        few_tiles_ != nullptr
            ? std::tuple(as<float>(scratch + chunks_at_), FewTiles::kChunk,
                         FewTiles::kTiles * FewTiles::kChunk)
            : std::tuple(products_.inputs(scratch), channels_, products_.input_stride());
    for (int64_t channel = 0; channel < channels_;
         channel += chunk, inputs += 36 * position_stride) {
      for (int64_t index = 0; index < count; ++index) {
        transform_input_({tile_, pixels + index, count, channel,
                          std::min(chunk, channels_ - channel), inputs + index * chunk,
                          position_stride});
      }
    }
  }

  void multiply_few(Data data, const Unit& unit, std::byte* scratch) const {
    // In a batch, a block may start in the middle of an image.
    const bool trims = is_trimmed() && unit.first % FewTiles::kTiles == 0;
    const int64_t first = unit.strip * kStripCols;
    for (int64_t col = first; col < std::min(first + kStripCols, outputs_); col += kPanelCols) {
      few_tiles_({as<float>(scratch + chunks_at_), as<float>(data[2]) + col * 9 * channels_,
                  channels_, products_.products(scratch) + col - first, products_.product_stride(),
                  kStripCols, trims});
    }
  }

  // A tile's place in one strip of the output, and how much of it lies in the image.
  struct Place {
    Epilogue::Corner corner;
    int64_t x;
    int64_t rows;
    int64_t cols;
    int64_t channels;
  };
  Place place_of(int64_t tile, int64_t strip) const {
    const int64_t line = tile / tiles_.axis(2).outputs;
    const int64_t x = tile % tiles_.axis(2).outputs * tile_;
    const int64_t y = line % tiles_.axis(1).outputs * tile_;
    return {{0, (line / tiles_.axis(1).outputs * height_ + y) * width_ + x, strip * kStripCols},
            x,
            std::min(tile_, height_ - y),
            std::min(tile_, width_ - x),
            products_.cols(strip)};
  }

  void fetch_outputs(Data data, int64_t tile, int64_t strip) const {
    auto [corner, x, rows, cols, channels] = place_of(tile, strip);
    for (; rows > 0; --rows, corner.row += width_) {
      direct_.epilogue().fetch(data, corner, cols, channels);
    }
  }

  // The last position along an axis serves only the last output, which a tile at the edge may
  // lack. With few channels, moving the other tiles' sums costs more than that saves.
  bool spares_at(int64_t size) const {
    constexpr int64_t kFewestChannels = 40;
    return size % tile_ != 0 &&
           (few_tiles_ != nullptr ? is_trimmed() : channels_ >= kFewestChannels);
  }
  bool is_trimmed() const { return std::min(height_, width_) > 4 && std::max(height_, width_) < 8; }

  void multiply(Data data, const Unit& unit, std::byte* scratch) const {
    const auto [first, count, strip] = unit;
    TileProducts::TileSet low;
    TileProducts::TileSet narrow;
    const bool spares = spares_at(height_) || spares_at(width_);
    for (int64_t index = 0; spares && index < count; ++index) {
      const Place place = place_of(first + index, strip);
      low[index] = place.rows < tile_;
      narrow[index] = place.cols < tile_;
    }
    const int64_t side = tile_ + 2;
    for (int64_t position = 0, tile = first; position < positions_; ++position) {
      for (; (tile - first) * positions_ < (position + 1) * count; ++tile) {
        if (has_large_output_) fetch_outputs(data, tile, strip);
        if (has_large_input_ && strip + 1 == products_.strips() && tile + count < tiles_.pixels()) {
          tiles_.fetch(as<float>(data[1]), tile + count, 1);
        }
      }
      TileProducts::TileSet spared;
      if (position >= positions_ - side) spared |= low;
      if (position % side == side - 1) spared |= narrow;
      products_.multiply(data, unit, position, channels_, scratch, spared);
    }
  }

  void transform_outputs(Data data, const Unit& unit, std::byte* scratch) const {
    const auto [first, count, strip] = unit;
    const Epilogue& epilogue = direct_.epilogue();
    int64_t unmapped = 0;  // pixels to the left of this tile: a map needs long runs to be quick
    for (int64_t index = 0; index < count; ++index) {
      const auto [corner, x, rows, cols, channels] = place_of(first + index, strip);
      const bool is_finite = transform_output_(
          {tile_, products_.products(scratch) + index * kStripCols, products_.product_stride(),
           channels, epilogue.output(data, corner, scratch), epilogue.output_stride(), width_, rows,
           cols, epilogue.finish(data, corner)});
      const bool goes_on = is_finite && index + 1 < count && x + cols < width_;
      const int64_t first_pixel = corner.row - unmapped;
      if (is_finite) unmapped += cols;
      if (goes_on) continue;
      for (int64_t row = 0; row < rows; ++row) {
        if (unmapped > 0) {
          epilogue.map(data, {0, first_pixel + row * width_, corner.col}, unmapped, channels,
                       scratch);
        }
        // The transforms spread an infinity or NaN over the whole tile, so such a tile is redone.
        if (!is_finite) direct_.run_strip(data, corner.row + row * width_, cols, strip, scratch);
      }
      unmapped = 0;
    }
  }

  Conv direct_;
  TileInputFn* transform_input_;
  TileOutputFn* transform_output_;
  FewTilesFn* few_tiles_;  // null unless it is the method
  bool is_direct_;
  bool has_large_input_;
  bool has_large_output_;
  int64_t channels_;
  int64_t outputs_;
  int64_t height_;
  int64_t width_;
  int64_t tile_;
  int64_t positions_;
  Window tiles_;           // its pixels are the tiles
  ScratchLayout scratch_;  // the direct convolution's comes first
  TileProducts products_;
  int64_t pixels_at_;
  int64_t zeros_at_;
  int64_t chunks_at_;  // the inputs of few tiles
};

}  // namespace
}  // namespace corten::kernels

CORTEN_DEFINE_KERNEL(winograd_conv, ByGroup<corten::kernels::Winograd>);
