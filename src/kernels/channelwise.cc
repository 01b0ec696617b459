#include "kernels/channelwise.h"

#include "base/elements.h"
#include "kernels/catalog.h"

namespace corten::kernels {
namespace {

float element_at(const WindowArgs& args, int64_t tap, int64_t pixel, int64_t channel) {
  const float* channels = args.table[tap * args.pixels + pixel];
  return args.has_bytes ? static_cast<float>(reinterpret_cast<const uint8_t*>(channels)[channel])
                        : channels[channel];
}

}  // namespace

void depthwise_plain(const WindowArgs& args) {
  for (int64_t pixel = 0; pixel < args.pixels; ++pixel) {
    for (int64_t channel = 0; channel < args.channels; ++channel) {
      double sum = 0;
      for (int64_t step = 0; step < args.taps * args.group; ++step) {
        sum += double{element_at(args, step / args.group, pixel,
                                 channel / args.group * args.group + step % args.group)} *
               args.weights_of(channel)[step * kPanelCols];
      }
      const int64_t at = pixel * args.out_stride + channel;
      if (args.has_bytes) {
        finish_integer_plain(*args.integers, convert<int32_t>(sum), pixel, channel);
      } else {
        args.out[at] = args.finish(static_cast<float>(sum), pixel, channel);
      }
    }
  }
}

void pool_plain(const WindowArgs& args) {
  for (int64_t pixel = 0; pixel < args.pixels; ++pixel) {
    for (int64_t channel = 0; channel < args.channels; ++channel) {
      double sum = 0;
      float largest = -INFINITY;
      for (int64_t tap = 0; tap < args.taps; ++tap) {
        const float value = element_at(args, tap, pixel, channel);
        sum += value;
        if (value > largest || std::isnan(value)) largest = value;
      }
      const int64_t at = pixel * args.out_stride + channel;
      if (args.has_bytes) {
        reinterpret_cast<uint8_t*>(args.out)[at] = static_cast<uint8_t>(largest);
      } else {
        args.out[at] =
            args.divisors != nullptr ? static_cast<float>(sum / args.divisors[pixel]) : largest;
      }
    }
  }
}

}  // namespace corten::kernels

CORTEN_DEFINE_KERNEL(pool, Pool);
CORTEN_DEFINE_KERNEL(depthwise_conv, Depthwise);
