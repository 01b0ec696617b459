// Each vector kernel against its plain loops, on every instruction set here, over seeded shapes.
#include <cmath>

#include "support.h"

namespace corten::test {
namespace {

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

TEST(Kernels, MatMul) {
  for (uint32_t seed = 0; seed < 120; ++seed) {
    Trial t(seed);
    const int64_t batch = t.size(3);
    const int64_t rows = seed % 10 == 0 ? 300 : t.size(30);
    const int64_t depth = seed % 10 == 1 ? 1700 : t.size(70);
    const int64_t cols = t.size(140);
    const std::string a = t.random.coin() ? t.feed({batch, rows, depth})
                                          : t.op("Transpose", {t.feed({rows, batch, depth})},
                                                 {{"perm", Ints{1, 0, 2}}});
    const std::string b = seed % 4 == 0   ? t.feed({batch, depth, cols})
                          : seed % 4 == 1 ? t.op("Transpose", {t.weights({cols, depth})})
                                          : t.weights({depth, cols});
    t.check(t.finish(t.op("MatMul", {a, b}), {batch, rows, cols}, {cols}),
            depth > 100 ? 1e-4 : 1e-5);
  }
}

TEST(Kernels, FewRowsAgainstAnUnpackedMatrix) {
  for (uint32_t seed = 0; seed < 40; ++seed) {
    Trial t(seed);
    const int64_t batch = t.random.between(1, 3);
    const int64_t rows = t.random.between(1, 12);
    const int64_t depth = seed % 10 == 1 ? 1700 : t.size(70);
    const int64_t cols = t.size(140);
    const std::string a = t.feed({batch, rows, depth}, 0);
    const std::string b = seed % 2 == 0 ? t.feed({batch, depth, cols}, t.random.pick({0, 3}))
                                        : t.feed({depth, cols}, t.random.pick({0, 3}));
    t.check(t.finish(t.op("MatMul", {a, b}), {batch, rows, cols}, {cols}),
            depth > 100 ? 1e-4 : 1e-5);
  }
}

struct Geometry {
  Ints input;  // images, channels, spatial axes
  Ints taps;
  Ints strides;
  Ints dilations;
  Ints pads;
  Ints output;

  Geometry(Random& random, int64_t channels, int64_t output_channels) {
    const int64_t axes = random.pick({1, 2, 2, 2, 3});
    input = {random.pick({0, 1, 1, 1, 2, 2}), channels};
    output = {input[0], output_channels};
    pads.resize(2 * axes);
    const bool is_pointwise = random.between(0, 5) == 0;
    for (int64_t axis = 0; axis < axes; ++axis) {
      taps.push_back(is_pointwise ? 1 : random.between(1, axes == 1 ? 7 : 3));
      strides.push_back(random.pick({1, 1, 2, 3}));
      dilations.push_back(random.pick({1, 1, 2}));
      pads[axis] = random.between(0, taps[axis] - 1);
      pads[axis + axes] = random.between(0, taps[axis] - 1);
      const int64_t span = (taps[axis] - 1) * dilations[axis] + 1;
      input.push_back(span + random.between(0, 24 / (axes * axes)));
      output.push_back((input.back() + pads[axis] + pads[axis + axes] - span) / strides[axis] + 1);
    }
  }

