// Where a model's time goes, and how near each step is to what the machine can do.
#pragma once

#include "corten/bench.h"

#pragma GCC visibility push(default)
namespace corten {

// The figures are for one call of the model; a step in a loop has those of all its turns.
struct StepProfile {
  size_t index = 0;  // in Model::steps
  StepInfo info{};
  Precision precision = Precision::kFloat32;
  std::vector<Extents> shapes{};  // of its operands as the kernel sees them, the output first
  int64_t runs = 0;
  int64_t tasks = 0;
  double microseconds = 0;  // the median over the calls
  double operations = 0;
  int64_t bytes = 0;  // read and written
  int64_t weight_bytes = 0;
  std::vector<StepRun::Extent> arena{};

  // The time that the machine's measured limits allow, over the step's.
  double share_of_limit = 0;
  bool is_compute_bound = false;
};

struct Profile {
  struct Event {
    size_t step;   // in `steps`
    double start;  // microseconds into the call
    double duration;
  };
  struct Bandwidth {
    int64_t bytes;
    double gigabytes_per_second;
  };

  std::string model;
  int threads = 0;
  int64_t calls = 0;
  double microseconds = 0;  // the sum of the steps
  int64_t arena_bytes = 0;
  std::map<Precision, double> peaks;  // of the precisions in use; see measure_peak
  std::vector<Bandwidth> bandwidths;  // for rising amounts of data; the last is all of the model's
  std::vector<StepProfile> steps;     // those that ran, in order
  std::vector<Event> events;          // of the last call, up to 100,000
};

// Only the time of each step, without the machine's limits.
Profile time_steps(const Model& model, std::span<const Tensor> inputs, const Device& device,
                   const TimingOptions& options = {});

Profile profile(const Workload& workload, const TimingOptions& options = {});

}  // namespace corten
#pragma GCC visibility pop
