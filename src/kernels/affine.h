// Several steps of a map in one pass, with their bits: max((x - centre) * scale + bias, floor).
#pragma once

#include "base/operations.h"
#include "kernels/kernel.h"

namespace corten::kernels {

// The operation that takes each term.
inline constexpr std::array kAffineOps = {MapOp::kSub, MapOp::kMul, MapOp::kAdd, MapOp::kMax};

// All float32. The strides between rows count bytes, and the output may be an input.
struct AffineArgs {
  struct Term {
    const std::byte* data;  // null to leave its operation out
    int64_t stride;
    bool is_by_row;  // it has one number for each row
  };

  std::byte* out;
  int64_t out_stride;
  const std::byte* in;
  int64_t in_stride;
  int64_t rows;
  int64_t cols;
  std::array<Term, kAffineOps.size()> terms;
};

using AffineFn = void(const AffineArgs&);
extern const Variants<AffineFn> kAffine;  // it has no plain build

}  // namespace corten::kernels
