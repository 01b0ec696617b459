#include "kernels/narrow.h"

#include <cmath>

#include "base/bytes.h"
#include "base/elements.h"
#include "kernels/product.h"

namespace corten::kernels {
namespace {

// Calls `body(a, b)` for each pair of elements in one sum.
template <class A, class B, class Body>
void for_each_pair(const GemmArgs& args, int64_t row, int64_t col, const Body& body) {
  const float* b = args.b + col / kPanelCols * args.panel_stride + col % kPanelCols;
  for (int64_t segment = 0; segment < args.segments; ++segment) {
    const float* a = args.a[segment * args.a_stride + row] + args.a_offset;
    for (int64_t word = 0; word < args.depth; ++word, b += args.b_step) {
      const auto left = load<std::array<A, 4 / sizeof(A)>>(a + word);
      const auto right = load<std::array<B, 4 / sizeof(B)>>(b);
      for (size_t part = 0; part < left.size(); ++part) body(left[part], right[part]);
    }
  }
}

uint8_t requantize(const IntegerFinish& finish, float value, int64_t row, int64_t col) {
  const Requantization& how = *finish.requantization;
  Finish bounded = finish.floats;
  const auto* addend = reinterpret_cast<const uint8_t*>(std::exchange(bounded.addend, nullptr));
  value = std::nearbyint(bounded(value, row, col));
  if (addend != nullptr) {
    const auto other = static_cast<float>(addend[row * bounded.addend_stride + col]);
    value = value * how.own_factor + (other - how.addend_zero) * how.addend_factor;
    value = std::nearbyint(std::min(std::max(value, how.low), how.high));
  }
  return convert<uint8_t>(value + how.zero);
}

}  // namespace

Core narrow_core(const Request& request) {
  expect(!request.params.empty());
  if (request.params[0] == static_cast<int64_t>(DType::kBFloat16)) {
    return {(request.dots.bfloat16 ? kBFloat16DotGemm : kBFloat16Gemm)[request.isa], 2};
  }
  return {(request.dots.int8 ? kInt8DotGemm : kInt8Gemm)[request.isa], 4, true};
}

void finish_integer_plain(const IntegerFinish& finish, int64_t sum, int64_t row, int64_t col) {
  if (finish.zeros != nullptr) {
    sum -=
        int64_t{convert<uint8_t>(finish.zeros[row * finish.zero_step])} * finish.column_sums[col];
  }
  if (finish.offsets != nullptr) sum += finish.offsets[col];
  auto value = static_cast<float>(static_cast<int32_t>(sum));
  if (finish.row_scales != nullptr) value *= finish.row_scales[row * finish.row_scale_step];
  const int64_t at = row * finish.out_stride + col;
  switch (finish.type) {
    case DType::kInt32: as<int32_t>(finish.out)[at] = static_cast<int32_t>(sum); break;
    case DType::kUInt8: as<uint8_t>(finish.out)[at] = requantize(finish, value, row, col); break;
    default: as<float>(finish.out)[at] = finish.floats(value, row, col);
  }
}

void int8_gemm_plain(const GemmArgs& args) {
  for (int64_t row = 0; row < args.rows; ++row) {
    for (int64_t col = 0; col < args.cols; ++col) {
      int64_t sum = 0;
      for_each_pair<uint8_t, int8_t>(args, row, col, [&](int64_t a, int64_t b) { sum += a * b; });
      finish_integer_plain(*args.integers, sum, row, col);
    }
  }
}

void bfloat16_gemm_plain(const GemmArgs& args) {
  for (int64_t row = 0; row < args.rows; ++row) {
    for (int64_t col = 0; col < args.cols; ++col) {
      float& result = args.c[row * args.c_stride + col];
      double sum = args.resume ? result : 0;
      for_each_pair<BFloat16, BFloat16>(
          args, row, col, [&](BFloat16 a, BFloat16 b) { sum += double{widen(a)} * widen(b); });
      result = args.finish(static_cast<float>(sum), row, col);
    }
  }
}

}  // namespace corten::kernels
