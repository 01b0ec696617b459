// Runs a model on every instruction set here, and compares with the plain loops.
#pragma once

#include "support.h"

namespace corten::test {

// A one-off model whose inputs have symbolic sizes, so that nothing is known when it is compiled.
class Trial : public GraphWriter {
 public:
  explicit Trial(uint32_t seed) : random(seed), trace_(__FILE__, __LINE__, cat("seed ", seed)) {}

  std::string feed(const Tensor& tensor, size_t fixed_from = kMaxRank) {
    Declared shape;
    for (const int64_t size : tensor.shape()) {
      shape.emplace_back(size);
      if (shape.size() <= fixed_from) shape.back() = cat("n", size);
    }
    inputs.push_back(at_page_end(tensor));
    return input(cat("x", inputs.size()), tensor.dtype(), shape);
  }
  std::string feed(const Extents& shape, size_t fixed_from = kMaxRank) {
    return feed(random.floats(shape), fixed_from);
  }
  std::string weights(const Extents& shape) { return constant(random.floats(shape)); }

  // Around the widths of vectors and tiles.
  int64_t size(int64_t largest) {
    return std::min(largest, random.coin()
                                 ? random.between(1, largest)
                                 : random.pick<int64_t>({0, 1, 4, 6, 7, 15, 16, 17, 63, 64, 65}));
  }

  // Some of what an epilogue can hold.
  std::string finish(std::string y, const Extents& shape, const Extents& vector) {
    if (random.coin()) y = op("Add", {y, weights(vector)});
    if (random.coin()) y = op("Add", {feed(shape), y});
    if (random.coin()) {
      y = random.coin() ? op("Relu", {y}) : op("Clip", {y, scalar(-0.5F), scalar(0.75F)});
    }
    if (random.coin()) y = op("Mul", {op("Sigmoid", {y}), random.coin() ? weights(vector) : y});
    return y;
  }

  // Returns the reference's result, having compared the others with it.
  Tensor check(const std::string& output, double tolerance = 1e-5) {
    outputs({output});
    Tensor expected =
        Context(load(model(), {.optimize = false}), reference_device()).run(inputs)[0];
    const Model optimized = load(model());
    for (const Device& device : all_devices()) {
      DeviceOptions options = device.options();
      const auto allocator = std::make_shared<DebugAllocator>();
      options.allocator = allocator;
      std::vector got = {at_page_end(Tensor::zeros(expected.dtype(), expected.shape()))};
      Context(optimized, Device(options)).run(inputs, got);
      EXPECT_TRUE(is_close(got[0], expected, tolerance))
          << device.kernel_target() << ": " << join(operations(optimized), "; ");

      options.dispatcher = pool_dispatcher(3);
      EXPECT_TRUE(has_same_bits(Context(optimized, Device(options)).run(inputs)[0], got[0]))
          << device.kernel_target();
      EXPECT_NO_THROW(allocator->check_bounds());
    }
    return expected;
  }

  Random random;
  std::vector<Tensor> inputs;

 private:
  testing::ScopedTrace trace_;
};

}  // namespace corten::test
