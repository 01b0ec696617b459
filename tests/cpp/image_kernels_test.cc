// The vector kernels for images against their plain loops, over seeded shapes.
#include <cmath>
#include <ranges>

#include "trial.h"

namespace corten::test {
namespace {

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

// The same image. A model's only window leaves its image in planes, and the one after this does
// not.
std::string after_a_window(Trial& t, const std::string& x, size_t axes) {
  return t.op("MaxPool", {x}, {{"kernel_shape", Ints(axes, 1)}});
}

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
  for (uint32_t seed = 0; seed < 220; ++seed) {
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
    std::string x = t.feed(geometry.input, t.random.pick({1, kMaxRank}));
    if (seed < 150) x = after_a_window(t, x, geometry.taps.size());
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

TEST(Kernels, ConvolutionToFewOutputs) {
  for (uint32_t seed = 0; seed < 48; ++seed) {
    Trial t(seed);
    const int64_t outputs = 1 + seed % 12;
    const int64_t channels =
        outputs <= 3 && t.random.coin() ? t.random.between(24, 47) : t.random.between(96, 115);
    Geometry geometry(t.random, channels, outputs);
    const auto taps = [&] {
      return std::ranges::fold_left(geometry.taps, int64_t{1}, std::multiplies());
    };
    while (taps() == 1 || taps() % 9 == 0) geometry = Geometry(t.random, channels, outputs);
    Ints filter = {outputs, channels};
    filter.append_range(geometry.taps);
    const Tensor weights = t.random.floats(filter, 0.2F);
    const std::string y =
        t.op("Conv", {t.feed(geometry.input), t.constant(weights)}, geometry.attributes());
    if (seed % 5 == 0 && t.inputs[0].size() > 0) t.inputs[0].values<float>().back() = INFINITY;
    if (seed < 24) {
      EXPECT_TRUE(is_close(t.check(y), convolve(geometry, t.inputs[0], weights, 1)));
    } else {
      Ints per_channel(geometry.taps.size() + 1, 1);
      per_channel[0] = outputs;
      t.check(t.finish(y, geometry.output, per_channel));
    }
    EXPECT_TRUE(join(operations(load(t.model()))).contains("few_outputs_conv"));
  }
}

// Whether it is turned round depends on the sizes, and so must not change a bit.
TEST(Kernels, ALonePointwiseConvolutionMultipliesPlanes) {
  for (uint32_t seed = 0; seed < 12; ++seed) {
    const auto result = [&](size_t fixed_from) {
      Trial t(seed);
      const int groups = t.random.pick({1, 1, 3});
      const Ints shape = {2, groups * t.random.between(5, 20), 5, 5};
      const std::string x = t.feed({2, groups * 21, 5, 5}, fixed_from);
      std::string y = t.op("Conv", {x, t.weights({shape[1], 21, 1, 1})}, {{"group", groups}});
      y = t.op("Mul", {t.op("Add", {y, t.weights({shape[1], 1, 1})}), t.weights({shape[1], 1, 1})});
      t.check(t.finish(y, shape, {shape[1], 1, 1}));
      EXPECT_EQ(join(operations(load(t.model()))).contains("matmul"), fixed_from > 2);
      return Context(load(t.model())).run(t.inputs)[0];
    };
    EXPECT_TRUE(has_same_bits(result(0), result(kMaxRank)));
  }
}

// Short lines go channels-last, and lines of unknown length stay in planes.
TEST(Kernels, FixingTheWidthOfAThinImageChangesNoBit) {
  struct Case {
    int groups;
    Ints filter;
  };
  for (const auto& [groups, filter] :
       {Case{1, {2, 21, 7, 7}}, Case{1, {5, 3, 17, 17}}, Case{1, {3, 5, 5, 5}},
        Case{2, {4, 2, 3, 3}}, Case{5, {20, 4, 3, 3}}, Case{6, {12, 1, 3, 3}},
        Case{7, {7, 1, 4, 4}}, Case{1, {40, 1, 3, 3}}}) {
    const auto result = [&](size_t fixed_from) {
      Trial t(0);
      const std::string x =
          t.feed({2, groups * filter[1], filter[2] + 3, filter[3] + 9}, fixed_from);
      t.outputs({t.op("Conv", {x, t.weights(filter)}, {{"group", groups}})});
      return Context(load(t.model())).run(t.inputs)[0];
    };
    EXPECT_TRUE(has_same_bits(result(0), result(kMaxRank))) << join(filter);
  }
}

TEST(Kernels, WinogradConvolution) {
  for (uint32_t seed = 0; seed < 24; ++seed) {
    Trial t(seed);
    const bool has_small_tiles = seed % 8 == 0;
    const int64_t channels = has_small_tiles ? 270 : t.random.between(16, 50);
    const int64_t outputs = has_small_tiles ? 250 : t.random.between(6, 80);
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
    EXPECT_TRUE(join(operations(load(t.model()))).contains("winograd_conv"));
  }
}

TEST(Kernels, WinogradInGroups) {
  for (uint32_t seed = 0; seed < 12; ++seed) {
    Trial t(seed);
    const int groups = t.random.pick({2, 3, 12});
    const int64_t channels = t.random.between(16, 24);
    const int64_t outputs = groups * t.random.between(17, 40);
    const int64_t stride = 1 + seed % 2;
    const int64_t side = t.random.pick({7, 13});
    const std::string x = t.feed({2, groups * channels, side * stride, side * stride});
    if (seed % 3 == 0) t.inputs[0].values<float>().back() = INFINITY;
    const std::string y =
        t.op("Conv", {x, t.constant(t.random.floats({outputs, channels, 3, 3}, 0.1F))},
             {{"group", groups}, {"strides", Ints(2, stride)}, {"pads", Ints(4, 1)}});
    t.check(t.finish(y, {2, outputs, side, side}, {outputs, 1, 1}), 2e-5);
    EXPECT_TRUE(join(operations(load(t.model()))).contains("winograd_conv"));
  }
}

// The convolution is exact, so that an offset tries the norm alone.
TEST(Kernels, NormsOfChannelsLastImages) {
  for (uint32_t seed = 0; seed < 36; ++seed) {
    Trial t(seed);
    const int64_t groups = t.random.pick({1, 2, 9, 32});
    const int64_t channels = groups * (seed % 3 == 0 && groups > 8 ? 1 : t.random.between(8, 11));
    const Ints shape = {t.random.between(1, 2), channels, t.random.between(1, 40),
                        t.random.between(2, 20)};
    const std::string x = t.feed(shape);
    for (float& value : t.inputs[0].values<float>()) value += seed % 4 == 0 ? 1e5F : 0;
    if (seed % 5 == 0) t.inputs[0].values<float>().back() = NAN;
    const Tensor ones = Tensor::zeros(kFloat32, {channels, 1, 1, 1});
    std::ranges::fill(ones.values<float>(), 1);
    const std::string image =
        t.op("Conv", {x, t.constant(ones)}, {{"group", static_cast<int>(channels)}});
    std::string y;
    if (seed % 2 == 0) {  // as PyTorch writes it
      const std::string rows = t.op("Reshape", {image, t.ints({0, groups, -1})});
      y = t.op("InstanceNormalization", {rows, t.weights({groups}), t.weights({groups})});
      y = t.op("Mul", {t.op("Reshape", {y, t.op("Shape", {image})}), t.weights({channels, 1, 1})});
    } else {
      y = t.op("InstanceNormalization", {image, t.weights({channels}), t.weights({channels})});
    }
    t.check(t.finish(y, shape, {channels, 1, 1}));
    const Names steps = operations(load(t.model()));
    EXPECT_EQ(std::ranges::count(steps, "block_moments"), 1) << join(steps);
    EXPECT_LE(std::ranges::count(steps, "copy"), 2) << join(steps);
    EXPECT_EQ(
        std::ranges::find_if(steps, [](const auto& step) { return step.contains("sub"); }) + 1,
        steps.end())
        << "what follows joins the norm: " << join(steps);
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
    const auto [height, width] = t.random.pick<std::pair<int64_t, int64_t>>(
        {{7, 7}, {5, 6}, {8, 7}, {8, 5}, {3, 11}, {15, 2}});
    const int64_t batch = 1 + seed % 5;
    const std::string x = t.feed({batch, channels, height, width});
    if (seed % 4 == 0) t.inputs[0].values<float>().back() = INFINITY;
    const std::string y =
        t.op("Conv", {x, t.constant(t.random.floats({outputs, channels, 3, 3}, 0.1F))},
             {{"pads", Ints{1, 1, 1, 1}}});
    t.check(t.finish(y, {batch, outputs, height, width}, {outputs, 1, 1}), 2e-5);
  }
}

TEST(Kernels, WinogradAlongOneAxis) {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    Trial t(seed);
    const int64_t channels = seed % 20 == 0 ? 400 : t.random.between(16, 36);
    const int64_t outputs = t.random.between(17, 80);
    const int64_t axes = seed % 20 == 0 ? 1 : t.random.pick({1, 2, 2, 3});
    const int64_t cut_axis = t.random.between(0, axes - 1);
    Ints size = {t.random.between(1, 2), channels};
    Ints output = {size[0], outputs};
    Ints filter = {outputs, channels};
    Ints strides;
    Ints dilations;
    Ints pads(2 * axes);
    for (int64_t axis = 0; axis < axes; ++axis) {
      const bool is_cut = axis == cut_axis;
      const int64_t taps = is_cut ? t.random.pick({2, 3, 4, 5, 7, 11, 16})
                                  : t.random.between(1, axis < cut_axis ? 1 : 2);
      strides.push_back(is_cut && taps == 2 ? 1 : t.random.pick({1, 1, 2}));
      dilations.push_back(strides[axis] == 1 ? t.random.pick({1, 1, 2, 5}) : 1);
      pads[axis] = t.random.between(0, taps - 1);
      pads[axis + axes] = t.random.between(0, taps - 1);
      const int64_t span = (taps - 1) * dilations[axis] + 1;
      const int64_t more =
          is_cut ? t.random.between(0, 120 / (axes * axes)) : t.random.between(0, 4);
      filter.push_back(taps);
      size.push_back(span + more);
      output.push_back((more + pads[axis] + pads[axis + axes]) / strides[axis] + 1);
    }
    const std::string x = t.feed(size);
    for (const float special : {INFINITY, NAN}) {
      if (seed % 3 == 0) {
        t.inputs[0].data<float>()[t.random.between(0, t.inputs[0].size() - 1)] = special;
      }
    }
    const std::string y = t.op("Conv", {x, t.constant(t.random.floats(filter, 0.1F))},
                               {{"strides", strides}, {"dilations", dilations}, {"pads", pads}});
    Ints by_channel(axes + 1, 1);
    by_channel[0] = outputs;
    t.check(t.finish(y, output, by_channel), 2e-5);
    EXPECT_TRUE(join(operations(load(t.model()))).contains("winograd_conv"));
  }
}

TEST(Kernels, WinogradAlongOneAxisInBands) {
  for (uint32_t seed = 0; seed < 12; ++seed) {
    Trial t(seed);
    const int64_t stride = t.random.between(1, 2);
    const std::string x = t.feed({2, 3, t.random.between(20, 40) * stride, 60}, 1);
    if (seed % 4 == 0) t.inputs[0].values<float>()[t.random.between(0, 999)] = INFINITY;
    const std::string y =
        t.op("Conv", {x, t.constant(t.random.floats({seed % 2 == 0 ? 130 : 32, 3, 7, 7}, 0.1F))},
             {{"strides", Ints{stride, stride}},
              {"dilations", Ints{stride == 1 ? t.random.between(1, 2) : 1, 1}},
              {"pads", Ints(4, 3)}});
    t.check(t.op(t.random.coin() ? "MaxPool" : "AveragePool", {t.op("Tanh", {y})},
                 {{"kernel_shape", Ints{3, 3}},
                  {"strides", Ints{t.random.pick({1, 2, 2, 7}), 2}},
                  {"pads", Ints(4, t.random.between(0, 1))}}),
            2e-5);
    const std::string steps = join(operations(load(t.model())), "; ");
    EXPECT_TRUE(steps.contains("winograd_conv 7x7")) << steps;
    EXPECT_TRUE(steps.contains("tanh, ")) << steps;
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
      return step.starts_with("conv") && step.contains(", ");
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
    const Ints to = {from[0], channels, t.random.between(1, 50),
                     seed % 20 == 1 ? 600 : t.random.between(1, 70)};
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
    const int64_t channels = is_deep ? 13 : t.random.between(1, 4);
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
    const bool is_pointwise = std::ranges::count(filter | std::views::drop(2), 1) == axes;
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
    EXPECT_TRUE(std::ranges::any_of(steps, [&](const std::string& step) {
      return step.starts_with("planar_") || (is_pointwise && step.starts_with("matmul"));
    })) << join(steps, "; ");
  }
}

// Windows of three or more taps across take several pixels at once.
TEST(Kernels, SlidingWindows) {
  for (uint32_t seed = 0; seed < 90; ++seed) {
    Trial t(seed);
    const int64_t kind = seed < 36 ? seed % 6 : 0;
    const int64_t taps = seed < 36 ? 3 : t.random.between(4, 17);
    const int64_t group = kind < 4 ? 1 << kind : 1;
    const int64_t channels = group * t.random.between(5, kind < 4 ? 9 : 40);
    const int64_t height = t.random.between(1, 3);
    const std::string x =
        after_a_window(t,
                       t.feed({t.random.between(1, 2), channels, t.random.between(3, 6),
                               taps + t.random.between(6, 27)},
                              1),
                       2);
    const std::vector<Attribute> window = {
        {"kernel_shape", Ints{height, taps}},
        {"strides", Ints{t.random.between(1, 2), t.random.between(1, 2)}},
        {"pads", Ints{height / 2, t.random.between(0, 2), 0, t.random.between(0, 2)}}};
    if (kind < 4) {
      std::vector grouped = window;
      grouped.emplace_back("group", static_cast<int>(channels / group));
      t.check(t.op("Conv", {x, t.weights({channels, group, height, taps})}, grouped));
    } else {
      t.inputs[0].data<float>()[t.random.between(0, t.inputs[0].size() - 1)] = NAN;
      t.check(t.op(kind == 4 ? "AveragePool" : "MaxPool", {x}, window));
    }
  }
}

TEST(Kernels, Pooling) {
  for (uint32_t seed = 0; seed < 90; ++seed) {
    Trial t(seed);
    const Geometry geometry(t.random, t.size(40), 0);
    auto attributes = geometry.attributes();
    attributes.emplace_back("ceil_mode", t.random.pick({0, 1}));
    if (seed % 2 == 0) attributes.emplace_back("count_include_pad", t.random.pick({0, 1}));
    std::string x = t.feed(geometry.input);
    if (seed < 60) x = after_a_window(t, x, geometry.taps.size());
    if (t.inputs[0].size() > 0) t.inputs[0].data<float>()[0] = NAN;
    t.check(t.op(seed % 2 == 0 ? "AveragePool" : "MaxPool", {x}, attributes));
  }
}

}  // namespace
}  // namespace corten::test
