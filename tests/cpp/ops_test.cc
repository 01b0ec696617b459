#include <cmath>
#include <numbers>
#include <thread>

#include "support.h"

namespace corten::test {
namespace {

using Floats = std::vector<float>;

template <class T>
void check_integer_pow(const Device& device) {
  const auto power = [&](const std::vector<T>& bases, const std::vector<T>& exponents) {
    return values<T>(ops::pow(Tensor::of(bases), Tensor::of(exponents), device));
  };
  EXPECT_EQ(power({1, 2, 3, 4}, {1, 2, 3, 4}), std::vector<T>({1, 4, 27, 256}));
  EXPECT_EQ(power({0, -5, 0, 2, 1, -1, -1}, {0, 0, -1, -1, -3, -3, -4}),
            std::vector<T>({1, 1, 0, 0, 1, -1, 1}));

  Random random(1);
  std::vector<T> bases;
  std::vector<T> exponents;
  std::vector<T> expected;
  for (int index = 0; index < 101; ++index) {
    bases.push_back(static_cast<T>(random.between(-1000, 1000)));
    exponents.push_back(static_cast<T>(random.between(0, 70)));
    uint64_t product = 1;
    for (T turn = 0; turn < exponents.back(); ++turn) {
      product *= static_cast<uint64_t>(bases.back());
    }
    expected.push_back(static_cast<T>(product));
  }
  EXPECT_EQ(power(bases, exponents), expected);
}

TEST(Ops, IntegerPowIsExactAtEveryLevel) {
  for (const Device& device : all_devices()) {
    check_integer_pow<int16_t>(device);
    check_integer_pow<int32_t>(device);
    check_integer_pow<int64_t>(device);
  }
}

// Special values, and ordinary ones of many sizes.
Floats telling_floats() {
  Floats all = {0, INFINITY, NAN, 1, 2, 3, 0.5, 2.5, 1e-30F, 87, 88.7F, 89, 103, 1e9, 3e38F};
  Random random(1);
  for (const float scale : {1e-3F, 1.0F, 7.0F, 90.0F}) {
    std::ranges::copy(values<float>(random.floats({60}, scale)), std::back_inserter(all));
  }
  for (const float value : Floats(all.begin(), all.begin() + 15)) all.push_back(-value);
  return all;
}

testing::AssertionResult agrees(float got, double exact, double absolute) {
  const auto expected = static_cast<float>(exact);
  if (got == expected || (std::isnan(got) && std::isnan(expected)) ||
      std::abs(got - exact) <= 5e-7 * std::abs(exact) + absolute) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "got " << got << "; expected " << exact;
}

TEST(Ops, FunctionsFollowTheCLibraryOverTheirWholeRange) {
  struct Case {
    const char* name;
    Tensor (*function)(const Tensor&, const Device&);
    double (*exact)(double);
    double absolute;
  };
  Floats inputs = telling_floats();
  for (int step = -9000; step < 9000; ++step) {  // through each turn of the range reductions
    inputs.push_back(std::sinh(static_cast<float>(step) / 1700));
  }
  for (const Case& test : {
           Case{"exp", ops::exp, std::exp, 2e-45},
           Case{"log", ops::log, std::log, 0},
           Case{"sqrt", ops::sqrt, std::sqrt, 0},
           Case{"tanh", ops::tanh, std::tanh, 0},
           Case{"abs", ops::abs, std::fabs, 0},
           Case{"neg", ops::neg, [](double x) { return -x; }, 0},
           Case{"relu", ops::relu, [](double x) { return x < 0 ? 0 : x; }, 0},
           Case{"sigmoid", ops::sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, 2e-38},
           Case{"silu", ops::silu, [](double x) { return x * (1 / (1 + std::exp(-x))); }, 2e-36},
           Case{"gelu", ops::gelu,
                [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }, 2e-7},
       }) {
    for (const Device& device : all_devices()) {
      const Floats got = values<float>(test.function(Tensor::of(inputs), device));
      for (size_t at = 0; at < inputs.size(); ++at) {
        EXPECT_TRUE(agrees(got[at], test.exact(inputs[at]), test.absolute))
            << test.name << "(" << inputs[at] << ") on " << device.kernel_target();
      }
    }
  }
}

TEST(Ops, GeluHoldsBetweenThePlacesOfItsTable) {
  Floats inputs;
  for (int step = -7000; step < 7000; ++step) inputs.push_back(static_cast<float>(step) / 997);
  for (const Device& device : all_devices()) {
    const Floats got = values<float>(ops::gelu(Tensor::of(inputs), device));
    for (size_t at = 0; at < inputs.size(); ++at) {
      const double x = inputs[at];
      ASSERT_TRUE(agrees(got[at], x * std::erfc(-x / std::numbers::sqrt2) / 2, 2e-7)) << x;
    }
  }
}

TEST(Ops, FloatPowFollowsTheCLibrary) {
  const Floats inputs = telling_floats();
  const auto count = std::ssize(inputs);
  for (const Device& device : all_devices()) {
    const Floats got =
        values<float>(ops::pow(Tensor::of(inputs, {count, 1}), Tensor::of(inputs), device));
    for (int64_t at = 0; at < count * count; ++at) {
      const double base = inputs[at / count];
      const double exponent = inputs[at % count];
      ASSERT_TRUE(agrees(got[at], std::pow(base, exponent), 2e-45))
          << base << " ^ " << exponent << " on " << device.kernel_target();
    }
    EXPECT_EQ(values<float>(ops::pow(Tensor::of<float>({1, 2, 3, 4}),
                                     Tensor::of<float>({1, 2, 3, 4}), device)),
              Floats({1, 4, 27, 256}));
  }
}

TEST(Ops, ArithmeticBroadcastsWhateverSizesCameBefore) {
  const Tensor matrix = Tensor::of<float>({1, 2, 3, 4, 5, 6}, {2, 3});
  EXPECT_EQ(values<float>(ops::add(matrix, Tensor::of<float>({10, 20, 30}, {1, 3}))),
            Floats({11, 22, 33, 14, 25, 36}));
  EXPECT_EQ(values<float>(ops::add(matrix, Tensor::of<float>({10, 20}, {2, 1}))),
            Floats({11, 12, 13, 24, 25, 26}));
  EXPECT_EQ(values<float>(ops::add(matrix, matrix)), Floats({2, 4, 6, 8, 10, 12}));
  EXPECT_EQ(ops::add(Tensor::zeros(kFloat32, {0, 1}), Tensor::zeros(kFloat32, {1, 3})).shape(),
            Extents({0, 3}));
  EXPECT_EQ(values<float>(ops::div(Tensor::of<float>({60}, {}), matrix)),
            Floats({60, 30, 20, 15, 12, 10}));
  EXPECT_EQ(values<float>(ops::minimum(matrix, Tensor::of<float>({3}))),
            Floats({1, 2, 3, 3, 3, 3}));
  EXPECT_TRUE(std::isnan(values<float>(ops::maximum(matrix, Tensor::of<float>({NAN})))[0]));
  EXPECT_TRUE(fails(ErrorKind::kShape, "[2, 3] and [2]",
                    [&] { ops::sub(matrix, Tensor::of<float>({1, 2})); }));
  EXPECT_TRUE(fails(ErrorKind::kInvalidArgument, "float32 and int32",
                    [&] { ops::mul(matrix, Tensor::of<int32_t>({1})); }));
  EXPECT_TRUE(fails(ErrorKind::kInvalidArgument, "exp does not take int32",
                    [] { ops::exp(Tensor::of<int32_t>({1})); }));
}

TEST(Ops, IntegersWrapAndWideTypesStayExact) {
  EXPECT_EQ(values<uint8_t>(ops::add(Tensor::of<uint8_t>({200}), Tensor::of<uint8_t>({100})))[0],
            44);
  EXPECT_EQ(values<int64_t>(ops::add(Tensor::of<int64_t>({1L << 62}), Tensor::of<int64_t>({1})))[0],
            (1L << 62) + 1);
  EXPECT_EQ(values<double>(ops::add(Tensor::of<double>({1}), Tensor::of<double>({1e-15})))[0],
            1 + 1e-15);
  EXPECT_EQ(
      values<int32_t>(ops::div(Tensor::of<int32_t>({-7, INT32_MIN}), Tensor::of<int32_t>({2, -1}))),
      std::vector({-3, INT32_MIN}));
  EXPECT_TRUE(fails(ErrorKind::kInvalidArgument, "division by zero",
                    [] { ops::div(Tensor::of<int32_t>({1}), Tensor::of<int32_t>({0})); }));
}

TEST(Ops, Reductions) {
  const Tensor x = Tensor::of<float>({1, 5, 3, 4, 2, 6}, {2, 3});
  for (const Device& device : all_devices()) {
    EXPECT_TRUE(has_same_bits(ops::sum(x, {}, device), Tensor::of<float>({21}, {})));
    EXPECT_TRUE(
        has_same_bits(ops::mean(x, {{-1}, true}, device), Tensor::of<float>({3, 4}, {2, 1})));
    EXPECT_EQ(values<float>(ops::prod(x, {{0}}, device)), Floats({4, 10, 18}));
    EXPECT_EQ(values<float>(ops::min(x, {{0}}, device)), Floats({1, 2, 3}));
    EXPECT_EQ(values<float>(ops::max(x, {{1}}, device)), Floats({5, 6}));
    EXPECT_EQ(values<int64_t>(ops::argmax(x, -1, device)), Ints({1, 2}));
    EXPECT_EQ(values<int64_t>(ops::argmin(x, 0, device)), Ints({0, 1, 0}));
    EXPECT_TRUE(is_close(ops::softmax(Tensor::of<float>({1000, 1000 + std::log(3.0F)}), 0, device),
                         Tensor::of<float>({0.25, 0.75}), 1e-4));
    EXPECT_EQ(values<float>(ops::sum(Tensor::of(Floats(1 << 20, 0.1F)), {}, device))[0],
              0.1F * (1 << 20));
  }
  EXPECT_TRUE(fails(ErrorKind::kShape, "axis 2", [&] { ops::sum(x, {{2}}); }));
}

TEST(Ops, MatmulFollowsNumpy) {
  for (const DType type : {kFloat32, kFloat64, kInt32, kFloat16}) {
    const auto make = [&](const Floats& elements, const Extents& shape) {
      return ops::cast(Tensor::of(elements, shape), type);
    };
    const Tensor a = make({1, 2, 3, 4}, {2, 2});
    EXPECT_TRUE(has_same_bits(ops::matmul(a, make({1, 0, 0, 1, 0, 1, 1, 0}, {2, 2, 2})),
                              make({1, 2, 3, 4, 2, 1, 4, 3}, {2, 2, 2})));
    EXPECT_TRUE(has_same_bits(ops::matmul(a, make({1, 10}, {2})), make({21, 43}, {2})));
    EXPECT_TRUE(
        has_same_bits(ops::matmul(make({}, {2, 0}), make({}, {0, 1})), make({0, 0}, {2, 1})));
    EXPECT_TRUE(fails(ErrorKind::kShape, "[2, 2] and [1, 2]",
                      [&] { ops::matmul(a, make({1, 2}, {1, 2})); }));
  }
}

TEST(Ops, ManyThreadsShareADevice) {
  std::atomic<int> wrong = 0;
  std::vector<std::jthread> threads;
  for (int32_t thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&, thread] {
      for (int32_t turn = 1; turn < 200; ++turn) {
        const Tensor x = Tensor::of(std::vector(turn % 5 + 1, turn));
        wrong += values<int32_t>(ops::add(ops::mul(x, x), Tensor::of<int32_t>({thread}))).back() ==
                         turn * turn + thread
                     ? 0
                     : 1;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(wrong, 0);
}

}  // namespace
}  // namespace corten::test
