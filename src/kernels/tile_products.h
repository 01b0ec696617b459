// The middle of a Winograd convolution: for each position of a tile, the product of a block of
// transformed tiles with that position's weights.
#pragma once

#include <bitset>

#include "kernels/product.h"

namespace corten::kernels {

class TileProducts {
 public:
  static constexpr int64_t kStripCols = Product::kStripCols;

  // Enough for the arithmetic to hide the reading of the weights, while the transformed tiles of
  // 128 channels still fit in L2.
  static constexpr int64_t kMaxBlockTiles = 5 * kTileRows;

  // The transforms would wait for an image that does not fit L2, so it is fetched between products.
  static bool is_large(const View& image) { return image.count() > 256 * 1024; }

  // One strip of the outputs, over consecutive tiles.
  struct Unit {
    int64_t first;
    int64_t count;
    int64_t strip;
  };

  TileProducts() = default;
  // The request's last operand is the weights, [positions, panels, depth, 16]. There is room for
  // blocks of `room` tiles, and for the products of `product_positions`.
  TileProducts(const Request& request, int64_t room, int64_t product_positions,
               ScratchLayout& scratch);

  // Divides the tiles into blocks of at most `most`, and those among the threads.
  void share(int64_t tiles, int64_t most, int threads);

  int64_t tasks() const { return split_.tasks(); }
  int64_t strips() const { return strips_; }
  int64_t positions() const { return positions_; }
  int64_t depth() const { return depth_; }
  int64_t cols(int64_t strip) const { return std::min(kStripCols, outputs_ - strip * kStripCols); }

  // [positions, tiles, depth] and [positions, tiles, kStripCols], with these between positions.
  float* inputs(std::byte* scratch) const { return as<float>(scratch + inputs_at_); }
  float* products(std::byte* scratch) const { return as<float>(scratch + products_at_); }
  int64_t input_stride() const { return input_stride_; }
  int64_t product_stride() const { return product_stride_; }

  // Calls `body(unit, is_new)` for the task's units. A new block's inputs are yet to be
  // transformed.
  template <class Body>
  void for_units(int64_t task, const Body& body) const {
    for (int64_t unit = split_.begin(task); unit < split_.end(task); ++unit) {
      const int64_t block = unit / strips_;
      const int64_t first = tiles_ * block / blocks_;
      body(Unit{first, tiles_ * (block + 1) / blocks_ - first, unit % strips_},
           unit == split_.begin(task) || unit % strips_ == 0);
    }
  }

  // One for each of a unit's tiles.
  using TileSet = std::bitset<kMaxBlockTiles>;

  // Takes the first `depth` steps of the position's sums. Those of the `spared` tiles become 0.
  void multiply(Data data, const Unit& unit, int64_t position, int64_t depth, std::byte* scratch,
                TileSet spared = {}) const;

 private:
  GemmFn* gemm_;
  size_t weights_operand_;
  int64_t col_multiple_;  // the transforms read whole vectors
  int64_t positions_;
  int64_t depth_;
  int64_t outputs_;
  int64_t strips_;
  int64_t tiles_ = 0;
  int64_t blocks_ = 0;
  Split split_;
  int64_t input_stride_;
  int64_t product_stride_;
  int64_t inputs_at_;
  int64_t products_at_;
};

// The request of the direct convolution that a Winograd one stands for.
inline Request without_transformed_weights(Request request) {
  expect(request.operands.size() >= 4);
  request.operands = request.operands.first(request.operands.size() - 1);
  return request;
}

}  // namespace corten::kernels
