// Direct convolution.
#pragma once

#include "kernels/product.h"
#include "kernels/window.h"

namespace corten::kernels {

// A Product with a batch entry per group and a row per output pixel. A is the Window's input, B is
// [groups, panels, taps * channels per group, 16], and the first parameters are the Window's.
class Conv {
 public:
  explicit Conv(const Request& request) : Conv(request, float_core(request), 0) {}
  Conv(const Request& request, const Core& core, size_t own_params);

  Work work() const { return product_.work(); }
  const Window& window() const { return window_; }
  const Epilogue& epilogue() const { return product_.epilogue(); }

  void run(Data data, int64_t task, std::byte* scratch) const;

  // Computes one strip of a few pixels of the first group.
  void run_strip(Data data, int64_t first, int64_t count, int64_t strip, std::byte* scratch) const;

  // Computes all strips of any run of its pixels.
  static int64_t line_multiple() { return 1; }
  void run_pixels(Data data, int64_t first, int64_t end, std::byte* scratch) const;

 private:
  auto locator(Data data) const;

  Window window_;
  int64_t group_channels_;
  int64_t group_stride_;
  Product product_;
};

}  // namespace corten::kernels
