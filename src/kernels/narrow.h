// The GEMM core on narrow types: bfloat16 by bfloat16, and uint8 by int8 with exact sums.
#pragma once

#include "base/epilogue.h"
#include "kernels/gemm.h"

namespace corten::kernels {

// What becomes of integer sums; see base/epilogue.h. Absent parts are null.
struct IntegerFinish {
  const float* zeros;
  int64_t zero_step;
  const int32_t* column_sums;  // given if the zeros are
  const int32_t* offsets;
  const float* row_scales;
  int64_t row_scale_step;
  Finish floats;
  const Requantization* requantization;
  DType type;  // of the output: int32, float32 or uint8
  std::byte* out;
  int64_t out_stride;
};

void finish_integer_plain(const IntegerFinish& finish, int64_t sum, int64_t row, int64_t col);

// Those named Dot need host::DotProducts.
GemmFn int8_gemm_plain;
GemmFn bfloat16_gemm_plain;
extern const Variants<GemmFn> kInt8DotGemm;
extern const Variants<GemmFn> kInt8Gemm;
extern const Variants<GemmFn> kBFloat16DotGemm;
extern const Variants<GemmFn> kBFloat16Gemm;

}  // namespace corten::kernels
