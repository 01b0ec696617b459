// Winograd's convolution. Along an axis, n outputs of k taps take n + k - 1 multiplications per
// pair of channels instead of n k: a tile's input and the weights are transformed, multiplied
// position by position on the GEMM core, and transformed back. A 3x3 window has square tiles.
#pragma once

#include "kernels/gemm.h"

namespace corten::kernels {

// Tiles of 2 interpolate at 0, ±1 and infinity; tiles of 4 at 0, ±kNearPoint, ±kFarPoint and
// infinity. These two are exact in binary, and lose less precision than the usual 1 and 2.
inline constexpr float kNearPoint = 0.625F;
inline constexpr float kFarPoint = 1.5F;

// The finite points of tiles of 4, and for each point, one over the product of its distances to
// them.
inline constexpr std::array<float, 5> kPoints = {0, kNearPoint, -kNearPoint, kFarPoint, -kFarPoint};
inline constexpr auto kPointScales = [] {
  std::array<double, 6> scales = {1, 1, 1, 1, 1, 1};
  for (size_t index = 0; index < kPoints.size(); ++index) {
    for (const float other : kPoints) {
      scales[index] /= other != kPoints[index] ? kPoints[index] - other : 1;
    }
  }
  return scales;
}();

// From packed weights [panels, 9 * channels, 16] to [positions, panels, channels, 16].
void transform_weights(int64_t tile, int64_t panels, int64_t channels, const float* packed,
                       float* transformed);

// One tile's input: pixels[position * pixel_step] points to its channels.
struct TileInput {
  int64_t tile;
  const float* const* pixels;
  int64_t pixel_step;
  int64_t first_channel;
  int64_t channels;
  float* transformed;  // [positions, channels]
  int64_t position_stride;
};

// One tile's output, of which `rows` x `cols` pixels lie in the image.
struct TileOutput {
  int64_t tile;
  const float* products;  // [positions, channels], readable to a whole panel
  int64_t position_stride;
  int64_t channels;
  float* out;
  int64_t pixel_stride;
  int64_t image_width;
  int64_t rows;
  int64_t cols;
  Finish finish;
};

// The products of a few tiles of 4 with one panel of weights, which are transformed in registers as
// they are read. That adds half to the arithmetic, and reads a quarter of the stored transform.
struct FewTiles {
  static constexpr int64_t kTiles = 4;
  static constexpr int64_t kChunk = 32;  // channels, whose tiles and weights fit L1 together
  static constexpr int64_t kChunkFloats = 36 * kTiles * kChunk;

  const float* inputs;   // [chunks, positions, kTiles, kChunk]
  const float* weights;  // [9 * channels, 16]; the next panel is fetched, and need not exist
  int64_t channels;
  float* products;  // [positions, kTiles, 16]
  int64_t position_stride;
  int64_t tile_stride;
  // The tiles are two by two, and the image ends before their last line and column of outputs,
  // which alone need the last row and column of positions.
  bool is_trimmed;
};

// How the taps of one axis are cut into parts that all use the six points of tiles of 4, so that
// their products add up before they are transformed back. A part's taps lie a stride apart.
struct AxisCut {
  static constexpr int64_t kPositions = 6;
  static constexpr int64_t kMostTaps = 16;

  static bool is_possible(int64_t taps, int64_t stride, int64_t dilation) {
    return taps > stride && taps <= kMostTaps && (stride == 1 || dilation == 1);
  }
  // The cut with the fewest products for each output.
  static AxisCut of(int64_t taps, int64_t stride);

  int64_t part_taps() const { return kPositions + 1 - size; }
  // A part with fewer taps has no weight at the last position.
  int64_t products() const { return (kPositions - 1) * parts + full_parts; }
  // How many inputs along the axis a tile reads.
  int64_t reach() const { return std::ranges::max(first_taps) + (kPositions - 1) * stride + 1; }

  int64_t taps;
  int64_t stride;
  int64_t size;  // of a tile: 3, 4 or 5 outputs
  int64_t parts = 0;
  int64_t full_parts = 0;  // which come first
  std::array<uint8_t, kMostTaps> first_taps{};
};

// From packed weights [panels, taps * run, 16] to [positions, panels, parts * run, 16].
void transform_axis_weights(const AxisCut& cut, int64_t panels, int64_t run, const float* packed,
                            float* transformed);

// One part's input for some tiles: pixels[position * pixel_step + tile] points to its channels.
struct AxisInputs {
  const float* const* pixels;
  int64_t pixel_step;
  int64_t tiles;
  int64_t channels;
  float* transformed;  // [positions, tiles, channels]
  int64_t tile_stride;
  int64_t position_stride;
};

// A tile's first output pixel, and how many of its pixels lie in the image.
struct AxisTile {
  int64_t pixel;
  int64_t pixels;
};

struct AxisOutputs {
  int64_t size;
  std::span<const AxisTile> tiles;  // at most 32
  int64_t pixel_step;               // within a tile
  const float* products;            // [positions, tiles, channels], readable to a whole panel
  int64_t position_stride;
  int64_t tile_stride;
  int64_t channels;
  float* out;
  int64_t pixel_stride;
  Finish finish;
};

// There are no plain builds: the reference is direct convolution. The second returns whether every
// sum was finite. The third is null too where vectors or registers are too small for it to gain.
using TileInputFn = void(const TileInput&);
using TileOutputFn = bool(const TileOutput&);
using FewTilesFn = void(const FewTiles&);
extern const Variants<TileInputFn> kTransformInput;
extern const Variants<TileOutputFn> kTransformOutput;
extern const Variants<FewTilesFn> kMultiplyFewTiles;

// The second returns a bit for each tile that has a sum that is not finite.
using AxisInputFn = void(const AxisInputs&);
using AxisOutputFn = uint32_t(const AxisOutputs&);
extern const Variants<AxisInputFn> kTransformAxisInputs;
extern const Variants<AxisOutputFn> kTransformAxisOutputs;

}  // namespace corten::kernels
