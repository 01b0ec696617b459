// Winograd's 3x3 convolution. A tile of n x n outputs takes (n + 2)^2 multiplications per pair of
// channels instead of 9 n^2: its input and the weights are transformed, multiplied position by
// position on the GEMM core, and transformed back.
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
};

// There are no plain builds: the reference is direct convolution. The second returns whether every
// sum was finite. The third is null too where vectors or registers are too small for it to gain.
using TileInputFn = void(const TileInput&);
using TileOutputFn = bool(const TileOutput&);
using FewTilesFn = void(const FewTiles&);
extern const Variants<TileInputFn> kTransformInput;
extern const Variants<TileOutputFn> kTransformOutput;
extern const Variants<FewTilesFn> kMultiplyFewTiles;

}  // namespace corten::kernels
