#include "kernels/winograd.h"

#include "kernels/catalog.h"
#include "kernels/conv.h"

namespace corten::kernels {
namespace {

// The operands of a Conv of one group with a 3x3 window and no stride or dilation, and then its
// transformed weights. The parameters are the Conv's.
class Winograd {
 public:
  explicit Winograd(const Request& request)
      : direct_(without_last_operand(request)),
        gemm_(kGemm[request.isa]),
        transform_input_(kTransformInput[request.isa]),
        transform_output_(kTransformOutput[request.isa]),
        weights_operand_(request.operands.size() - 1) {
    const View& input = request.operands[1];
    const View& weights = request.operands.back();
    channels_ = input.dim(-1);
    outputs_ = request.operands[0].dim(2);
    expect(weights.rank == 4 && weights.type == DType::kFloat32 && weights.is_dense() &&
           (weights.dim(0) == 16 || weights.dim(0) == 36) &&
           weights.dim(1) == ceil_div(outputs_, kPanelCols) && weights.dim(2) == channels_ &&
           weights.dim(3) == kPanelCols && request.operands[0].dim(0) == 1 &&
           direct_.window().taps() == 9 && !direct_.epilogue().is_staged());
    position_weights_ = weights.count(1, 4);
    height_ = direct_.window().axis(1).outputs;
    width_ = direct_.window().axis(2).outputs;
    const int64_t stored_tile = weights.dim(0) == 36 ? 4 : 2;
    choose_method(stored_tile, kMultiplyFewTiles[request.isa]);
    positions_ = (tile_ + 2) * (tile_ + 2);
    tiles_ = direct_.window().tiled(tile_);
    expect(tiles_.taps() == positions_ && request.operands[2].is_dense());
    choose_blocks(request.threads);
    lay_out_scratch(stored_tile);
  }

  Work work() const {
    if (is_direct_) {
      return {direct_.work().tasks, scratch_.bytes(), true, direct_.work().operations};
    }
    return {split_.tasks(), scratch_.bytes(), true,
            2 * static_cast<double>(tiles_.pixels()) *
                static_cast<double>(positions_ * channels_ * outputs_)};
  }

  void run(Data data, int64_t task, std::byte* scratch) const {
    if (is_direct_) {
      direct_.run(data, task, scratch);
      return;
    }
    for (int64_t unit = split_.begin(task); unit < split_.end(task); ++unit) {
      const int64_t block = unit / strips_;
      const int64_t first = tiles_.pixels() * block / blocks_;
      const int64_t count = tiles_.pixels() * (block + 1) / blocks_ - first;
      if (unit == split_.begin(task) || unit % strips_ == 0) {
        transform_inputs(data, first, count, scratch);
      }
      few_tiles_ != nullptr ? multiply_few(data, unit % strips_, scratch)
                            : multiply(data, first, count, unit % strips_, scratch);
      transform_outputs(data, first, count, unit % strips_, scratch);
    }
  }

 private:
  static constexpr int64_t kStripCols = Product::kStripCols;

  // Enough for the arithmetic to hide the reading of the weights, while the transformed tiles of
  // 128 channels still fit in L2.
  static constexpr int64_t kMaxBlockTiles = 5 * kTileRows;

  static Request without_last_operand(Request request) {
    request.operands = request.operands.first(request.operands.size() - 1);
    return request;
  }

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

  void choose_blocks(int threads) {
    strips_ = ceil_div(outputs_, kStripCols);
    blocks_ = ceil_div(tiles_.pixels(), few_tiles_ != nullptr ? FewTiles::kTiles : kMaxBlockTiles);
    if (blocks_ * strips_ < int64_t{2} * threads) {
      blocks_ = std::max(blocks_,
                         std::min(ceil_div(threads, strips_), tiles_.pixels() / (2 * kTileRows)));
    } else if (blocks_ > threads) {
      blocks_ = std::min(round_up(blocks_, threads), tiles_.pixels());
    }
    // Each task transforms its tiles again, so a block is divided only as far as the threads need.
    const int64_t units = blocks_ * strips_;
    split_ = Split::into(units,
                         threads == 1 ? 1 : std::min(units, blocks_ * ceil_div(threads, blocks_)));
  }

  // With room for every method, since the choice depends on the instruction set.
  void lay_out_scratch(int64_t stored_tile) {
    const Window stored = direct_.window().tiled(stored_tile);
    const int64_t tiles = std::clamp(stored.pixels(), FewTiles::kTiles, kMaxBlockTiles);
    // A line is added, so that the positions of a tile do not all fall in one set of the cache.
    input_stride_ = round_up(tiles * channels_, kPanelCols) + kPanelCols;
    product_stride_ = tiles * kStripCols + kPanelCols;
    scratch_.add<std::byte>(direct_.work().scratch_bytes);
    pixels_at_ = scratch_.add<const float*>(36 * tiles);
    zeros_at_ = scratch_.add<float>(channels_);
    inputs_at_ = scratch_.add<float>(
        std::max(checked_mul(stored.taps(), input_stride_),
                 checked_mul(ceil_div(channels_, FewTiles::kChunk), FewTiles::kChunkFloats)));
    products_at_ = scratch_.add<float>(36 * product_stride_);
  }

