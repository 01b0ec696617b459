// Choosing a precision for each layer, by its measured cost on the user's own inputs.
#pragma once

#include "corten/model.h"
#include "corten/timing.h"

#pragma GCC visibility push(default)
namespace corten {

struct TuneOptions {
  // The largest Difference::relative_norm from float32 that any output of any sample may have.
  double max_error = 0;
  ModelOptions model{};
  int threads = 0;
  Progress progress{};
};

struct TuneReport {
  ModelOptions model;               // to load or compile with
  std::map<Precision, int> layers;  // how many have each precision, of those that could be narrowed
  int64_t chosen_on = 0;            // samples
  int64_t held_out = 0;
  double error = 0;
  double held_out_error = 0;
  double speed_up = 1;
  int64_t float32_bytes = 0;  // of weights
  int64_t bytes = 0;
};

// Each sample is all the inputs, in the model's order. Every fourth is held out, and plays no part
// in the choice. If no faster mix meets the error, all layers stay in float32.
TuneReport choose_precision(const std::filesystem::path& path,
                            const std::vector<std::vector<Tensor>>& samples,
                            const TuneOptions& options);

}  // namespace corten
#pragma GCC visibility pop
