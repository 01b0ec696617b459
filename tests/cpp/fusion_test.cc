// What models compile to. A lost fusion changes no answer, so only these tests would notice.
#include "corten/profile.h"
#include "trial.h"

namespace corten::test {
namespace {

TEST(Fusion, AnEncoderLayerIsNineSteps) {
  EXPECT_EQ(operations(load(encoder_layer(8))),
            Names({"matmul + bias", "matmul + bias", "matmul + bias", "attention",
                   "matmul + bias + add", "norm + scale + bias", "matmul + bias + gelu",
                   "matmul + bias + add", "norm + scale + bias"}));
}

// The copies are the input's four borders and its pixels.
TEST(Fusion, AConvolutionalNetworkStaysChannelsLast) {
  EXPECT_EQ(
      operations(load(small_resnet())),
      Names({"copy", "copy", "copy", "copy", "copy", "conv 5x5/2 + bias + relu, max_pool 3x3/2",
             "winograd_conv 3x3 + bias + relu", "conv 1x1 + bias + add + relu",
             "depthwise_conv 3x3 + bias + hard_swish", "reduce: mean", "matmul + bias"}));
}

TEST(Fusion, ConvolutionsWriteIntoTheImagesThatJoinThem) {
  GraphWriter g;
  const auto conv = [&](const std::string& x, int64_t channels) {
    return g.op("Conv", {x, g.constant(random_floats({16, channels, 1, 1}, 1))});
  };
  Names parts = {conv(g.input("x", kFloat32, {"n", 8, "h", "w"}), 8)};
  for (int64_t channels = 16; channels < 64; channels += 16) {
    parts.push_back(conv(g.op("Concat", parts, {{"axis", 1}}), channels));
  }
  g.outputs({parts.back()});
  EXPECT_EQ(operations(load(g.model())),
            Names({"copy", "conv 1x1", "conv 1x1", "conv 1x1", "conv 1x1", "copy"}));
}

TEST(Fusion, ConvolutionsOfTheSamePlanesTurnThemOnce) {
  Trial t(0);
  const std::string x = t.feed({2, 20, 5, 7});
  const auto conv = [&] { return t.op("Conv", {x, t.weights({24, 20, 1, 1})}); };
  const std::string first = conv();
  t.check(t.op("Add", {first, conv()}));
  EXPECT_EQ(operations(load(t.model())), Names({"copy", "conv 1x1", "conv 1x1 + add", "copy"}));
}

// As in a U-Net, where halving and doubling gives only some sizes back.
TEST(Fusion, ImagesAreJoinedInPlaceOnceTheirSizesAreChecked) {
  Trial t(0);
  const std::string fine = t.op("Conv", {t.feed({2, 8, 6, 10}), t.weights({16, 8, 1, 1})});
  const std::string coarse =
      t.op("MaxPool", {fine}, {{"kernel_shape", Ints{2, 2}}, {"strides", Ints{2, 2}}});
  const std::string back =
      t.op("Resize", {coarse, "", t.constant(Tensor::of<float>({1, 1, 2, 2}))});
  t.check(t.op("Conv", {t.op("Concat", {back, fine}, {{"axis", 1}}), t.weights({16, 32, 1, 1})}));
  const std::string steps = join(operations(load(t.model())), "; ");
  EXPECT_TRUE(steps.ends_with("blend; conv 1x1; copy")) << steps;
  EXPECT_THROW(Context(load(t.model())).run({random_floats({2, 8, 7, 10}, 1)}), Error);
}

TEST(Fusion, AnAverageMovesBeforeAPointwiseConvolution) {
  enum Variant : uint8_t { kBare, kBiased, kOverhanging, kPadded, kLargest, kRectified, kCount };
  for (int variant = kBare; variant < kCount; ++variant) {
    Trial t(variant);
    Names inputs = {t.feed({2, 20, 7, 9}), t.weights({24, 20, 1, 1})};
    if (variant != kBare) inputs.push_back(t.weights({24}));
    const std::string mixed = t.op("Conv", inputs);
    std::vector<Attribute> window = {{"kernel_shape", Ints{2, 2}},
                                     {"strides", Ints{2, 2}},
                                     {"pads", Ints(4, variant == kPadded ? 1 : 0)},
                                     {"ceil_mode", variant == kOverhanging ? 1 : 0}};
    if (variant != kLargest) window.emplace_back("count_include_pad", 1);
    t.check(t.op(variant == kLargest ? "MaxPool" : "AveragePool",
                 {variant == kRectified ? t.op("Relu", {mixed}) : mixed}, window));
    const std::string steps = join(operations(load(t.model())));
    EXPECT_EQ(steps.find("pool") < steps.find("conv"), variant < kPadded) << steps;
  }
}

TEST(Fusion, ElementwiseWorkJoinsAProductAcrossViews) {
  enum Variant : uint8_t { kScalars, kImages, kByLine, kViewIsShared, kCount };
  for (int variant = kScalars; variant < kCount; ++variant) {
    Trial t(variant);
    const std::string pixels = t.op("MatMul", {t.feed({2, 5, 7, 9}, 0), t.weights({9, 20})});
    const std::string image = t.op("Transpose", {pixels}, {{"perm", Ints{0, 3, 1, 2}}});
    std::string y = variant == kScalars ? t.op("Reshape", {image, t.ints({2, 20, 35})}) : image;
    if (variant != kScalars) {
      y = t.op("Mul", {y, t.weights(variant == kByLine ? Ints{5, 1} : Ints{20, 1, 1})});
      y = t.op("Add", {variant == kViewIsShared ? image : t.feed({2, 20, 5, 7}, 0), y});
    }
    t.check(t.op("Relu", {y}));
    const std::string steps = join(operations(load(t.model())));
    EXPECT_EQ(steps.contains("map"), variant >= kByLine) << steps;
  }
}

// Compiles a formula over x [3, 8], checks it against the unoptimised model, and returns its steps.
Names compiled(const std::function<Names(GraphWriter&, const std::string&)>& formula) {
  GraphWriter graph;
  graph.outputs(formula(graph, graph.input("x", kFloat32, {"rows", 8})));
  const Model optimized = load(graph.model());
  const std::vector inputs = {random_floats({3, 8}, 1, 3)};
  const auto got = Context(optimized).run(inputs);
  const auto expected =
      Context(load(graph.model(), {.optimize = false}), reference_device()).run(inputs);
  for (size_t index = 0; index < got.size(); ++index) {
    EXPECT_TRUE(is_close(got[index], expected[index]));
  }
  return operations(optimized);
}

bool has(const Names& steps, std::string_view word) { return join(steps).contains(word); }

TEST(Fusion, GeluNeedsItsConstantsAndItsInnerValues) {
  for (const int variant : {0, 1, 2}) {
    const Names steps = compiled([&](GraphWriter& g, const std::string& x) {
      const std::string erf =
          g.op("Erf", {g.op("Mul", {g.scalar(variant == 1 ? 0.707F : 0.70710678F), x})});
      const std::string y =
          g.op("Mul", {x, g.op("Mul", {g.scalar(0.5F), g.op("Add", {g.scalar(1.0F), erf})})});
      return variant == 2 ? Names{y, erf} : Names{y};
    });
    EXPECT_EQ(has(steps, "gelu"), variant == 0) << variant;
  }
}

TEST(Fusion, ANormNeedsOneInputAndTheLastAxis) {
  for (const int variant : {0, 1, 2, 3}) {
    const Names steps = compiled([&](GraphWriter& g, const std::string& x) {
      const std::string axes = g.ints({variant == 1 ? 0 : 1});
      const std::string mean = g.op("ReduceMean", {variant == 2 ? g.op("Abs", {x}) : x, axes});
      const std::string centred = g.op("Sub", {x, mean});
      const std::string variance = g.op("ReduceMean", {g.op("Mul", {centred, centred}), axes});
      const std::string y =
          g.op("Div", {centred, g.op("Sqrt", {g.op("Add", {variance, g.scalar(1e-5F)})})});
      return variant == 3 ? Names{y, mean} : Names{y};
    });
    EXPECT_EQ(std::ranges::count(steps, "norm"), variant == 0 ? 1 : 0) << variant;
  }
}

TEST(Fusion, ANormMayRunAlongAnImagesChannels) {
  for (const int64_t second_axis : {1, 3}) {
    Trial t(0);
    const std::string x = t.op("Conv", {t.feed({2, 8, 5, 7}), t.weights({20, 8, 1, 1})});
    const std::string centred = t.op("Sub", {x, t.op("ReduceMean", {x, t.ints({1})})});
    const std::string variance =
        t.op("ReduceMean", {t.op("Mul", {centred, centred}), t.ints({second_axis})});
    const std::string y =
        t.op("Div", {centred, t.op("Sqrt", {t.op("Add", {variance, t.scalar(1e-5F)})})});
    t.check(t.op("Add", {t.op("Mul", {t.weights({20, 1, 1}), y}), t.weights({1, 20, 1, 1})}));
    EXPECT_EQ(has(operations(load(t.model())), "norm + scale + bias"), second_axis == 1);
  }
}

TEST(Fusion, AnInstanceNormIsOneStep) {
  EXPECT_EQ(
      compiled([](GraphWriter& g, const std::string& x) {
        return Names{g.op("InstanceNormalization",
                          {g.op("Reshape", {x, g.ints({0, 2, 2, 2})}),
                           g.constant(random_floats({2}, 2)), g.constant(random_floats({2}, 3))})};
      }),
      Names{"norm + scale + bias"});
}

TEST(Fusion, ASoftmaxWrittenOutIsFound) {
  EXPECT_EQ(compiled([](GraphWriter& g, const std::string& x) {
              const std::string e =
                  g.op("Exp", {g.op("Sub", {x, g.op("ReduceMax", {x, g.ints({-1})})})});
              return Names{g.op("Div", {e, g.op("ReduceSum", {e, g.ints({-1})})})};
            }),
            Names{"softmax"});
}

TEST(Fusion, AttentionNeedsItsWeightsToItself) {
  for (const int variant : {0, 1, 2}) {
    const Names steps = compiled([&](GraphWriter& g, const std::string& x) {
      const std::string weights = g.op("Softmax", {g.op("MatMul", {x, g.op("Transpose", {x})})},
                                       {{"axis", variant == 1 ? 0 : 1}});
      const std::string y = g.op("MatMul", {weights, x});
      return variant == 2 ? Names{y, weights} : Names{y};
    });
    EXPECT_EQ(has(steps, "attention"), variant == 0) << variant;
  }
}

// As in Swin, whose windows each have a mask, and whose heads each have a bias and a scale.
TEST(Fusion, AttentionTakesSeveralMasksAndRegroupedHeads) {
  enum Variant : uint8_t { kPlain, kScaledByHead, kSharedKeys, kScaledByKey, kScaledLast, kCount };
  for (int variant = kPlain; variant < kCount; ++variant) {
    Trial t(variant);
    const std::string keys =
        variant == kSharedKeys ? t.feed({1, 3, 5, 7}, 0) : t.feed({8, 3, 5, 7}, 1);
    std::string y = t.op("MatMul", {t.feed({8, 3, 6, 5}, 1), keys});
    if (variant == kScaledByHead) y = t.op("Mul", {y, t.weights({3, 1, 1})});
    if (variant == kScaledByKey) y = t.op("Mul", {y, t.weights({7})});
    y = t.op("Add", {t.weights({3, 6, 7}), y});
    if (variant == kScaledLast) y = t.op("Mul", {y, t.weights({3, 1, 1})});
    y = t.op("Add", {t.op("Reshape", {y, t.ints({-1, 4, 3, 6, 7})}), t.weights({4, 1, 6, 7})});
    y = t.op("Softmax", {t.op("Reshape", {y, t.ints({-1, 3, 6, 7})})});
    t.check(t.op("MatMul", {y, t.feed({8, 3, 7, 9}, 1)}));
    EXPECT_EQ(has(operations(load(t.model())), "attention"), variant <= kScaledByHead) << variant;
  }
}

TEST(Fusion, AFewRowsTurnInsteadOfTheMatrixThatTheyMeet) {
  for (const int64_t rows : {1, 4, 16}) {
    Trial t(rows);
    const std::string matrix =
        t.op("Transpose", {t.feed({3, 50, 32}, 2)}, {{"perm", Ints{0, 2, 1}}});
    const std::string y = t.op("MatMul", {t.feed({3, rows, 32}, 1), matrix});
    t.check(t.op("Mul", {t.op("Sigmoid", {y}), t.weights({50})}));
    for (const StepProfile& step :
         time_steps(load(t.model()), t.inputs, Device(), {.iterations = 1}).steps) {
      if (step.info.kernel == "matmul") {
        EXPECT_EQ(step.shapes[0][1], 50);
      }
    }
  }
}

TEST(Fusion, WhatVariesByRowJoinsAProductThatKeepsItsRows) {
  for (const bool has_one_b : {false, true}) {
    Trial t(0);
    const std::string b = has_one_b ? t.weights({9, 21}) : t.feed({3, 9, 21}, 1);
    const std::string y = t.op("MatMul", {t.feed({3, 7, 9}, 1), b});
    t.check(t.op("Tanh", {t.op("Add", {y, t.weights({7, 1})})}));
    EXPECT_EQ(operations(load(t.model())).back(),
              has_one_b ? "map: add tanh" : "matmul + add tanh");
  }
}

TEST(Fusion, AnEpilogueKeepsTheOrderOfItsOperations) {
  EXPECT_EQ(compiled([](GraphWriter& g, const std::string& x) {
              const std::string y =
                  g.op("Relu", {g.op("MatMul", {x, g.constant(random_floats({8, 8}, 2))})});
              return Names{g.op("Sub", {x, g.op("Add", {y, g.constant(random_floats({8}, 3))})})};
            }),
            Names{"matmul + relu + add sub"});
}

TEST(Fusion, ConstantsAndShapeArithmeticLeaveNoSteps) {
  EXPECT_EQ(compiled([](GraphWriter& g, const std::string& x) {
              const std::string rows = g.op("Gather", {g.op("Shape", {x}), g.ints({0})});
              const std::string shape =
                  g.op("Concat", {g.op("Mul", {rows, g.ints({2})}), g.ints({-1})}, {{"axis", 0}});
              const std::string offset =
                  g.op("Exp", {g.op("Transpose", {g.constant(random_floats({4, 1}, 2))})});
              return Names{g.op("Tanh", {g.op("Add", {g.op("Reshape", {x, shape}), offset})})};
            }),
            Names{"map: add tanh"});
}

TEST(Fusion, LongChainsAreCutIntoSeveralMaps) {
  const Names steps = compiled([](GraphWriter& g, const std::string& x) {
    std::string y = x;
    for (int turn = 0; turn < 30; ++turn) {
      y = g.op("Tanh", {g.op("Add", {y, g.scalar(0.1F * static_cast<float>(turn % 7))})});
    }
    return Names{y};
  });
  EXPECT_LE(steps.size(), 5);
}

}  // namespace
}  // namespace corten::test
