// The targets that are measured from C++.
#include <cstdio>
#include <ctime>
#include <numeric>
#include <random>
#include <thread>

#include "bench/timing.h"
#include "corten/cache.h"
#include "corten/corten.h"
#include "corten/limits.h"
#include "host/float_mode.h"
#include "kernels/gemm.h"
#include "perceptron.h"
#include "small_models.h"

namespace corten::bench_support {
namespace {

using test::random_floats;

void report(const std::string& measure, double value, const char* unit, const char* target) {
  std::printf("| %-54s | %9.3g %-8s | %-12s |\n", measure.c_str(), value, unit, target);
  std::fflush(stdout);
}

// A model with its tensors, called without allocation.
class Repeated {
 public:
  Repeated(const std::string& onnx, const Tensor& input, int threads)
      : context_(Model::from_bytes(as_bytes(onnx)), Device({.threads = threads})), input_(input) {}
  void operator()() const { context_.run({&input_, 1}, {&output_, 1}); }

 private:
  mutable Context context_;
  Tensor input_;
  mutable Tensor output_;
};

void large_gemm() {
  for (const int64_t size : {1024, 2048}) {
    const Repeated product(test::perceptron({size, size}), random_floats({size, size}, 1), 1);
    double peak = 0;
    double speed = 0;
    for (int round = 0; round < 3; ++round) {
      peak = std::max(peak, measure_peak(Device({.threads = 1})));
      speed = std::max(speed, 2e-9 * std::pow(size, 3) / best_median(product, 2));
    }
    report(cat("GEMM ", size, ", share of the peak of ", std::lround(peak), " GFLOP/s"),
           100 * speed / peak, "%", "90 or more");
  }
}

void eager_operations() {
  const Device one({.threads = 1});
  const Tensor four = Tensor::of<int32_t>({1, 2, 3, 4});
  report("Eager pow, 4 int32", 1e9 * best_median([&] { ops::pow(four, four); }), "ns", "under 300");
  const Tensor bases = ops::add(ops::abs(random_floats({65536}, 1, 9)), Tensor::of<float>({1}));
  const Tensor powers = ops::abs(random_floats({65536}, 2, 9));
  for (const DType type : {DType::kInt32, DType::kFloat32}) {
    const Tensor a = ops::cast(bases, type);
    const Tensor b = ops::cast(powers, type);
    report(cat("Eager pow, 65,536 ", type, ", one thread"),
           1e6 * best_median([&] { ops::pow(a, b, one); }), "us",
           is_float(type) ? "PyTorch / 2" : "PyTorch / 8");
  }
}

double perceptron_by_hand() {
  using namespace kernels;  // NOLINT(google-build-using-namespace)
  constexpr std::array<int64_t, 4> kWidths = {64, 128, 64, 8};
  const Tensor memory =
      ops::add(random_floats({18 * 1024}, 1, 0.1F), Tensor::of<float>({0}));  // aligned
  const Tensor rows = ops::add(random_floats({4 * 128}, 2), Tensor::of<float>({0}));
  std::array<const float*, 3> inputs{};
  std::array<GemmArgs, 3> layers{};
  const float* weights = memory.data<float>();
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    const int64_t depth = kWidths[layer];
    const int64_t cols = kWidths[layer + 1];
    inputs[layer] = rows.data<float>() + 128 * layer;
    layers[layer] = {.rows = 1,
                     .cols = cols,
                     .a = &inputs[layer],
                     .a_stride = 0,
                     .a_offset = 0,
                     .segments = 1,
                     .depth = depth,
                     .zeros = nullptr,
                     .b = weights + 128,
                     .panel_stride = depth * kPanelCols,
                     .c = rows.data<float>() + 128 * (layer + 1),
                     .c_stride = cols,
                     .resume = false,
                     .finish = {.bias = weights, .low = layer < 2 ? 0 : -INFINITY},
                     .upcoming = nullptr,
                     .upcoming_floats = 0};
    weights += 128 + depth * round_up(cols, kPanelCols);
  }
  float* first = rows.data<float>();
  GemmFn* gemm = kGemm[isa_of(best_capability())];
  return best_median([&] {
    host::FloatMode mode;
    mode.set(true);
    for (const GemmArgs& layer : layers) gemm(layer);
    *first = 0 * *layers.back().c;
  });
}

void small_perceptron() {
  ::generated::Mlp compiled;
  const Tensor input = random_floats({1, 64}, 1);
  std::ranges::copy(input.values<float>(), compiled.arg0_data());
  // Each call takes an input from the one before it, so that the CPU cannot overlap them.
  float* first = compiled.arg0_data();
  const float* result = compiled.result0_data();
  double ahead = HUGE_VAL;
  double by_hand = HUGE_VAL;
  for (int round = 0; round < 5; ++round) {
    ahead = std::min(ahead, best_median([&] { *first = compiled.Run() ? 0 * *result : 0; }));
    by_hand = std::min(by_hand, perceptron_by_hand());
  }
  report("MLP 64-128-64-8, ahead of time", 1e9 * ahead, "ns", "under 1000");
  report("  against its kernels called by hand", ahead / by_hand, "x", "1.2 or less");
  report("  through a Context",
         1e9 * best_median(Repeated(test::perceptron({64, 128, 64, 8}), input, 0)), "ns", "");
}

double paced_cpu_seconds(const Repeated& model) {
  model();
  const std::clock_t start = std::clock();
  for (int call = 0; call < 45; ++call) {
    std::this_thread::sleep_for(std::chrono::milliseconds(33));
    model();
  }
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

void threads() {
  const int cores = choose_threads().threads;
  const std::string onnx = test::perceptron({256, 256, 256, 256, 256, 256, 256});
  for (const int64_t rows : {4, 16, 128}) {
    const Tensor input = random_floats({rows, 256}, 1);
    const Repeated alone(onnx, input, 1);
    const Repeated shared(onnx, input, cores);
    const double latency = best_median(shared);
    report(cat("A model of ", std::lround(1e6 * best_median(alone)), " us, gain from ", cores,
               " threads"),
           best_median(alone) / latency, "x", "");
    report("  CPU time at 30 calls a second, against one thread",
           paced_cpu_seconds(shared) / paced_cpu_seconds(alone), "x", "2 or less");
    report("  latency with 4x more threads than cores",
           best_median(Repeated(onnx, input, 4 * cores)) / latency, "x", "1.5 or less");
  }
}

void subnormals() {
  const auto seconds = [](float weights, float inputs) {
    return best_median(Repeated(test::perceptron({256, 256, 256}, weights),
                                random_floats({64, 256}, 1, inputs), 1));
  };
  report("Subnormal weights, against normal ones", seconds(1e-39F, 1) / seconds(1, 1), "x",
         "1.2 or less");
  report("Subnormal activations", seconds(1, 1e-39F) / seconds(1, 1), "x", "1.2 or less");
}

// Each load's address comes from the one before it, in a random cycle over 256 KiB.
void cold_caches() {
  struct alignas(128) Link {
    const Link* next;
  };
  std::vector<Link> links(2048);
  std::vector<size_t> order(links.size());
  std::ranges::iota(order, 0);
  std::ranges::shuffle(order, std::mt19937());  // NOLINT(cert-msc51-cpp)
  for (size_t at = 0; at < order.size(); ++at) {
    links[order[at]].next = &links[order[(at + 1) % order.size()]];
  }
  const auto chase = [](const Link*& link, size_t loads, bool cold) {
    const auto follow = [&] {
      for (size_t load = 0; load < loads; ++load) link = link->next;
    };
    return 1e3 * time_calls(follow, {.iterations = 15, .cold = cold}).p50 /
           static_cast<double>(loads);
  };
  const Link* link = links.data();
  report("Pointer chase, warm", chase(link, links.size(), false), "ns", "");
  report("  after wipe_cache()", chase(link, links.size(), true), "ns", "as below");

  // The same pattern in each 256 KiB of more memory than the caches hold, taken in turn.
  std::vector<Link> far(2 * plan_cache_wipe().bytes / sizeof(Link) / order.size() * order.size());
  const auto place = [&](size_t at) {
    return &far[at % far.size() / order.size() * order.size() + order[at % order.size()]];
  };
  for (size_t at = 0; at < far.size(); ++at) place(at)->next = place(at + 1);
  link = far.data();
  report("  through memory that no cache holds", chase(link, links.size(), false), "ns", "");
  report("Timing harness, per call", 1e9 / time_calls([] {}).calls_per_second, "ns", "under 50");
}

}  // namespace
}  // namespace corten::bench_support

int main(int argc, char** argv) {         // NOLINT(bugprone-exception-escape)
  using namespace corten::bench_support;  // NOLINT(google-build-using-namespace)
  const std::string_view only = argc > 1 ? argv[1] : "";
  std::printf("| %-54s | %-18s | %-12s |\n|---|---|---|\n", "Measure", "Result", "Target");
  report("Choosing the thread count, first call",
         1e3 * seconds_of([] { corten::choose_threads(); }), "ms", "under 0.3");
  for (const auto& [name, measure] : {std::pair(+"gemm", &large_gemm),
                                      {"eager", eager_operations},
                                      {"mlp", small_perceptron},
                                      {"threads", threads},
                                      {"subnormals", subnormals},
                                      {"cold", cold_caches}}) {
    if (only.empty() || only == name) measure();
  }
}
