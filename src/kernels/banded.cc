#include "kernels/axis_winograd.h"
#include "kernels/catalog.h"
#include "kernels/channelwise.h"
#include "kernels/conv.h"

namespace corten::kernels {
namespace {

// A float32 convolution of one group, and then a window over each of its channels, a band of lines
// at a time. The large image between them never leaves the cache.
//
// The operands are the second step's, with the convolution's input in place of that image, and then
// the convolution's from its weights on. The parameters are the second step's counts of operands
// and parameters, the image's channels, and then the parameters of the second step and the first.
template <class First, class Second>
class Banded {
 public:
  explicit Banded(const Request& request) : Banded(Parts(request)) {}

  Work work() const {
    return Work::of_product(split_.tasks(), scratch_.bytes(),
                            first_.work().operations + second_.work().operations);
  }

  void run(Data data, int64_t task, std::byte* scratch) const {
    std::array<std::byte*, kMaxOperands> first_data = {nullptr, data[1]};
    std::array<std::byte*, kMaxOperands> second_data;
    std::copy(data + second_operands_, data + all_operands_, first_data.begin() + 2);
    std::copy_n(data, second_operands_, second_data.begin());
    const Window::Axis down = second_.blocks().window().axis(1);
    std::byte* const band = scratch + band_at_;

    // Lines are counted through all the images.
    int64_t held_first = 0;
    int64_t held_end = 0;
    for (int64_t line = split_.begin(task), count = 0; line < split_.end(task); line += count) {
      const int64_t y = line % down.outputs;
      count = std::min({band_outputs_, down.outputs - y, split_.end(task) - line});
      const int64_t top = line / down.outputs * height_;
      const int64_t first_y = std::clamp<int64_t>(y * down.stride - down.pad_before, 0, height_);
      const int64_t end_y =
          std::clamp<int64_t>((y + count - 1) * down.stride - down.pad_before + span_, 0, height_);
      const bool starts_anew = top + first_y >= held_end && first_y < height_;
      const int64_t first = top + first_y - (starts_anew ? first_y % line_multiple_ : 0);
      const int64_t end = top + std::min(round_up(end_y, line_multiple_), height_);
      const int64_t kept = std::max<int64_t>(held_end - first, 0);
      if (kept > 0) {
        std::memmove(band, band + (first - held_first) * line_bytes_, kept * line_bytes_);
      }
      held_first = first;
      held_end = end;

      // Both steps address the whole image, of which only these lines exist.
      first_data[0] = second_data[1] =
          reinterpret_cast<std::byte*>(reinterpret_cast<uintptr_t>(band) - first * line_bytes_);
      first_.run_pixels(first_data.data(), (first + kept) * width_, end * width_, scratch);
      second_.run(second_data.data(), second_.blocks().lines(line, count), scratch);
    }
  }

 private:
  // A quarter of the smallest L2 of current server cores. One window's lines come on top.
  static constexpr int64_t kBandBytes = 128 * 1024;
  static constexpr size_t kOwnParams = 3;
  static_assert(kOwnParams + 2 * (Window::kParams + Epilogue::kParams + kMaxMapInstructions) <=
                kMaxParams);

  // The requests that the two steps would have had.
  struct Parts {
    explicit Parts(const Request& whole) : first(whole), second(whole) {
      const auto params = whole.params;
      expect(params.size() >= kOwnParams && params[0] >= 2 &&
             params[0] < std::ssize(whole.operands) && params[1] >= 0 &&
             params[1] <= std::ssize(params) - int64_t{kOwnParams} && params[2] > 0);
      second.params = params.subspan(kOwnParams, params[1]);
      first.params = params.subspan(kOwnParams + params[1]);
      const Window window(whole.operands[1], first.params);
      const int64_t images = whole.operands[1].dim(0);
      const int64_t channels = params[2];
      const int64_t line = checked_mul(window.axis(2).outputs, channels);
      const int64_t image = checked_mul(window.axis(1).outputs, line);
      checked_mul(checked_mul(images, image), sizeof(float));
      expect(window.axis(0).outputs == 1);

      first_views[0] = {DType::kFloat32, 3, {1, window.pixels(), channels}, {0, channels, 1}};
      first_views[1] = whole.operands[1];
      const auto rest = whole.operands.subspan(params[0]);
      std::ranges::copy(rest, first_views.begin() + 2);
      first.operands = std::span(first_views).first(2 + rest.size());
      std::copy_n(whole.operands.begin(), params[0], second_views.begin());
      second_views[1] = {DType::kFloat32,
                         5,
                         {images, 1, window.axis(1).outputs, window.axis(2).outputs, channels},
                         {image, 0, line, channels, 1}};
      second.operands = std::span(second_views).first(params[0]);
    }

    std::array<View, kMaxOperands> first_views;
    std::array<View, kMaxOperands> second_views;
    Request first;
    Request second;
  };

  explicit Banded(const Parts& parts)
      : first_(parts.first),
        second_(parts.second),
        second_operands_(parts.second.operands.size()),
        all_operands_(second_operands_ + parts.first.operands.size() - 2) {
    const View& image = parts.second.operands[1];
    const Window& window = second_.blocks().window();
    const Window::Axis& down = window.axis(1);
    expect(window.axis(0).outputs == 1);
    height_ = image.dim(2);
    width_ = image.dim(3);
    line_bytes_ = image.stride(2) * int64_t{sizeof(float)};
    span_ = (down.taps - 1) * down.dilation + 1;
    line_multiple_ = std::clamp<int64_t>(height_, 1, first_.line_multiple());
    band_outputs_ = 1 + kBandBytes / checked_mul(line_bytes_, down.stride);
    scratch_.add<std::byte>(std::max(first_.work().scratch_bytes, second_.work().scratch_bytes));
    band_at_ = scratch_.add<std::byte>(std::min(
        checked_add(kBandBytes, checked_mul(span_ + 2 * (line_multiple_ - 1), line_bytes_)),
        height_ * line_bytes_));
    // The lines that two tasks share are computed by both, so there is one task per thread.
    split_ = Split::into(image.dim(0) * down.outputs,
                         std::min<int64_t>(parts.first.threads, first_.work().tasks));
  }

  First first_;
  Second second_;
  size_t second_operands_;
  size_t all_operands_;
  int64_t height_;
  int64_t width_;
  int64_t line_bytes_;
  int64_t span_;           // of the second window, in lines
  int64_t line_multiple_;  // that the convolution computes together
  int64_t band_outputs_;   // lines of the output
  ScratchLayout scratch_;
  int64_t band_at_;
  Split split_;
};

using ConvDepthwise = Banded<Conv, Depthwise>;
using ConvPool = Banded<Conv, Pool>;
using AxisWinogradPool = Banded<AxisWinograd, Pool>;

}  // namespace
}  // namespace corten::kernels

CORTEN_DEFINE_KERNEL(conv_depthwise, ConvDepthwise);
CORTEN_DEFINE_KERNEL(conv_pool, ConvPool);
CORTEN_DEFINE_KERNEL(axis_winograd_conv_pool, AxisWinogradPool);