  std::vector<Attribute> attributes() const {
    return {{"kernel_shape", taps}, {"strides", strides}, {"dilations", dilations}, {"pads", pads}};
  }
};

// Straight from the definition.
Tensor convolve(const Geometry& geometry, const Tensor& x, const Tensor& weights, int64_t groups) {
  Tensor y = Tensor::zeros(kFloat32, geometry.output);
  const int64_t taps = weights.strides()[1];
  const float* image = x.data<float>();
  const float* filter = weights.data<float>();
  for (int64_t at = 0; at < y.size(); ++at) {
    const int64_t out = at / y.strides()[1] % y.shape()[1];
    const int64_t first_channel = out / (y.shape()[1] / groups) * weights.shape()[1];
    double sum = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      int64_t offset = at / y.strides()[0] * x.strides()[0] + first_channel * x.strides()[1];
      bool inside = true;
      for (int axis = 2; axis < y.rank(); ++axis) {
        const int64_t position =
            at / y.strides()[axis] % y.shape()[axis] * geometry.strides[axis - 2] -
            geometry.pads[axis - 2] +
            tap / weights.strides()[axis] % weights.shape()[axis] * geometry.dilations[axis - 2];
        inside = inside && position >= 0 && position < x.shape()[axis];
        offset += position * x.strides()[axis];
      }
      const int64_t plane = x.strides()[1];
      for (int64_t channel = 0, end = inside ? weights.shape()[1] : 0; channel < end; ++channel) {
        sum += double{image[offset + channel * plane]} * filter[(out * end + channel) * taps + tap];
      }
    }
    y.data<float>()[at] = static_cast<float>(sum);
  }
  return y;
}

TEST(Kernels, Convolution) {
  for (uint32_t seed = 0; seed < 150; ++seed) {
    Trial t(seed);
    const bool is_depthwise = seed % 4 == 0;
    const int64_t groups = is_depthwise ? t.random.between(2, 40) : t.random.pick({1, 1, 1, 2, 3});
    const int64_t channels = is_depthwise     ? t.random.pick({1, 1, 1, 2, 4, 8})
                             : seed % 25 == 1 ? 800
                                              : t.random.pick({1, 3, 16, 21, 100});
    const int64_t outputs = is_depthwise ? (seed % 20 == 0 ? 3 : channels)
                                         : t.random.between(1, channels > 50 ? 20 : 70);
    const Geometry geometry(t.random, groups * channels, groups * outputs);
    Ints filter = {groups * outputs, channels};
    filter.insert(filter.end(), geometry.taps.begin(), geometry.taps.end());
    const Tensor weights = t.random.floats(filter);
    auto attributes = geometry.attributes();
    attributes.emplace_back("group", static_cast<int>(groups));
    const std::string x = t.feed(geometry.input, t.random.pick({1, kMaxRank}));
    const std::string y =
        t.op("Conv", {x, seed % 7 == 0 ? t.feed(weights, 0) : t.constant(weights)}, attributes);
    if (seed % 3 == 0) {
      EXPECT_TRUE(is_close(t.check(y), convolve(geometry, t.inputs[0], weights, groups)));
    } else {
      Ints per_channel(geometry.taps.size() + 1, 1);
      per_channel[0] = groups * outputs;
      t.check(t.finish(y, geometry.output, per_channel), channels > 50 ? 1e-4 : 2e-5);
    }
  }
}

TEST(Kernels, WinogradConvolution) {
  for (uint32_t seed = 0; seed < 24; ++seed) {
    Trial t(seed);
    const bool has_small_tiles = seed % 8 == 0;
    const int64_t channels = has_small_tiles ? 270 : t.random.between(16, 50);
    const int64_t outputs = has_small_tiles ? 250 : t.random.between(1, 80);
    const int64_t largest = has_small_tiles ? 7 : 25;
    const Ints pads = {t.random.between(0, 1), 1, t.random.between(0, 2), t.random.between(0, 1)};
    const Ints size = {has_small_tiles ? 1 : t.random.between(0, 2), channels,
                       t.random.between(6, largest), t.random.between(6, largest)};
    const std::string x = t.feed(size);
    for (const float special : {INFINITY, NAN}) {
      if (seed % 3 == 0 && size[0] > 0) {
        t.inputs[0].data<float>()[t.random.between(0, t.inputs[0].size() - 1)] = special;
      }
    }
    const std::string y =
        t.op("Conv", {x, t.constant(t.random.floats({outputs, channels, 3, 3}, 0.1F))},
             {{"pads", pads}});
    t.check(
        t.finish(
            y, {size[0], outputs, size[2] + pads[0] + pads[2] - 2, size[3] + pads[1] + pads[3] - 2},
            {outputs, 1, 1}),
        2e-5);
    EXPECT_NE(join(operations(load(t.model()))).find("winograd_conv"), std::string::npos);
  }
}

TEST(Kernels, WinogradOnImagesLargerThanTheCache) {
  Trial t(0);
  const std::string y =
      t.op("Conv", {t.feed({2, 16, 93, 95}), t.weights({17, 16, 3, 3})}, {{"pads", Ints(4, 1)}});
  t.check(t.op("Add", {y, t.feed({2, 17, 93, 95})}), 2e-5);
}

TEST(Kernels, WinogradOnAFewTiles) {
  for (uint32_t seed = 0; seed < 16; ++seed) {
    Trial t(seed);
    const int64_t channels = t.random.between(16, 100);
    const int64_t outputs = t.random.between(1, 140);
    const auto [height, width] =
        t.random.pick<std::pair<int64_t, int64_t>>({{7, 7}, {8, 5}, {3, 11}, {15, 2}});
    const int64_t batch = t.random.between(1, 3);
    const std::string x = t.feed({batch, channels, height, width});
    if (seed % 4 == 0) t.inputs[0].values<float>().back() = INFINITY;
    const std::string y =
        t.op("Conv", {x, t.constant(t.random.floats({outputs, channels, 3, 3}, 0.1F))},
             {{"pads", Ints{1, 1, 1, 1}}});
    t.check(t.finish(y, {batch, outputs, height, width}, {outputs, 1, 1}), 2e-5);
  }
}

TEST(Kernels, ConvolutionInBands) {
  for (uint32_t seed = 0; seed < 24; ++seed) {
    Trial t(seed);
    const bool has_many_bands = seed % 6 < 2;
    const int64_t channels = t.random.pick({1, 3, 16});
    const int64_t wide = has_many_bands ? 130 : t.random.between(16, 70);
    const int64_t first_taps = channels < 16 ? t.random.pick({1, 3}) : 1;
    const Ints size = {has_many_bands ? 2 : t.random.between(0, 3), channels,
                       t.random.between(11, 20), has_many_bands ? 70 : t.random.between(11, 20)};
    std::string y = t.op("Conv", {t.feed(size, t.random.pick({1, 4})),
                                  t.weights({wide, channels, first_taps, first_taps})});
    y = t.op(t.random.pick({"Relu", "Sigmoid"}), {t.op("Add", {y, t.weights({wide, 1, 1})})});
    if (t.random.coin()) y = t.op("Mul", {y, t.op("Add", {t.feed({wide, 1, 1}, 0), y})});
    const int64_t taps = t.random.pick({2, 3, 5});
    const int64_t pad = t.random.between(0, taps - 1);
    std::vector<Attribute> window = {
        {"kernel_shape", Ints{taps, taps}},
        {"strides", Ints{t.random.between(1, 3), t.random.between(1, 2)}},
        {"dilations", Ints{t.random.between(1, 2), 1}},
        {"pads", Ints{pad, taps / 2, taps - 1 - pad, 0}}};
    if (seed % 2 == 0) {
      window.emplace_back("group", static_cast<int>(wide));
      y = t.op("Conv", {y, t.weights({wide, 1, taps, taps}), t.weights({wide})}, window);
      y = t.op("Mul", {t.op("Tanh", {y}), t.weights({wide, 1, 1})});
    } else {
      y = t.op(t.random.coin() ? "MaxPool" : "AveragePool", {y}, window);
    }
    t.check(y, 2e-5);
    const Names steps = operations(load(t.model()));
    EXPECT_TRUE(std::ranges::any_of(steps, [](const std::string& step) {
      return step.starts_with("conv") && step.find(", ") != std::string::npos;
    })) << join(steps, "; ");
  }
}

TEST(Kernels, ImagesJoinedInPlace) {
  for (uint32_t seed = 0; seed < 40; ++seed) {
    Trial t(seed);
    const std::string x = t.feed({t.random.between(0, 2), 16, 13, 14}, t.random.pick({1, 4}));
    const Attribute same = {"pads", Ints{1, 1, 1, 1}};
    std::vector<std::pair<std::string, int64_t>> images = {{x, 16}};
    Names parts;
    int64_t joined = 0;
    for (int turn = 0; turn < 8; ++turn) {
      auto [y, channels] = images[t.random.between(0, std::ssize(images) - 1)];
      const int64_t taps = t.random.pick({1, 3});
      const int64_t outputs = t.random.pick({3, 8, 21, 32});
      const int64_t kind = t.random.between(0, 5);
      if (kind < 3) {
        y = t.op("Conv", {y, t.weights({outputs, std::exchange(channels, outputs), taps, taps})},
                 {{"pads", Ints(4, taps / 2)}});
        y = t.op("Sigmoid", {t.op("Mul", {y, t.scalar(0.1F)})});
      } else if (kind == 3) {
        y = t.op("Conv", {y, t.weights({channels, 1, 3, 3})},
                 {same, {"group", static_cast<int>(channels)}});
      } else if (kind == 4) {
        y = t.op("MaxPool", {y}, {same, {"kernel_shape", Ints{3, 3}}});
      }
      // Later joins repeat, extend or contain earlier ones.
      if (joined > 80 || t.random.between(0, 3) == 0) parts.resize(joined = 0);
      parts.push_back(y);
      joined += channels;
      images.emplace_back(y, channels);
      images.emplace_back(t.op("Concat", parts, {{"axis", 1}}), joined);
    }
    std::string total = t.scalar(0.0F);
    for (const auto& [image, channels] : images) {
      total = t.op("Add", {total, t.op("Conv", {image, t.weights({16, channels, 1, 1})})});
    }
    t.check(total, 2e-5);
  }
}

TEST(Kernels, Resizing) {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    Trial t(seed);
    const int64_t channels = t.random.pick({1, 3, 16, 21});
    const Ints from = {t.random.between(0, 2), channels, t.random.between(1, 40),
                       t.random.between(1, 40)};
    const Ints to = {from[0], channels, t.random.between(1, 50), t.random.between(1, 70)};
    const auto mix = [&](const std::string& x, int64_t count) {
      return t.op("Conv", {x, t.weights({16, count, 1, 1})});
    };
    std::string x = t.feed(from, 0);
    if (t.random.coin()) x = t.op("Conv", {x, t.weights({channels, channels, 1, 1})});
    std::string y = t.op("Resize", {x, "", "", t.constant(Tensor::of(to))},
                         {{"mode", t.random.pick<std::string>({"nearest", "linear", "cubic"})},
                          {"antialias", seed % 5 == 0 ? 1 : 0}});
    if (t.random.coin()) {
      y = mix(t.op("Concat", {mix(t.feed(to, 0), channels), y}, {{"axis", 1}}), 16 + channels);
    }
    t.check(y);
  }
}

