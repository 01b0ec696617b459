#include "kernels/tile_products.h"

namespace corten::kernels {

TileProducts::TileProducts(const Request& request, int64_t room, int64_t product_positions,
                           ScratchLayout& scratch)
    : gemm_(kGemm[request.isa]),
      weights_operand_(request.operands.size() - 1),
      col_multiple_(request.isa == Isa::kAvx512 ? kPanelCols : kPanelCols / 2) {
  const View& weights = request.operands.back();
  outputs_ = request.operands[0].dim(2);
  expect(weights.rank == 4 && weights.type == DType::kFloat32 && weights.is_dense() &&
         weights.dim(1) == ceil_div(outputs_, kPanelCols) && weights.dim(2) > 0 &&
         weights.dim(3) == kPanelCols && request.operands[0].dim(0) == 1);
  positions_ = weights.dim(0);
  depth_ = weights.dim(2);
  strips_ = ceil_div(outputs_, kStripCols);
  // A line is added, so that the positions of a tile do not all fall in one set of the cache.
  input_stride_ = round_up(checked_mul(room, depth_), kPanelCols) + kPanelCols;
  product_stride_ = room * kStripCols + kPanelCols;
  inputs_at_ = scratch.add<float>(checked_mul(positions_, input_stride_));
  products_at_ = scratch.add<float>(product_positions * product_stride_);
}

void TileProducts::share(int64_t tiles, int64_t most, int threads) {
  tiles_ = tiles;
  blocks_ = ceil_div(tiles, most);
  if (blocks_ * strips_ < int64_t{2} * threads) {
    blocks_ = std::max(blocks_, std::min(ceil_div(threads, strips_), tiles / (2 * kTileRows)));
  } else if (blocks_ > threads) {
    blocks_ = std::min(round_up(blocks_, threads), tiles);
  }
  // Each task transforms its tiles again, so a block is divided only as far as the threads need.
  const int64_t units = blocks_ * strips_;
  split_ =
      Split::into(units, threads == 1 ? 1 : std::min(units, blocks_ * ceil_div(threads, blocks_)));
}

void TileProducts::multiply(Data data, const Unit& unit, int64_t position, int64_t depth,
                            std::byte* scratch, TileSet spared) const {
  std::array<const float*, kMaxBlockTiles> rows;
  int64_t count = 0;
  for (int64_t index = 0; index < unit.count; ++index) {
    if (!spared[index]) rows[count++] = inputs(scratch) + position * input_stride_ + index * depth_;
  }
  const int64_t padded_outputs = round_up(outputs_, kPanelCols);
  const auto weights_of = [&](int64_t of_position, int64_t strip) {
    return as<float>(data[weights_operand_]) +
           (of_position * padded_outputs + strip * kStripCols) * depth_;
  };
  const float* weights = weights_of(position, unit.strip);
  const float* next = position + 1 < positions_
                          ? weights_of(position + 1, unit.strip)
                          : weights_of(0, unit.strip + 1 < strips_ ? unit.strip + 1 : 0);
  const int64_t pass = even_part(depth_, kPassDepth);
  float* sums = products(scratch) + position * product_stride_;
  for (int64_t step = 0; step < depth && count > 0; step += pass) {
    gemm_({.rows = count,
           .cols = round_up(cols(unit.strip), col_multiple_),
           .a = rows.data(),
           .a_stride = 0,
           .a_offset = step,
           .segments = 1,
           .depth = std::min(pass, depth - step),
           .zeros = nullptr,
           .b = weights + step * kPanelCols,
           .panel_stride = depth_ * kPanelCols,
           .c = sums,
           .c_stride = kStripCols,
           .resume = step > 0,
           .finish = {},
           .upcoming = step + pass < depth ? weights + (step + pass) * kPanelCols : next,
           .upcoming_floats = pass * kPanelCols});
  }
  // Each row moves down to its own tile's place.
  for (int64_t index = unit.count - 1; index >= count; --index) {
    if (spared[index]) {
      std::fill_n(sums + index * kStripCols, kStripCols, 0.0F);
    } else {
      std::copy_n(sums + --count * kStripCols, kStripCols, sums + index * kStripCols);
    }
  }
}

}  // namespace corten::kernels
