// Integer arithmetic at every level, against plain sums.
#include <cmath>

#include "support.h"

namespace corten::test {
namespace {

std::vector<Device> every_level() {
  std::vector<Device> devices = all_devices();
  for (const Device& device : vector_devices()) {
    devices.emplace_back(
        DeviceOptions{.threads = 2, .capability = device.capability(), .dot_products = false});
  }
  return devices;
}

// Half of them are at the ends of the type's range.
template <class T>
Tensor random_bytes(Random& random, const Extents& shape) {
  const Tensor bytes = Tensor::zeros(dtype_of<T>(), shape);
  using Limits = std::numeric_limits<T>;
  for (T& byte : bytes.values<T>()) {
    byte = random.coin() ? static_cast<T>(random.between(0, 255))
                         : random.pick({Limits::min(), Limits::max(), Limits::max()});
  }
  return at_page_end(bytes);
}

template <class A, class B>
void check_integer_product(const Tensor& a, const Tensor& b, const Tensor& a_zero,
                           const Tensor& b_zero, uint32_t seed) {
  const int64_t rows = a.shape()[0];
  const int64_t depth = a.shape()[1];
  const int64_t cols = b.shape()[1];
  std::vector<int32_t> expected(rows * cols);
  for (int64_t at = 0; at < rows * cols; ++at) {
    for (int64_t k = 0; k < depth; ++k) {
      expected[at] +=
          (a.data<A>()[at / cols * depth + k] - a_zero.data<A>()[at / cols % a_zero.size()]) *
          (b.data<B>()[k * cols + at % cols] - b_zero.data<B>()[at % b_zero.size()]);
    }
  }
  GraphWriter graph;
  graph.outputs(
      {graph.op("MatMulInteger", {graph.input("a", a.dtype(), {rows, depth}), graph.constant(b),
                                  graph.constant(a_zero), graph.constant(b_zero)})});
  const Model model = load(graph.model());
  for (const Device& device : every_level()) {
    EXPECT_EQ(values<int32_t>(Context(model, device).run({a})[0]), expected)
        << "seed " << seed << " on " << device.kernel_target();
  }
}

template <class A, class B>
void check_integer_product(uint32_t seed) {
  Random random(seed);
  const int64_t rows = random.between(1, 20);
  const int64_t depth = random.between(1, 300);
  const int64_t cols = random.between(1, 150);
  const Tensor a = random_bytes<A>(random, {rows, depth});
  const Tensor b = random_bytes<B>(random, {depth, cols});
  const Tensor a_zero = random_bytes<A>(random, {random.coin() ? rows : 1});
  const Tensor b_zero =
      random.coin() ? random_bytes<B>(random, {cols}) : Tensor::zeros(dtype_of<B>(), {1});
  check_integer_product<A, B>(a, b, a_zero, b_zero, seed);
}

TEST(Quantized, SumsAreExactAndNeverSaturate) {
  for (uint32_t seed = 0; seed < 24; seed += 4) {
    check_integer_product<uint8_t, int8_t>(seed);
    check_integer_product<uint8_t, uint8_t>(seed + 1);
    check_integer_product<int8_t, int8_t>(seed + 2);
    check_integer_product<int8_t, uint8_t>(seed + 3);
  }
}

// Without a dot product, steps share 16-bit sums for as long as those cannot overflow. Here rows
// reach their channels' bounds, against weights of one sign whose sums end on both sides of 2^15.
TEST(Quantized, SumsAreExactAtTheLimitsOfSixteenBits) {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    Random random(seed);
    const int64_t rows = random.between(8, seed % 10 == 0 ? 600 : 40);
    const int64_t depth = random.between(1, 130);
    const int64_t cols = random.between(1, seed % 3 == 0 ? 150 : 40);
    const Tensor a = at_page_end(Tensor::zeros(kUInt8, {rows, depth}));
    const Tensor b = Tensor::zeros(kInt8, {depth, cols});
    const int range = random.pick({16, 64, 127, 128, 129, 255});
    for (int64_t k = 0; k < depth; ++k) {
      const int64_t least = seed % 2 == 0 ? 0 : random.between(0, 255 - range);
      for (int64_t row = 0; row < rows; ++row) {
        a.data<uint8_t>()[row * depth + k] =
            static_cast<uint8_t>(least + (row % 3 == 0   ? range
                                          : row % 3 == 1 ? 0
                                                         : random.between(0, range)));
      }
    }
    int weight = 0;
    for (int64_t at = 0; at < depth * cols; ++at) {
      if (at % (32 * cols) == 0) weight = random.pick({16, 32, 64, 127, -16, -32, -64, -128});
      const int64_t change = random.between(0, 4 * cols) == 0 ? random.between(-1, 1) : 0;
      b.data<int8_t>()[at] = static_cast<int8_t>(std::clamp<int64_t>(weight + change, -128, 127));
    }
    check_integer_product<uint8_t, int8_t>(a, b, Tensor::zeros(kUInt8, {1}),
                                           Tensor::zeros(kInt8, {1}), seed);
  }
}

TEST(Quantized, ConvolutionsAreExactAndRoundHalvesToEven) {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    Random random(seed);
    const int64_t groups = random.pick<int64_t>({1, 1, 2, 20});
    const int64_t channels = groups == 20 ? 1 : random.pick<int64_t>({3, 8, 21});
    const int64_t each = groups == 20 ? 1 : random.pick<int64_t>({5, 16, 35});
    const int64_t taps = random.pick<int64_t>({1, 3, 5});
    const int64_t stride = random.between(1, 2);
    const int64_t width = random.between(1, 19);
    const int64_t across = (width - 1) / stride + 1;
    const Tensor x = random_bytes<uint8_t>(random, {1, groups * channels, width});
    const Tensor w = random_bytes<int8_t>(random, {groups * each, channels, taps});
    for (uint8_t& byte : x.values<uint8_t>()) {  // as after a ReLU, or around a zero
      if (seed >= 40) byte = byte / 4 + seed % 2 * 100;
    }
    const auto zero = static_cast<uint8_t>(random.between(0, 255));
    const float scale = random.pick({0.5F, 0.25F, 0x1p-9F, 0x1p-9F, 0x1p20F});
    std::vector<int32_t> sums(groups * each * across);
    std::vector<uint8_t> steps;
    for (int64_t at = 0; at < std::ssize(sums); ++at) {
      for (int64_t k = 0, output = at / across; k < channels * taps; ++k) {
        const int64_t place = at % across * stride + k % taps - taps / 2;
        if (place < 0 || place >= width) continue;
        sums[at] +=
            (x.data<uint8_t>()[(output / each * channels + k / taps) * width + place] - zero) *
            w.data<int8_t>()[output * channels * taps + k];
      }
      steps.push_back(static_cast<uint8_t>(
          std::clamp(std::nearbyint(static_cast<float>(sums[at]) * scale) + 101, 0.0F, 255.0F)));
    }
    GraphWriter g;
    const std::string image = g.input("x", kUInt8, {1, groups * channels, "width"});
    const std::vector<Attribute> window = {{"group", static_cast<int>(groups)},
                                           {"strides", Ints{stride}},
                                           {"pads", Ints{taps / 2, taps / 2}}};
    g.outputs({g.op("ConvInteger", {image, g.constant(w), g.scalar(zero)}, window),
               g.op("QLinearConv",
                    {image, g.scalar(scale), g.scalar(zero), g.constant(w), g.scalar(1.0F),
                     g.scalar(int8_t{0}), g.scalar(1.0F), g.scalar(uint8_t{101})},
                    window)});
    const Model model = load(g.model());
    for (const Device& device : every_level()) {
      const std::vector<Tensor> got = Context(model, device).run({x});
      EXPECT_EQ(values<int32_t>(got[0]), sums)
          << "seed " << seed << " on " << device.kernel_target();
      EXPECT_EQ(values<uint8_t>(got[1]), steps)
          << "seed " << seed << " on " << device.kernel_target();
    }
  }
}

