#include "kernels/conv.h"

#include "kernels/catalog.h"

namespace corten::kernels {

Conv::Conv(const Request& request, const Core& core, size_t own_params) {
  expect(request.operands.size() >= 3);
  const View& output = request.operands[0];
  const View& input = request.operands[1];
  const View& weights = request.operands[2];
  window_ = Window(input, request.params.subspan(own_params));
  expect(output.rank == 3 && weights.rank == 4 && weights.dim(0) == output.dim(0) &&
         output.dim(1) == window_.pixels());
  group_channels_ = input.dim(-1) / output.dim(0);
  group_stride_ = weights.stride(0);
  product_ = Product(request, core, own_params + Window::kParams, window_.taps(), group_channels_);
}

auto Conv::locator(Data data) const {
  return [this, data](int64_t group, int64_t first, int64_t rows, const float** table,
                      const float* zeros) {
    window_.point(as<float>(data[1]) + group * group_channels_, first, rows, zeros, table);
    return as<float>(data[2]) + group * group_stride_;
  };
}

void Conv::run(Data data, int64_t task, std::byte* scratch) const {
  product_.run(data, task, scratch, true, locator(data));
}

void Conv::run_strip(Data data, int64_t first, int64_t count, int64_t strip,
                     std::byte* scratch) const {
  product_.fill_padding(data, scratch);
  product_.run_block(data, {0, first, count, strip, 1}, scratch, locator(data));
}

void Conv::run_pixels(Data data, int64_t first, int64_t end, std::byte* scratch) const {
  product_.fill_padding(data, scratch);
  for (const int64_t rows = product_.most_block_rows(); first < end; first += rows) {
    product_.run_block(data, {0, first, std::min(rows, end - first), 0, product_.strips()}, scratch,
                       locator(data));
  }
}

namespace {

// Its first parameter is narrow_core's.
struct NarrowConv : Conv {
  explicit NarrowConv(const Request& request) : Conv(request, narrow_core(request), 1) {}
};

}  // namespace
}  // namespace corten::kernels

CORTEN_DEFINE_KERNEL(conv, Conv);
CORTEN_DEFINE_KERNEL(narrow_conv, NarrowConv);