TEST(Kernels, WindowsOnPlanes) {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    Trial t(seed);
    const bool is_conv = seed % 3 != 0;
    const bool is_deep = seed % 12 == 1;
    const int64_t channels = is_deep ? 21 : t.random.between(1, 4);
    const int64_t groups = is_deep || t.random.coin() ? 1 : channels;
    const int64_t outputs =
        is_conv ? groups * t.random.between(1, is_deep ? 4 : 12 / groups) : channels;
    Ints input = {t.random.between(1, 2), channels};
    Ints output = {input[0], outputs};
    Ints filter = {outputs, channels / groups};
    Ints strides;
    Ints dilations;
    const int64_t axes = t.random.between(1, 3);
    Ints pads(2 * axes);
    for (int64_t axis = 0; axis < axes; ++axis) {
      const bool is_last = axis + 1 == axes;
      const int64_t taps = is_deep && is_last ? 5 : t.random.between(1, 3);
      const int64_t size =
          !is_last ? t.random.between(5, 7) : t.random.between(41, axes == 1 ? 2500 : 90);
      strides.push_back(t.random.between(1, is_last ? 2 : 3));
      dilations.push_back(t.random.between(1, 2));
      pads[axis] = t.random.between(0, taps - 1);
      pads[axes + axis] = t.random.between(0, taps - 1);
      input.push_back(size);
      filter.push_back(taps);
      output.push_back((size + pads[axis] + pads[axes + axis] - (taps - 1) * dilations.back() - 1) /
                           strides.back() +
                       1);
    }
    std::vector<Attribute> window = {{"kernel_shape", Ints(filter.begin() + 2, filter.end())},
                                     {"strides", strides},
                                     {"dilations", dilations},
                                     {"pads", pads}};
    Declared declared(input.begin(), input.end());
    if (t.random.coin()) declared.back() = "width";
    t.inputs.push_back(at_page_end(t.random.floats(input)));
    std::string y = t.input("x", DType::kFloat32, declared);
    if (is_conv) {
      window.emplace_back("group", static_cast<int>(groups));
      Ints vector(axes + 1, 1);
      vector[0] = outputs;
      y = t.finish(t.op("Conv", {y, t.weights(filter)}, window), output, vector);
    } else {
      window.emplace_back("ceil_mode", static_cast<int>(t.random.coin()));
      if (seed % 2 == 0) {
        window.emplace_back("count_include_pad", static_cast<int>(t.random.coin()));
      }
      y = t.op(seed % 2 == 0 ? "AveragePool" : "MaxPool", {y}, window);
    }
    t.check(y, 2e-5);
    const Names steps = operations(load(t.model()));
    EXPECT_TRUE(std::ranges::any_of(steps, [](const std::string& step) {
      return step.starts_with("planar_");
    })) << join(steps, "; ");
  }
}

