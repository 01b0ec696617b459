// The throughput mode: several calls of one model at once. A Context alone is the latency mode.
#pragma once

#include <future>

#include "corten/model.h"
#include "corten/topology.h"

#pragma GCC visibility push(default)
namespace corten {

struct StreamOptions {
  // 0 is automatic: see place_streams.
  int streams = 0;
  int threads_per_stream = 0;
  DeviceOptions device{};  // its threads and dispatcher are not used
};

// Each stream has its own threads and working memory, within one cache and NUMA domain. All share
// the model's one copy of the weights. Any thread may submit.
class Streams {
 public:
  explicit Streams(const Model& model, const StreamOptions& options = {});
  // Finishes what was submitted.
  ~Streams();

  // Queues a call for the next free stream. Borrowed inputs must last until it is done. The future
  // gives its outputs, or throws its error.
  std::future<std::vector<Tensor>> submit(std::vector<Tensor> inputs);

  // Waits for every call submitted so far.
  void wait();

  const std::vector<StreamPlace>& places() const;

 private:
  struct [[gnu::visibility("hidden")]] State;
  std::unique_ptr<State> state_;
};

}  // namespace corten
#pragma GCC visibility pop
