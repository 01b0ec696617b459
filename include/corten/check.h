// Checking that every kernel level gives the same answers.
#pragma once

#include "corten/model.h"

#pragma GCC visibility push(default)
namespace corten {

// Of a tensor from the expected one. Equal infinities, and two NaNs, do not differ. Another type or
// shape, or a NaN on one side, makes each figure infinite.
struct Difference {
  double largest = 0;
  double mean = 0;
  double mean_signed = 0;
  double relative = 0;       // `largest`, over the largest finite size among the expected elements
  double relative_norm = 0;  // the Euclidean length of the difference, over that of the expected
};
Difference difference(const Tensor& got, const Tensor& expected);

struct CheckOptions {
  // For Difference::relative. By default 1e-4, or 0.1 if steps round to fewer bits than float32's.
  std::optional<double> tolerance{};
  std::vector<Tensor> expected{};  // outputs; without them, those of the reference level
  int threads = 0;
};

struct CheckReport {
  struct Divergence {
    size_t index;  // in Model::steps
    StepInfo step;
    Difference difference;
  };
  struct Level {
    std::string name;
    std::vector<Difference> outputs;
    bool passes = true;
    // If it fails: the first step whose result is not the reference level's, if there is one.
    std::optional<Divergence> divergence{};
  };

  double tolerance = 0;
  std::vector<std::string> outputs;
  std::vector<Level> levels;

  bool passes() const { return std::ranges::all_of(levels, &Level::passes); }
};

// Runs the native, portable and reference levels, and each capability with and without its
// instructions for dot products.
CheckReport check(const Model& model, std::span<const Tensor> inputs,
                  const CheckOptions& options = {});

}  // namespace corten
#pragma GCC visibility pop