// Large enough to be paired, on a CPU that does so. Some rows and columns must not be.
TEST(Kernels, PairedProducts) {
  for (uint32_t seed = 0; seed < 16; ++seed) {
    Trial t(seed);

    const int64_t depth = t.random.pick({520, 776});
    const int64_t cols = t.random.between(128, 150);
    const int64_t rows = seed == 0 ? 150 : t.random.between(1, 23);
    const std::string x = t.feed({rows, depth}, 1);
    for (const float special : {INFINITY, NAN}) {
      if (seed % 3 == 1) {
        t.inputs[0].data<float>()[t.random.between(0, t.inputs[0].size() - 1)] = special;
      }
    }
    if (seed % 5 == 2) std::fill_n(t.inputs[0].data<float>(), depth, 0.0F);
    const std::string weights = t.constant(t.random.floats({depth, cols}, 0.1F));
    t.check(t.finish(t.op("MatMul", {x, weights}), {rows, cols}, {cols}));
  }
}

TEST(Kernels, Pooling) {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    Trial t(seed);
    const Geometry geometry(t.random, t.size(40), 0);
    auto attributes = geometry.attributes();
    attributes.emplace_back("ceil_mode", t.random.pick({0, 1}));
    if (seed % 2 == 0) attributes.emplace_back("count_include_pad", t.random.pick({0, 1}));
    const std::string x = t.feed(geometry.input);
    if (t.inputs[0].size() > 0) t.inputs[0].data<float>()[0] = NAN;
    t.check(t.op(seed % 2 == 0 ? "AveragePool" : "MaxPool", {x}, attributes));
  }
}