TEST(Quantized, DynamicRangesFollowTheFormula) {
  for (uint32_t seed = 0; seed < 18; ++seed) {
    Random random(seed);
    const Tensor x = at_page_end(random.floats({random.between(1, 9), random.between(1, 70)}));
    for (float& value : x.values<float>()) value += std::array{-9.0F, 0.0F, 9.0F}[seed % 3];
    const auto [least, greatest] = std::ranges::minmax(x.values<float>());
    const float scale = (std::max(greatest, 0.0F) - std::min(least, 0.0F)) / 255;
    const float zero = std::nearbyint(-std::min(least, 0.0F) / scale);
    std::vector<uint8_t> steps;
    for (const float value : x.values<float>()) {
      steps.push_back(
          static_cast<uint8_t>(std::clamp(std::nearbyint(value / scale) + zero, 0.0F, 255.0F)));
    }
    GraphWriter g;
    g.outputs(g.op("DynamicQuantizeLinear", {g.input("x", kFloat32, {"rows", "cols"})}, {}, 3));
    for (const Device& device : all_devices()) {
      EXPECT_EQ(values<uint8_t>(Context(load(g.model()), device).run({x})[0]), steps)
          << "seed " << seed;
    }
  }
}

TEST(Quantized, BlocksOfWeightsAgreeWithTheirValues) {
  for (uint32_t seed = 0; seed < 16; ++seed) {
    Random random(seed);
    const int bits = seed % 2 == 0 ? 4 : 8;
    const int level = seed % 4 < 2 ? 0 : 4;
    const int64_t cols = random.between(1, 90);
    const int64_t depth = 32 * random.between(1, 6);
    const Tensor codes = random_bytes<uint8_t>(random, {cols, depth / 32, 4 * bits});
    const Tensor scales = random.floats({cols, depth / 32});
    const Tensor weights = Tensor::zeros(kFloat32, {depth, cols});
    for (int64_t at = 0; at < depth * cols; ++at) {
      const int code = codes.data<uint8_t>()[at * bits / 8] >> (at * bits % 8) & ((1 << bits) - 1);
      weights.data<float>()[at % depth * cols + at / depth] =
          static_cast<float>(code - (1 << (bits - 1))) * scales.data<float>()[at / 32];
    }
    GraphWriter g;
    g.outputs(
        {g.op("com.microsoft.MatMulNBits",
              {g.input("x", kFloat32, {"rows", depth}), g.constant(codes), g.constant(scales)},
              {{"K", static_cast<int>(depth)},
               {"N", static_cast<int>(cols)},
               {"bits", bits},
               {"block_size", 32},
               {"accuracy_level", level}})});
    const Tensor x = at_page_end(random.floats({random.pick<int64_t>({1, 5, 14}), depth}));
    for (const Device& device : every_level()) {
      Context context(load(g.model()), device);
      const Tensor y = context.run({x})[0];
      EXPECT_TRUE(
          is_close(y, ops::matmul(x, weights, reference_device()), level == 4 ? 2e-2 : 1e-5))
          << "seed " << seed;
      const std::vector<float> row = values<float>(x);
      const std::vector<float> alone = values<float>(
          context.run({Tensor::of(std::vector(row.begin(), row.begin() + depth), {1, depth})})[0]);
      EXPECT_TRUE(std::equal(alone.begin(), alone.end(), y.data<float>())) << "seed " << seed;
    }
  }
}

