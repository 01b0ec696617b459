// Benchmarking a model as it would be deployed.
#pragma once

#include "corten/model.h"
#include "corten/timing.h"

#pragma GCC visibility push(default)
namespace corten {

// Valid inputs for any that `given` lacks: seeded floats, small token ids, full masks, positions
// in order and empty caches. `shapes` is keyed as in ModelOptions; other axes get typical sizes.
std::vector<Tensor> make_inputs(const Model& model,
                                const std::map<std::string, Extents>& shapes = {},
                                const std::map<std::string, Tensor>& given = {});

// A model file, and how to call it.
struct Workload {
  std::filesystem::path path;
  ModelOptions options{};  // its shapes size the inputs, and leave the model's axes dynamic
  // Gives some or all of the inputs; the rest are made.
  std::function<std::map<std::string, Tensor>(const Model&)> inputs{};
  int threads = 0;          // for one call; 0 is automatic
  bool throughput = false;  // several calls at once, through Streams
  int streams = 0;          // 0 is automatic

  Model load() const;
  std::vector<Tensor> inputs_for(const Model& model) const;
};

struct BenchReport {
  std::vector<TensorInfo> inputs;  // with the sizes that were used
  int threads = 0;
  int streams = 0;
  double load_ms = 0;
  double first_result_ms = 0;  // the load, and then the first call
  int64_t peak_memory = 0;     // of the process, in bytes, without the buffer for wipes
  std::string cache_note;      // how the caches were wiped, if they were
  Timing timing;
};

BenchReport bench(const Workload& workload, const TimingOptions& options = {});

struct Sweep {
  std::vector<BenchReport> settings;
  // Among those within 5% of the best, the one with the fewest threads.
  size_t best_latency = 0;
  size_t best_throughput = 0;
};

// Tries numbers of threads and of streams, each for the whole time of `options`.
Sweep sweep(const Workload& workload, const TimingOptions& options = {});

// The ratio is of median latencies, or of the time per result if either has several streams.
TimeRatio compare(const Workload& first, const Workload& second, const TimingOptions& options = {});

}  // namespace corten
#pragma GCC visibility pop
