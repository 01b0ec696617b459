#include <numeric>

#include "support.h"

namespace corten::test {
namespace {

// Runs each test from the ONNX bytes, and from a program that was written to a file and mapped.
class WaysIn : public testing::TestWithParam<bool> {
 protected:
  Model open(const std::string& onnx) {
    if (!GetParam()) return load(onnx);
    compile(folder_.write("model.onnx", onnx), folder_.path / "model.corten");
    std::filesystem::remove(folder_.path / "model.onnx");
    Model model = Model::load(folder_.path / "model.corten");
    EXPECT_TRUE(model.was_precompiled());
    return model;
  }

 private:
  TemporaryFolder folder_;
};

INSTANTIATE_TEST_SUITE_P(Models, WaysIn, testing::Bool(),
                         [](const auto& way) { return way.param ? "Compiled" : "Onnx"; });

TEST_P(WaysIn, APerceptronTakesAnyBatch) {
  const Ints widths = {64, 128, 64, 8};
  Context context(open(perceptron(widths)));
  for (const int64_t batch : {1, 7, 0, 100, 1}) {
    const Tensor x = random_floats({batch, 64}, 5);
    EXPECT_TRUE(is_close(context.run({x})[0], perceptron_reference(widths, x)));
  }
}

TEST_P(WaysIn, NonZeroSizesItsOutputsByData) {
  Context context(open(nonzero()));
  const auto some = context.run({Tensor::of<float>({0, 5, 6, 7, 0, 0}, {2, 3})});
  const auto none = context.run({Tensor::zeros(kFloat32, {2, 3})});
  const auto all = context.run({Tensor::of(std::vector<float>(5000, 1), {50, 100})});
  EXPECT_TRUE(has_same_bits(some[0], Tensor::of<int64_t>({0, 0, 1, 1, 2, 0}, {2, 3})));
  EXPECT_EQ(values<float>(some[1]), std::vector<float>({5, 6, 7}));
  EXPECT_EQ(none[0].shape(), Extents({2, 0}));
  EXPECT_EQ(values<int64_t>(all[0]).back(), 99);
}

TEST_P(WaysIn, ALoopHoldsAnIf) {
  Context context(open(collatz()));
  for (const int64_t start : {6, 27, 1, 2}) {
    const auto outputs = context.run({Tensor::of<int64_t>({start}, {})});
    const Ints expected = collatz_reference(start);
    EXPECT_EQ(values<int64_t>(outputs[0]), expected);
    EXPECT_EQ(values<int64_t>(outputs[1])[0],
              std::ranges::fold_left(expected, int64_t{0}, std::plus()));
  }
}

Tensor row_of(const Tensor& batch, int64_t row) {
  Extents shape = batch.shape();
  shape[0] = 1;
  return {batch.data<float>() + row * batch.strides()[0], shape};
}

TEST_P(WaysIn, BitsDependOnNeitherThreadsNorBatch) {
  const std::vector<std::pair<std::string, std::vector<Tensor>>> cases = {
      {perceptron({900, 130, 9}), {random_floats({31, 900}, 1)}},
      {encoder_layer(26), {random_floats({3, 37, 104}, 1), random_floats({3, 1, 1, 37}, 2)}},
      {small_resnet(), {random_floats({3, 3, 45, 50}, 1)}},
  };
  for (const auto& [onnx, inputs] : cases) {
    const Model model = open(onnx);
    const Tensor expected = Context(load(onnx), Device({.threads = 1})).run(inputs)[0];
    EXPECT_TRUE(is_close(
        expected, Context(load(onnx, {.optimize = false}), reference_device()).run(inputs)[0]));
    for (const int threads : {1, 2, 3, 7}) {
      Context context(model, Device({.threads = threads}));
      EXPECT_TRUE(has_same_bits(context.run(inputs)[0], expected));
      std::vector<Tensor> alone;
      for (const Tensor& input : inputs) alone.push_back(row_of(input, threads % 3));
      EXPECT_TRUE(has_same_bits(context.run(alone)[0], row_of(expected, threads % 3)));
    }
  }
}

TEST_P(WaysIn, WrongInputsAreNamedAndTheContextGoesOn) {
  const Model model = open(encoder_layer(8));
  Context context(model);
  const Tensor x = random_floats({2, 5, 32}, 1);
  const Tensor mask = Tensor::zeros(kFloat32, {2, 1, 1, 5});
  const Tensor expected = context.run({x, mask})[0];
  const auto refuses = [&](ErrorKind kind, const char* words, const std::vector<Tensor>& inputs) {
    EXPECT_TRUE(fails(kind, words, [&] { context.run(inputs); }));
    EXPECT_TRUE(fails(kind, words, [&] { context.run(inputs); }));
    EXPECT_TRUE(has_same_bits(context.run({x, mask})[0], expected));
  };
  refuses(ErrorKind::kInvalidArgument, "got 1 inputs", {x});
  refuses(ErrorKind::kInvalidArgument, "input 'x' is float64; expected float32",
          {ops::cast(x, kFloat64), mask});
  refuses(ErrorKind::kShape, "input 'x' has shape [2, 5]; expected [batch, length, 32]",
          {random_floats({2, 5}, 1), mask});
  refuses(ErrorKind::kShape, "has shape [2, 5, 31]", {random_floats({2, 5, 31}, 1), mask});
  refuses(ErrorKind::kShape, "has made 'length' 4", {random_floats({2, 4, 32}, 1), mask});
  EXPECT_TRUE(fails(ErrorKind::kInvalidArgument, "no input 'y'; expected 'x', 'mask'",
                    [&] { model.arrange({{"y", x}}); }));
  EXPECT_TRUE(fails(ErrorKind::kInvalidArgument,
                    "'mask' is missing; expected float32[batch, 1, 1, length]",
                    [&] { model.arrange({{"x", x}}); }));
}

TEST(Models, OutputsMayBeStridedOrOverlapTheInput) {
  const Ints widths = {70, 70};
  Context context(load(perceptron(widths)));
  const Tensor x = random_floats({9, 70}, 1);
  const Tensor expected = context.run({x})[0];
  std::vector outputs = {Device({.pitch_alignment = 512}).empty(kFloat32, {9, 70})};
  context.run({&x, 1}, outputs);
  EXPECT_TRUE(has_same_bits(ops::cast(outputs[0], kFloat32), expected));
  outputs = {x};
  context.run({&x, 1}, outputs);
  EXPECT_TRUE(has_same_bits(x, expected));
  outputs = {Tensor::zeros(kFloat32, {8, 70})};
  EXPECT_TRUE(fails(ErrorKind::kShape, "is float32[8, 70]; expected float32[9, 70]",
                    [&] { context.run({&x, 1}, outputs); }));
}

TEST(Models, OptionsFixShapesAndScalars) {
  const Model fixed =
      load(encoder_layer(8), {.shapes = {{"x", {2, -1, 32}}}, .max_shapes = {{"length", {6}}}});
  EXPECT_EQ(to_string(fixed.inputs()[1]), "float32[2, 1, 1, length]");
  EXPECT_TRUE(fails(ErrorKind::kShape, "'length' is at most 6", [&] {
    Context(fixed).run({random_floats({2, 7, 32}, 1), random_floats({2, 1, 1, 7}, 1)});
  }));
  EXPECT_EQ(values<int64_t>(Context(load(collatz(), {.scalars = {{"start", 6}}})).run({})[0]),
            collatz_reference(6));
  EXPECT_TRUE(fails(ErrorKind::kShape, "axis 1 is 4",
                    [] { load(perceptron({4, 2}), {.shapes = {{"x", {1, 5}}}}); }));
  EXPECT_TRUE(fails(ErrorKind::kInvalidArgument, "its inputs are x",
                    [] { load(perceptron({4, 2}), {.shapes = {{"y", {1}}}}); }));
}

TEST(Models, OwnTheirWeights) {
  const TemporaryFolder folder;
  const Ints widths = {300, 300};
  Context context(Model::load(folder.write("model.onnx", perceptron(widths))));
  folder.write("model.onnx", "");
  const Tensor x = random_floats({1, 300}, 1);
  EXPECT_TRUE(is_close(context.run({x})[0], perceptron_reference(widths, x)));
}

TEST(Models, UnsupportedOperatorsAreListedTogether) {
  GraphWriter graph;
  GraphWriter branch("branch");
  const std::string x = graph.input("x", kBool, {});
  branch.outputs({branch.op("Zeta", {x})});
  graph.outputs({graph.op("Alpha", {x}),
                 graph.op("If", {x}, {{"then_branch", &branch}, {"else_branch", &branch}})});
  EXPECT_TRUE(fails(ErrorKind::kUnsupported,
                    "unsupported operators: Alpha (1 node), Zeta (2 nodes)",
                    [&] { load(graph.model()); }));
}

TEST(Models, BrokenGraphsAreNamed) {
  const auto refuses = [](ErrorKind kind, const char* words,
                          const std::function<std::string(GraphWriter&)>& build) {
    GraphWriter graph;
    graph.input("x", kFloat32, {2, 3});
    graph.outputs({build(graph)});
    EXPECT_TRUE(fails(kind, words, [&] { load(graph.model()); }));
  };
  refuses(ErrorKind::kUnsupported, "Relu 'v0': the attribute 'slope'",
          [](GraphWriter& g) { return g.op("Relu", {"x"}, {{"slope", 1}}); });
  refuses(ErrorKind::kInvalidModel, "'y' is not defined",
          [](GraphWriter& g) { return g.op("Relu", {"y"}); });
  refuses(ErrorKind::kInvalidModel, "cycle", [](GraphWriter& g) { return g.op("Relu", {"v0"}); });
  refuses(ErrorKind::kInvalidModel, "input 1 is missing",
          [](GraphWriter& g) { return g.op("Add", {"x"}); });
  refuses(ErrorKind::kShape, "MatMul 'v0': cannot multiply matrices of shapes [2, 3] and [2, 3]",
          [](GraphWriter& g) { return g.op("MatMul", {"x", "x"}); });
}

TEST(Models, DamagedFilesGiveErrorsOrRun) {
  for (const std::string& onnx : {collatz(), nonzero(), perceptron({4, 3, 2}), encoder_layer(1)}) {
    for (size_t length = 0; length < onnx.size() - 2; length += 7) {
      EXPECT_THROW(load(onnx.substr(0, length)), Error) << length;
    }
    Random random(1);
    int refused = 0;
    for (int trial = 0; trial < 300; ++trial) {
      std::string damaged = onnx;
      damaged[random.between(0, std::ssize(onnx) - 1)] = static_cast<char>(random.between(0, 255));
      try {
        const Context context(load(damaged));
      } catch (const Error& error) {
        EXPECT_NE(error.kind(), ErrorKind::kInternal) << error.what();
        ++refused;
      }
    }
    EXPECT_GT(refused, 0);
  }
}

}  // namespace
}  // namespace corten::test