TEST(Quantized, LowerPrecisionIsNearFloat32AtEveryLevel) {
  const Ints widths = {70, 130, 33};
  const Tensor x = at_page_end(random_floats({9, 70}, 1));
  for (const auto& [precision, tolerance] :
       {std::pair(Precision::kBFloat16, 1e-2), {Precision::kInt8, 3e-2}}) {
    const Model model = load(perceptron(widths), {.precision = precision});
    for (const Device& device : every_level()) {
      EXPECT_TRUE(
          is_close(Context(model, device).run({x})[0], perceptron_reference(widths, x), tolerance));
    }
  }
}

TEST(QuantizedOps, RoundHalvesToEvenInEveryLane) {
  std::vector<float> halves;
  std::vector<int8_t> expected;
  for (int step = -300; step < 301; ++step) {
    halves.push_back(0.25F * static_cast<float>(step));
    expected.push_back(
        static_cast<int8_t>(std::clamp(std::nearbyint(step / 2.0) + 3, -128.0, 127.0)));
  }
  for (const Device& device : every_level()) {
    EXPECT_EQ(values<int8_t>(ops::quantize(Tensor::of(halves), {0.5F, 3, kInt8}, device).steps),
              expected);
  }
}

TEST(QuantizedOps, GiveWhatQuantizingTheRealResultWould) {
  using Bytes = std::vector<uint8_t>;
  const ops::Quantized a{Tensor::of<uint8_t>({0, 10, 15, 255}, {1, 1, 4}),
                         {0.5F, 10}};                                          // -5, 0, 2.5, 122.5
  const ops::Quantized b{Tensor::of<int8_t>({2}, {1, 1, 1}), {1, -1, kInt8}};  // 3
  EXPECT_EQ(values<float>(ops::dequantize(a)), std::vector<float>({-5, 0, 2.5F, 122.5F}));
  EXPECT_EQ(values<uint8_t>(ops::add(a, b, {1, 5}).steps), Bytes({3, 8, 11, 131}));
  EXPECT_EQ(values<uint8_t>(ops::mul(a, b, {1, 5}).steps), Bytes({0, 5, 13, 255}));
  EXPECT_EQ(values<uint8_t>(ops::relu(a).steps), Bytes({10, 10, 15, 255}));
  EXPECT_EQ(values<uint8_t>(ops::relu6(a).steps), Bytes({10, 10, 15, 22}));
  EXPECT_EQ(values<uint8_t>(ops::max_pool(a, {{2}, {2}}).steps), Bytes({10, 255}));
  EXPECT_EQ(values<uint8_t>(ops::average_pool(a, {{2}, {2}, {1}}).steps), Bytes({0, 12, 255}));
  EXPECT_EQ(values<uint8_t>(ops::concat({b, a}, -1, {1, 5}).steps), Bytes({8, 0, 5, 7, 127}));
  EXPECT_TRUE(
      fails(ErrorKind::kInvalidArgument, "positive scale", [&] { ops::add(a, b, {0, 0}); }));
  EXPECT_TRUE(fails(ErrorKind::kShape, "cannot join", [&] { ops::concat({a, b}, 0, {}); }));
}

}  // namespace
}  // namespace corten::test