TEST(Kernels, Attention) {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    Trial t(seed);
    const bool is_large = seed == 1;  // past the size at which the next head is fetched ahead
    const int64_t batch = is_large ? 2 : t.size(2);
    const int64_t heads = is_large ? 16 : t.random.between(1, 3);
    const int64_t queries = is_large ? 59 : t.size(60);
    const int64_t keys = is_large ? 21 : t.size(140);
    const int64_t depth = t.size(40);
    const auto split = [&](int64_t length, int64_t size, const Ints& order) {
      return t.op("Transpose", {t.feed({batch, length, heads, size})}, {{"perm", order}});
    };
    std::string scores =
        t.op("MatMul", {split(queries, depth, {0, 2, 1, 3}), split(keys, depth, {0, 2, 3, 1})});
    scores = t.op("Mul", {scores, t.scalar(0.7F)});
    if (seed % 3 != 0) {
      const Tensor mask = t.random.floats({batch, 1, t.random.pick<int64_t>({1, queries}),
                                           t.random.pick<int64_t>({1, keys, keys})});
      for (float& bias : mask.values<float>()) bias = bias < -0.5 ? -INFINITY : bias;
      scores = t.op("Add", {t.feed(mask), scores});
    }
    std::string weights = t.op("Softmax", {scores});
    if (t.random.coin()) {
      weights = t.op("Where", {t.op("IsNaN", {weights}), t.scalar(0.0F), weights});
    }
    t.check(t.op("MatMul", {weights, split(keys, is_large ? 40 : t.size(70), {0, 2, 1, 3})}));
    EXPECT_EQ(operations(load(t.model())).back(), "attention");
  }
}

