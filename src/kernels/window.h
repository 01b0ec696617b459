// A window sliding over a channels-last image, as a table of pointers to pixels.
#pragma once

#include "base/operations.h"
#include "kernels/gemm.h"

namespace corten::kernels {

// The input is [images, depth, height, width, words] with contiguous words: channels of float32, or
// groups of narrower ones.
class Window {
 public:
  // A kernel's first parameters are these, for each of the three axes.
  struct Axis {
    int64_t outputs;
    int64_t taps;
    int64_t stride;
    int64_t dilation;
    int64_t pad_before;
    int64_t pad_after;
  };
  static constexpr size_t kParams = 3 * sizeof(Axis) / sizeof(int64_t);

  Window() = default;
  Window(const View& input, std::span<const int64_t> params);

  Window with_axis(int index, const Axis& axis) const;

  // The window whose pixels are squares of `size` x `size` of this one's, which has no stride.
  Window tiled(int64_t size) const;

  // The window whose pixels are runs of `size` of this one's along the width, which has no
  // dilation.
  Window in_groups(int64_t size) const;
  const Axis& axis(int index) const { return axes_[index]; }
  int64_t taps() const { return axes_[0].taps * axes_[1].taps * axes_[2].taps; }
  int64_t pixels() const {
    return input_.dims[0] * axes_[0].outputs * axes_[1].outputs * axes_[2].outputs;
  }

  // Fills table[tap * count + pixel] for `count` output pixels from `first` on. Taps outside the
  // image point at `padding`.
  void point(const float* input, int64_t first, int64_t count, const float* padding,
             const float** table) const;

  // The same as table[pixel * taps + tap], for a window that has no dilation along the width.
  void point_by_pixel(const float* input, int64_t first, int64_t count, const float* padding,
                      const float** table) const;

  // Asks for the input that these output pixels are the first to read.
  void fetch(const float* input, int64_t first, int64_t count) const;

  // What an average or a sum is divided by, for `count` output pixels from `first` on.
  void find_divisors(PoolOp op, int64_t first, int64_t count, float* divisors) const;

 private:
  // Output pixels that follow each other along a row.
  struct Stretch {
    const float* image;
    int64_t z;
    int64_t y;
    int64_t x;
    int64_t length;
  };
  Stretch stretch_at(const float* input, int64_t pixel, int64_t most) const;
  void check_axes() const;

  // How many taps of an output lie in the image, or in the image and its stated padding.
  int64_t taps_within(int index, int64_t output, bool with_padding) const;

  View input_;
  std::array<Axis, 3> axes_;
};

// For each pixel and channel, combines table[tap * pixels + pixel][channel] over the taps.
struct WindowArgs {
  const float* const* table;
  int64_t taps;
  int64_t pixels;
  int64_t channels;
  // The input is uint8, and so is a pool's output.
  bool has_bytes;
  float* out;
  int64_t out_stride;
  const float* weights = nullptr;           // [panels, taps * group, 16], for a convolution
  int64_t panel_stride = 0;                 // likewise
  int64_t group = 1;                        // likewise: the channels that are mixed, a power of two
  Finish finish{};                          // likewise
  const IntegerFinish* integers = nullptr;  // for one of bytes, in place of `out` and `finish`
  const float* divisors = nullptr;          // one per pixel for an average; null for a maximum
  // Where the table's pixels are groups, it is table[group * taps + tap]. These are then the
  // image's width, the first group's place in it, and the taps across one pixel's window.
  int64_t width = 0;
  int64_t first_x = 0;
  int64_t taps_across = 0;

  const float* weights_of(int64_t channel) const {
    return weights + panel_offset(channel, panel_stride);
  }
};

using WindowFn = void(const WindowArgs&);
WindowFn depthwise_plain;
WindowFn pool_plain;
extern const Variants<WindowFn> kDepthwise;
extern const Variants<WindowFn> kPool;

// A depthwise convolution or a pool in groups of pixels, which loads each input once for all the
// taps across. The sums fill half of the narrowest register file, and the usual image sizes are
// multiples of it.
inline constexpr int kGroupPixels = 7;
enum class Slide : uint8_t { kConvolution, kByteConvolution, kGroups, kAverage, kLargest };
// Null where there is none for so many taps across and this stride.
using SlideLookup = WindowFn*(Slide kind, int64_t taps, int64_t stride);
extern const Variants<SlideLookup> kFindSlide;

}  // namespace corten::kernels
