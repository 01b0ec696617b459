#include "kernels/moments.h"

#include <cmath>

#include "kernels/catalog.h"

namespace corten::kernels {
namespace {

// Whether it is the dense [images, blocks, 3, channels] of images with so many pixels.
bool holds_block_moments(const View& view, int64_t pixels) {
  return view.type == DType::kFloat32 && view.rank == 4 && view.is_dense() && pixels >= 0 &&
         view.dim(1) == ceil_div(pixels, kMomentPixels) && view.dim(2) == 3;
}

// Operands: each block's moments, and float32 images [images, pixels, channels].
class BlockMoments {
 public:
  explicit BlockMoments(const Request& request) : sum_(kBlockMoments[request.isa]) {
    expect(request.operands.size() == 2);
    const View& output = request.operands[0];
    images_ = request.operands[1];
    expect(images_.type == DType::kFloat32 && images_.rank == 3 && images_.has_dense_rows() &&
           holds_block_moments(output, images_.dim(1)) && output.dim(0) == images_.dim(0) &&
           output.dim(3) == images_.dim(2));
    blocks_ = output.dim(1);
    split_ =
        Split(output.count(0, 2), 0.06 * static_cast<double>(images_.count()), request.threads);
  }

  Work work() const { return {.tasks = split_.tasks(), .flush_subnormals = true}; }

  void run(Data data, int64_t task, std::byte* /*scratch*/) const {
    const int64_t channels = images_.dim(2);
    for (int64_t unit = split_.begin(task); unit < split_.end(task); ++unit) {
      const int64_t first = unit % blocks_ * kMomentPixels;
      sum_({as<float>(data[0]) + unit * 3 * channels,
            as<float>(data[1]) + unit / blocks_ * images_.stride(0) + first * images_.stride(1),
            std::min(kMomentPixels, images_.dim(1) - first), channels, images_.stride(1)});
    }
  }

 private:
  MomentFn* sum_;
  View images_;
  int64_t blocks_;
  Split split_;
};

// Operands: a dense output as op::Moments gives it, and each block's moments. Parameters: the
// pixels of an image, the groups, and epsilon.
class GroupMoments {
 public:
  explicit GroupMoments(const Request& request) {
    expect(request.operands.size() == 2 && request.params.size() == 3);
    const View& output = request.operands[0];
    const View& blocks = request.operands[1];
    pixels_ = request.params[0];
    groups_ = request.params[1];
    epsilon_ = float_param(request.params[2]);
    expect(holds_block_moments(blocks, pixels_) && output.type == DType::kFloat32 &&
           output.is_dense() &&
           output.count() == checked_mul(checked_mul(3, blocks.dim(0)), blocks.dim(3)) &&
           groups_ > 0 && blocks.dim(3) % groups_ == 0);
    images_ = blocks.dim(0);
    blocks_ = blocks.dim(1);
    channels_ = blocks.dim(3);
    split_ = Split(images_ * groups_, static_cast<double>(blocks.count()), request.threads);
  }

  Work work() const { return {.tasks = split_.tasks(), .flush_subnormals = true}; }

  void run(Data data, int64_t task, std::byte* /*scratch*/) const {
    const int64_t members = channels_ / groups_;
    for (int64_t unit = split_.begin(task); unit < split_.end(task); ++unit) {
      const auto [mean, variance] = join_blocks(
          as<float>(data[1]) + unit / groups_ * blocks_ * 3 * channels_ + unit % groups_ * members);
      const auto centre = static_cast<float>(mean);
      const double factor = 1 / std::sqrt((variance < 0 ? 0 : variance) + epsilon_);
      float* out = as<float>(data[0]) + unit * members;
      for (const double term : {double{centre}, factor, (centre - mean) * factor}) {
        std::fill_n(out, members, static_cast<float>(term));
        out += images_ * channels_;
      }
    }
  }

 private:
  // The mean and the variance of the group that starts at `first`.
  std::pair<double, double> join_blocks(const float* first) const {
    const int64_t members = channels_ / groups_;
    const double origin = blocks_ > 0 ? *first : 0;
    double sum = 0;
    double squares = 0;
    for (int64_t block = 0; block < blocks_; ++block) {
      const auto pixels =
          static_cast<double>(std::min(kMomentPixels, pixels_ - block * kMomentPixels));
      const float* own = first + block * 3 * channels_;
      for (int64_t member = 0; member < members; ++member) {
        const double shift = own[member] - origin;
        const double own_sum = own[channels_ + member];
        sum += own_sum + pixels * shift;
        squares += own[2 * channels_ + member] + shift * (2 * own_sum + pixels * shift);
      }
    }
    const double count = static_cast<double>(pixels_) * static_cast<double>(members);
    return {origin + sum / count, (squares - sum * sum / count) / count};
  }

  int64_t images_;
  int64_t pixels_;
  int64_t blocks_;
  int64_t channels_;
  int64_t groups_;
  float epsilon_;
  Split split_;
};

}  // namespace

void moments_plain(const MomentArgs& args) {
  for (int64_t channel = 0; channel < args.channels; ++channel) {
    const auto total = [&](const auto& term) {
      double sum = 0;
      for (int64_t pixel = 0; pixel < args.pixels; ++pixel) {
        sum += term(args.in[pixel * args.pixel_stride + channel]);
      }
      return static_cast<float>(sum);
    };
    const double centre = args.out[channel] =
        total([&](double x) { return x / static_cast<double>(args.pixels); });
    args.out[args.channels + channel] = total([&](double x) { return x - centre; });
    args.out[2 * args.channels + channel] =
        total([&](double x) { return (x - centre) * (x - centre); });
  }
}

}  // namespace corten::kernels

CORTEN_DEFINE_KERNEL(block_moments, BlockMoments);
CORTEN_DEFINE_KERNEL(group_moments, GroupMoments);
