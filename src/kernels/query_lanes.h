// Attention with a query in each lane. No sum or maximum then crosses a vector, so small heads and
// few keys cost no more for each score than large ones, and a query's bits do not depend on its
// neighbours. The keys go by in turns that stay in L1, each rescaling the sums before it.
#pragma once

#include "kernels/copy.h"

namespace corten::kernels {

// out = softmax(queries keys * scale + mask) values, for at least one key. Several calls may take
// the keys in order, with the same scratch. Each starts at a multiple of kKeysAtOnce.
struct QueryLaneArgs {
  StridedMatrix out;
  StridedMatrix queries;
  StridedMatrix keys;    // [depth, keys]
  StridedMatrix values;  // its rows are the keys that count
  StridedMatrix mask;    // without data if there is none
  int64_t first_key;
  int64_t end_key;
  float scale;
  bool nan_to_zero;  // both as in SoftmaxArgs
  bool mask_replaces;
  CopyFn* copy;
  float* scratch;
  std::span<const StridedMatrix> upcoming;  // contiguous rows, to be fetched under the arithmetic
};

struct QueryLanes {
  static constexpr int64_t kFewestQueries = 8;
  static constexpr int64_t kMostQueries = 64;
  static constexpr int64_t kKeysAtOnce = 96;

  static int64_t scratch_for_each_query(int64_t depth, int64_t values) {
    return 2 + depth + values + 2 * kKeysAtOnce;
  }

  int64_t queries;  // the most that one call takes
  void (*attend)(const QueryLaneArgs&);
};

extern const Variants<const QueryLanes> kQueryLanes;  // it has no plain build

}  // namespace corten::kernels