TEST(Kernels, AttentionWithScoresFarFromZero) {
  for (const float step : {-60.0F, -3.0F, 3.0F, 60.0F}) {
    Trial t(0);
    const Tensor shifts = Tensor::zeros(kFloat32, {33, 70});
    for (int64_t at = 0; at < shifts.size(); ++at) {
      shifts.data<float>()[at] = step * static_cast<float>(at - at % 70) / 70;
    }
    const std::string scores = t.op("MatMul", {t.feed({33, 1}), t.feed({1, 70})});
    t.check(t.op("MatMul",
                 {t.op("Softmax", {t.op("Add", {scores, t.feed(shifts)})}), t.feed({70, 9})}));
    EXPECT_EQ(operations(load(t.model())).back(), "attention");
  }
}

TEST(Kernels, AttentionSkipsOnlyKeysThatCannotMatter) {
  constexpr int64_t kLength = 140;
  for (uint32_t seed = 0; seed < 18; ++seed) {
    Trial t(seed);
    const bool is_causal = seed % 2 == 0;
    const Tensor mask = Tensor::zeros(kFloat32, {is_causal ? kLength : 1, kLength});
    for (int64_t at = 0; at < mask.size(); ++at) {
      if (at % kLength > (is_causal ? at / kLength : 40)) {
        mask.data<float>()[at] = std::array{-INFINITY, -3.4e38F, -1e4F}[seed % 3];
      }
    }
    const std::string scores = t.op("MatMul", {t.feed({2, kLength, 8}), t.feed({2, 8, kLength})});
    const std::string values = t.feed({2, kLength, 16});
    // The last key, which is hidden: a score that beats a finite mask, and values that are NaN.
    if (seed / 6 == 1) t.inputs[1].data<float>()[kLength - 1] = 1e9F;
    if (seed / 6 == 2) t.inputs[seed % 4 < 2 ? 1 : 2].values<float>().back() = NAN;
    t.check(t.op("MatMul", {t.op("Softmax", {t.op("Add", {scores, t.feed(mask)})}), values}));
    EXPECT_EQ(operations(load(t.model())).back(), "attention");
  }
}

TEST(Kernels, SoftmaxAndNorms) {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    Trial t(seed);
    const int64_t cols = seed % 10 < 3 ? 5000 : t.size(100);
    const Tensor x = t.random.floats({t.size(3), t.size(7), cols}, 20);
    for (float& value : x.values<float>()) value += seed % 2 == 0 ? 1e5F : 0;
    if (seed % 3 == 0) {
      t.check(t.op(t.random.pick({"Softmax", "LogSoftmax"}), {t.feed(x)},
                   {{"axis", t.random.pick({0, 1, 2, 2})}}));
    } else {
      Names inputs = {t.feed(x, 2), t.weights({cols})};
      if (seed % 3 == 1 && t.random.coin()) inputs.push_back(t.weights({cols}));
      t.check(t.op(seed % 3 == 1 ? "LayerNormalization" : "RMSNormalization", inputs));
    }
  }
}

TEST(Kernels, Reductions) {
  for (uint32_t seed = 0; seed < 100; ++seed) {
    Trial t(seed);
    std::string x = t.feed({t.size(5), t.size(30), t.size(300)});
    if (seed % 5 == 0 && t.inputs[0].size() > 0) t.inputs[0].values<float>().back() = NAN;
    if (t.random.coin()) x = t.op("Transpose", {x}, {{"perm", Ints{1, 2, 0}}});
    const Ints axes = t.random.pick<Ints>({{0}, {1}, {2}, {0, 1}, {0, 2}, {1, 2}, {0, 1, 2}});
    t.check(t.op(t.random.pick({"ReduceSum", "ReduceMean", "ReduceMin", "ReduceMax"}),
                 {x, t.ints(axes)}));
  }
}

