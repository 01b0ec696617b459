// Running a context on Python's values.
#pragma once

#include <atomic>

#include "python/arrays.h"

namespace corten::python {

struct RunOptions {
  std::atomic<bool> terminate = false;
};

std::string_view text_of(nb::handle name);
// Names and paths from a damaged file need not be valid UTF-8.
nb::object decode(std::string_view text);

// Runs Python's signal handlers, and throws what they raise. It takes the interpreter's lock.
void check_signals();

// A context, and what its calls reuse. It serves one call at a time.
class Caller {
 public:
  Caller(const Model& model, const Device& device);
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;

  Context& context() { return context_; }

  // As InferenceSession.run. `targets` is null, or a dict of arrays that outputs are written to. It
  // releases the interpreter's lock while the model runs.
  nb::list call(nb::handle output_names, nb::handle feeds, const RunOptions* options,
                nb::handle targets = {});

 private:
  bool should_stop();
  void take_inputs(nb::handle feeds);
  nb::object output_at(size_t index) const;

  Context context_;
  const RunOptions* options_ = nullptr;
  std::optional<std::chrono::steady_clock::time_point> next_signal_check_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
  std::vector<nb::object> held_;  // by input, then by output
  std::vector<size_t> wanted_;
};

}  // namespace corten::python