  void transform_inputs(Data data, int64_t first, int64_t count, std::byte* scratch) const {
    auto* pixels = as<const float*>(scratch + pixels_at_);
    auto* zeros = as<float>(scratch + zeros_at_);
    std::fill_n(zeros, channels_, 0.0F);
    tiles_.point(as<float>(data[1]), first, count, zeros, pixels);
    const int64_t chunk = few_tiles_ != nullptr ? FewTiles::kChunk : channels_;
    const int64_t position_stride =
        few_tiles_ != nullptr ? FewTiles::kTiles * chunk : input_stride_;
    for (int64_t channel = 0; channel < channels_; channel += chunk) {
      float* inputs = as<float>(scratch + inputs_at_) + channel / chunk * FewTiles::kChunkFloats;
      for (int64_t index = 0; index < count; ++index) {
        transform_input_({tile_, pixels + index, count, channel,
                          std::min(chunk, channels_ - channel), inputs + index * chunk,
                          position_stride});
      }
    }
  }

  void multiply_few(Data data, int64_t strip, std::byte* scratch) const {
    const int64_t first = strip * kStripCols;
    for (int64_t col = first; col < std::min(first + kStripCols, outputs_); col += kPanelCols) {
      few_tiles_({as<float>(scratch + inputs_at_), as<float>(data[2]) + col * 9 * channels_,
                  channels_, as<float>(scratch + products_at_) + col - first, product_stride_,
                  kStripCols});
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
            std::min(kStripCols, outputs_ - strip * kStripCols)};
  }

  // The transforms would wait for an image that does not fit L2, so the products fetch it.
  bool is_large(int64_t channels) const {
    return direct_.window().pixels() * channels > 256 * 1024;
  }
  void fetch_outputs(Data data, int64_t tile, int64_t strip, std::byte* scratch) const {
    const Epilogue& epilogue = direct_.epilogue();
    const Place place = place_of(tile, strip);
    const float* out = epilogue.output(data, place.corner, scratch);
    const Finish finish = epilogue.finish(data, place.corner);
    for (int64_t row = 0; row < place.rows; ++row) {
      for (int64_t pixel = row * width_; pixel < row * width_ + place.cols; ++pixel) {
        fetch_run(out + pixel * epilogue.output_stride(), place.channels);
        if (finish.addend != nullptr) {
          fetch_run(finish.addend + pixel * finish.addend_stride, place.channels);
        }
      }
    }
  }
  // Without the two columns that the tile to its left shares.
  void fetch_inputs(Data data, int64_t tile, std::byte* scratch) const {
    std::array<const float*, 36> pixels;
    tiles_.point_by_pixel(as<float>(data[1]), tile, 1, as<float>(scratch + zeros_at_),
                          pixels.data());
    for (int64_t first = 2; first < positions_; first += tile_ + 2) {
      for (const float* pixel : std::span(&pixels[first], tile_)) fetch_run(pixel, channels_);
    }
  }

  void multiply(Data data, int64_t first, int64_t count, int64_t strip, std::byte* scratch) const {
    std::array<const float*, kMaxBlockTiles> rows;
    for (int64_t index = 0; index < count; ++index) {
      rows[index] = as<float>(scratch + inputs_at_) + index * channels_;
    }
    const auto weights_of = [&](int64_t position, int64_t of_strip) {
      return as<float>(data[weights_operand_]) + position * position_weights_ +
             of_strip * kStripCols * channels_;
    };
    for (int64_t position = 0, tile = first; position < positions_; ++position) {
      for (; (tile - first) * positions_ < (position + 1) * count; ++tile) {
        if (is_large(outputs_)) fetch_outputs(data, tile, strip, scratch);
        if (is_large(channels_) && strip + 1 == strips_ && tile + count < tiles_.pixels()) {
          fetch_inputs(data, tile + count, scratch);
        }
      }
      gemm_({.rows = count,
             .cols = std::min(kStripCols, round_up(outputs_, kPanelCols) - strip * kStripCols),
             .a = rows.data(),
             .a_stride = 0,
             .a_offset = position * input_stride_,
             .segments = 1,
             .depth = channels_,
             .zeros = nullptr,
             .b = weights_of(position, strip),
             .panel_stride = channels_ * kPanelCols,
             .c = as<float>(scratch + products_at_) + position * product_stride_,
             .c_stride = kStripCols,
             .resume = false,
             .finish = {},
             .upcoming = position + 1 < positions_ ? weights_of(position + 1, strip)
                                                   : weights_of(0, (strip + 1) % strips_),
             .upcoming_floats = channels_ * kPanelCols});
    }
  }

  void transform_outputs(Data data, int64_t first, int64_t count, int64_t strip,
                         std::byte* scratch) const {
    const Epilogue& epilogue = direct_.epilogue();
    int64_t unmapped = 0;  // pixels to the left of this tile: a map needs long runs to be quick
    for (int64_t index = 0; index < count; ++index) {
      const auto [corner, x, rows, cols, channels] = place_of(first + index, strip);
      const bool is_finite = transform_output_(
          {tile_, as<float>(scratch + products_at_) + index * kStripCols, product_stride_, channels,
           epilogue.output(data, corner, scratch), epilogue.output_stride(), width_, rows, cols,
           epilogue.finish(data, corner)});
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
  GemmFn* gemm_;
  TileInputFn* transform_input_;
  TileOutputFn* transform_output_;
  FewTilesFn* few_tiles_;  // null unless it is the method
  size_t weights_operand_;
  bool is_direct_;
  int64_t channels_;
  int64_t outputs_;
  int64_t height_;
  int64_t width_;
  int64_t tile_;
  int64_t positions_;
  int64_t position_weights_;
  Window tiles_;  // its pixels are the tiles
  int64_t blocks_;
  int64_t strips_;
  Split split_;
  ScratchLayout scratch_;  // the direct convolution's comes first
  int64_t input_stride_;
  int64_t product_stride_;
  int64_t pixels_at_;
  int64_t zeros_at_;
  int64_t inputs_at_;
  int64_t products_at_;
};

}  // namespace
}  // namespace corten::kernels

CORTEN_DEFINE_KERNEL(winograd_conv, Winograd);