TEST(Kernels, BestElementsOfRows) {
  for (uint32_t seed = 0; seed < 40; ++seed) {
    Trial t(seed);
    const Tensor x = t.random.floats({3, t.random.between(3, 300)}, 4);
    for (float& value : x.values<float>()) value = std::round(value) - (seed % 3 == 0 ? 20.0F : 0);
    if (seed % 5 == 0) x.data<float>()[t.random.between(0, x.size() - 1)] = NAN;
    t.check(seed % 2 == 0 ? t.op(t.random.pick({"ArgMin", "ArgMax"}), {t.feed(x)}, {{"axis", 1}})
                          : t.op("TopK", {t.feed(x), t.ints({2})}, {}, 2)[1]);
  }
}

TEST(Kernels, Maps) {
  for (uint32_t seed = 0; seed < 150; ++seed) {
    Trial t(seed);
    const Ints shape = {t.size(3), t.size(40), seed % 10 == 0 ? 1100 : t.size(70)};
    const auto operand = [&] {
      Ints own = shape;
      for (int64_t& size : own) size = t.random.between(0, 3) == 0 ? 1 : size;
      if (t.random.between(0, 2) > 0) return t.feed(t.random.floats(own, 3));
      return t.op("Transpose", {t.feed({own[2], own[1], own[0]})});
    };
    // Steps come first, where both sides see the same bits.
    std::string y = t.op(t.random.pick({"Identity", "Floor", "Ceil", "Round"}), {operand()});
    if (t.random.coin()) {
      y = t.op("Where", {t.op(t.random.pick({"Less", "GreaterOrEqual", "Equal"}), {y, operand()}),
                         y, operand()});
    }
    for (int64_t step = t.random.between(1, 4); step > 0; --step) {
      y = t.random.coin() ? t.op(t.random.pick({"Add", "Sub", "Mul", "Min", "Max"}), {y, operand()})
                          : t.op(t.random.pick({"Erf", "Tanh", "Sigmoid", "Gelu", "Neg", "Abs",
                                                "Softplus", "Sin"}),
                                 {y});
    }
    t.check(y);
  }
}

TEST(Kernels, CopiesOfEachElementSize) {
  for (uint32_t seed = 0; seed < 100; ++seed) {
    Random random(seed);
    const DType type = random.pick({kUInt8, kInt16, kFloat32, kFloat32, kInt64});
    const Extents stored = {random.between(0, 4), random.between(1, 70), random.between(1, 70)};
    const Tensor source = at_page_end(ops::cast(random.floats(stored, 100), type));
    Ints shape;
    Ints strides;
    for (const int64_t axis : random.pick<Ints>({{0, 1, 2}, {0, 2, 1}, {2, 1, 0}, {1, 2, 0}})) {
      const int64_t step = random.pick({1, 1, 1, 2, 0});
      shape.push_back(step == 2 ? (stored[axis] + 1) / 2 : stored[axis]);
      strides.push_back(source.strides()[axis] * step);
    }
    const int64_t size = size_of(type);
    const Tensor expected = Tensor::zeros(type, shape);
    for (int64_t at = 0; at < expected.size(); ++at) {
      const int64_t from = at / shape[2] / shape[1] * strides[0] +
                           at / shape[2] % shape[1] * strides[1] + at % shape[2] * strides[2];
      std::memcpy(static_cast<char*>(expected.raw_data()) + at * size,
                  static_cast<char*>(source.raw_data()) + from * size, size);
    }
    for (const Device& device : all_devices()) {
      const Tensor got = at_page_end(Tensor::zeros(type, shape));
      device.copy(Tensor(type, source.raw_data(), shape, strides), got);
      EXPECT_TRUE(has_same_bits(got, expected))
          << "seed " << seed << " on " << device.kernel_target();
    }
  }
}

}  // namespace
}  // namespace corten::test
