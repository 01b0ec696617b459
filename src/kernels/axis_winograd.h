// Winograd's convolution along one axis, for the windows that square tiles do not serve: wider,
// strided or dilated ones, and those of one or three axes.
#pragma once

#include "kernels/conv.h"
#include "kernels/tile_products.h"
#include "kernels/winograd.h"

namespace corten::kernels {

// The operands of a Conv of one group, and then its transformed weights. The parameters are the
// Conv's. The axis is the first that has several taps; those of later axes lengthen the sums.
class AxisWinograd {
 public:
  explicit AxisWinograd(const Request& request);

  Work work() const;
  void run(Data data, int64_t task, std::byte* scratch) const;

  // Computes whole lines of flat images, between multiples of `line_multiple` or an image's ends.
  int64_t line_multiple() const { return line_multiple_; }
  void run_pixels(Data data, int64_t first, int64_t end, std::byte* scratch) const;

 private:
  using Unit = TileProducts::Unit;
  using Tiles = std::span<const AxisTile>;
  using Places = std::array<AxisTile, TileProducts::kMaxBlockTiles>;

  void run_unit(Data data, const Unit& unit, bool is_new, bool is_in_band,
                std::byte* scratch) const;
  Tiles place_tiles(int64_t first, int64_t count, Places& places) const;
  template <class Body>
  void for_pixel_runs(Tiles tiles, const Body& body) const;
  void transform_inputs(Data data, int64_t first_tile, Tiles tiles, std::byte* scratch) const;
  void transform_outputs(Data data, int64_t strip, Tiles tiles, std::byte* scratch) const;

  Conv direct_;
  AxisInputFn* transform_inputs_;
  AxisOutputFn* transform_outputs_;
  AxisCut cut_;
  bool is_direct_;
  bool is_dilated_;
  bool has_large_input_;
  bool has_large_output_;
  int64_t channels_;
  int64_t outputs_;
  int64_t other_taps_;
  // The output is made of sheets, each with the whole axis and those after it. The pixels of a tile
  // lie `step_` apart, so that many tiles interleave to fill a slab.
  int64_t step_;
  int64_t slab_pixels_;
  int64_t line_multiple_;
  int64_t sheet_pixels_;
  int64_t sheet_tiles_;
  int64_t tiles_;
  Window reach_;           // its taps are all that a tile reads
  ScratchLayout scratch_;  // the direct convolution's comes first
  TileProducts products_;
  int64_t pixels_at_;
  int64_t zeros_at_;
};

}  // namespace corten::kernels
