// The vector kernels for matrices, rows and elements against their plain loops, over seeded shapes.
#include <cmath>

#include "trial.h"

namespace corten::test {
namespace {

TEST(Kernels, MatMul) {
  for (uint32_t seed = 0; seed < 120; ++seed) {
    Trial t(seed);
    const int64_t batch = t.size(3);
    const int64_t rows = seed % 10 == 0 ? 300 : t.size(30);
    const int64_t depth = seed % 10 == 1 ? 1700 : t.size(seed % 3 == 0 ? 8 : 70);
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

// Such an output is fetched ahead, past its end too.
TEST(Kernels, AProductLargerThanTheCache) {
  Trial t(0);
  const std::string y = t.op("MatMul", {t.feed({4100, 9}), t.weights({9, 530})});
  t.check(t.op("Add", {y, t.feed({4100, 530})}));
}

// The lanes are then rows, and each sum is still the same chain.
TEST(Kernels, FewColumnsHaveTheBitsOfMany) {
  for (uint32_t seed = 0; seed < 40; ++seed) {
    Trial t(seed);
    const int64_t rows = t.random.between(1, 100);
    const int64_t depth = seed % 10 == 0 ? 803 : t.random.between(1, 50);
    const int64_t cols = t.random.between(1, 2);
    const Tensor many = t.random.floats({depth, 16});
    const std::string a = t.feed({rows, depth});
    const auto first_columns = [&](const std::string& x) {
      return t.op("Slice", {x, t.ints({0}), t.ints({cols}), t.ints({1})});
    };
    const std::string few = t.op("MatMul", {a, first_columns(t.constant(many))});
    t.outputs({t.op("Sub", {few, first_columns(t.op("MatMul", {a, t.constant(many)}))})});
    for (const Device& device : all_devices()) {
      const Tensor got = Context(load(t.model(), {.optimize = false}), device).run(t.inputs)[0];
      EXPECT_TRUE(has_same_bits(got, Tensor::zeros(kFloat32, {rows, cols})));
    }

    Trial finished(seed);
    const std::string y =
        finished.op("MatMul", {finished.feed({rows, depth}), finished.weights({depth, cols})});
    finished.check(finished.finish(y, {rows, cols}, {cols}), depth > 100 ? 1e-4 : 1e-5);
  }
}

TEST(Kernels, ARowAgainstTheRowsOfAComputedMatrix) {
  for (uint32_t seed = 0; seed < 40; ++seed) {
    Trial t(seed);
    const int64_t batch = t.size(3);
    const int64_t depth = t.size(70);
    const int64_t cols = t.size(140);
    const std::string row = t.feed({batch, 1, depth}, 1);
    const std::string rows = t.feed({t.random.pick<int64_t>({1, batch}), cols, depth}, 0);
    const std::string y =
        t.op("MatMul", {row, t.op("Transpose", {rows}, {{"perm", Ints{0, 2, 1}}})});
    t.check(t.finish(y, {batch, 1, cols}, {cols}));
  }
}

// It is read in strips, streamed if it is large, or packed a strip at a time for more rows.
TEST(Kernels, FewRowsAgainstAnUnpackedMatrix) {
  for (uint32_t seed = 0; seed < 48; ++seed) {
    Trial t(seed);
    const bool is_streamed = seed % 8 >= 6;
    const int64_t batch = is_streamed ? 1 + seed % 2 : t.random.between(1, 3);
    const int64_t rows = t.random.between(1, is_streamed ? 3 : seed % 3 == 0 ? 40 : 12);
    const int64_t depth = seed % 10 == 1 || seed % 16 == 6 ? 801
                          : is_streamed                    ? t.random.between(21, 30)
                                                           : t.size(70);
    const int64_t cols = !is_streamed  ? t.size(140)
                         : depth > 100 ? t.random.between(280, 330)
                                       : t.random.between(5100, 5300);
    const std::string a = t.feed({batch, rows, depth}, 0);
    const std::string b = seed % 2 == 0 ? t.feed({batch, depth, cols}, t.random.pick({0, 3}))
                                        : t.feed({depth, cols}, t.random.pick({0, 3}));
    t.check(t.finish(t.op("MatMul", {a, b}), {batch, rows, cols}, {cols}),
            depth > 100 ? 1e-4 : 1e-5);
  }
}

TEST(Kernels, AnUnpackedMatrixGivesARowTheSameBitsInAnyBatch) {
  Random random(0);
  const Tensor b = random.floats({801, 300});
  const Tensor a = random.floats({140, 801});
  for (const Device& device : vector_devices()) {
    const auto first_row = [&](int64_t rows) {
      GraphWriter g;
      const std::string product =
          g.op("MatMul", {g.input("a", kFloat32, {rows, 801}), g.input("b", kFloat32, {801, 300})});
      g.outputs({product});
      Tensor part = Tensor::zeros(kFloat32, {rows, 801});
      std::copy_n(a.data<float>(), part.size(), part.data<float>());
      std::vector all = values<float>(Context(load(g.model()), device).run({part, b})[0]);
      all.resize(300);
      return all;
    };
    const std::vector packed = first_row(140);
    for (const int64_t rows : {1, 3, 5, 13}) EXPECT_EQ(first_row(rows), packed) << rows;
  }
}

// The second run takes the weights backwards.
TEST(Kernels, ARepeatedProductKeepsItsBits) {
  for (uint32_t seed = 0; seed < 4; ++seed) {
    Trial t(seed);
    const int64_t rows = t.random.between(1, 4);
    const int64_t depth = seed == 0 ? 801 : 136;
    const int64_t cols = seed == 0 ? 200 : t.random.between(800, 1000);
    const std::string y = t.op("MatMul", {t.feed({rows, depth}, 1), t.weights({depth, cols})});
    t.check(t.finish(y, {rows, cols}, {cols}), 1e-4);
    const Model model = load(t.model());
    for (const int threads : {1, 2, 3}) {
      Context context(model, Device({.dispatcher = pool_dispatcher(threads)}));
      const Tensor forwards = context.run(t.inputs)[0];
      std::vector backwards = {Tensor::zeros(kFloat32, {rows, cols})};
      context.run(t.inputs, backwards);
      EXPECT_TRUE(has_same_bits(backwards[0], forwards)) << threads;
    }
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

// Keys go by in turns, and the largest score may come in any of them.
TEST(Kernels, AttentionOverManyKeys) {
  for (uint32_t seed = 0; seed < 16; ++seed) {
    Trial t(seed);
    const int64_t queries = t.random.pick<int64_t>({9, 70, 150});
    const bool is_long = seed % 4 == 1;  // too long for L2
    const int64_t keys = t.random.between(190, 300) + (is_long ? 500 : 0);
    const int64_t depth = is_long ? 90 : seed % 8 == 0 ? 200 : t.random.between(1, 9);
    const Tensor mask = t.random.floats({queries, keys}, 40);
    for (int64_t query = 0; query < queries; query += 2) {  // some of these see no key at all
      std::fill_n(mask.data<float>() + query * keys,
                  query % 4 == 0 ? keys : t.random.between(1, keys),
                  seed % 2 == 0 ? -INFINITY : std::numeric_limits<float>::lowest());
    }
    for (int64_t query = 0; seed % 8 == 1 && query < queries; ++query) {  // causal
      std::fill(mask.data<float>() + query * keys + 1 + query * 4,
                mask.data<float>() + (query + 1) * keys, -INFINITY);
      mask.data<float>()[query * keys] = 0;
    }
    const std::string scores = t.op("MatMul", {t.feed({queries, depth}), t.feed({depth, keys})});
    const std::string values = t.feed({keys, 7});
    if (seed % 3 == 0) t.inputs[0].data<float>()[depth] = NAN;
    if (seed % 5 == 0) t.inputs[2].data<float>()[10] = NAN;
    std::string weights = t.op("Softmax", {t.op("Add", {scores, t.feed(mask)})});
    if (seed % 4 < 2) weights = t.op("Where", {t.op("IsNaN", {weights}), t.scalar(0.0F), weights});
    t.check(t.op("MatMul", {weights, values}));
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
    for (int64_t at = 0; at < x.size(); ++at) {  // in all rows, in some or in none
      x.data<float>()[at] += seed % 2 == 0 && (seed % 4 == 0 || at / cols % 3 == 1) ? 1e5F : 0;
    }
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

TEST(Kernels, ReductionsOfShortRows) {
  for (int64_t length = 2; length < 35; ++length) {
    for (const std::string name : {"ReduceSumSquare", "ReduceMin", "ArgMax"}) {
      Trial t(length);
      const std::string x = t.feed({t.random.between(1, 250), length});
      for (float& value : t.inputs[0].values<float>()) value = std::round(3 * value);
      t.inputs[0].values<float>()[length / 2] = NAN;
      t.check(name == "ArgMax" ? t.op(name, {x}, {{"axis", 1}}) : t.op(name, {x, t.ints({1})}), 0);
    }
  }
}

TEST(Kernels, Reductions) {
  for (uint32_t seed = 0; seed < 100; ++seed) {
    Trial t(seed);
    std::string x = t.feed({t.size(5), t.size(30), t.size(300)});
    if (seed % 5 == 0 && t.inputs[0].size() > 0) t.inputs[0].values<float>().back() = NAN;
    if (seed % 3 == 0) {  // rows that lie apart
      x = t.op("Slice", {t.feed({3, t.size(30), 40}, 2), t.ints({5}), t.ints({24}), t.ints({2})});
    }
    if (t.random.coin()) x = t.op("Transpose", {x}, {{"perm", Ints{1, 2, 0}}});
    const Ints axes = t.random.pick<Ints>({{0}, {1}, {2}, {0, 1}, {0, 2}, {1, 2}, {0, 1, 2}});
    t.check(t.op(t.random.pick({"ReduceSum", "ReduceMean", "ReduceMin", "ReduceMax", "ReduceL2"}),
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

TEST(Kernels, AffinePassesKeepTheBitsOfTheirSteps) {
  for (uint32_t seed = 0; seed < 100; ++seed) {
    Trial t(seed);
    const Ints shape = {t.size(3), t.size(20), seed % 10 == 0 ? 1100 : t.size(70)};
    Names values = {t.feed(shape)};
    for (const char* name : {"Sub", "Mul", "Add", "Max", "Sub", "Mul", "Add"}) {
      if (t.random.between(0, 3) == 0) continue;
      Ints own = shape;
      for (int64_t& size : own) size = t.random.coin() ? 1 : size;
      Names operands = {values.back(), t.random.coin() ? t.feed(own) : t.weights(own)};
      if (t.random.between(0, 5) == 0) {
        operands[1] = values[t.random.between(0, std::ssize(values) - 1)];
      }
      if (t.random.between(0, 3) == 0) std::swap(operands[0], operands[1]);
      values.push_back(t.op(name, operands));
    }
    t.check(t.op("Identity", {values.back()}), 0);
  }
}

TEST(Kernels, CopiesOfEachElementSize) {
  for (uint32_t seed = 0; seed < 100; ++seed) {
    Random random(seed);
    const DType type = random.pick({kUInt8, kInt16, kFloat32, kFloat32, kInt64});
    // Sides of about 128 are transposed in other orders.
    const auto side = [&] {
      return seed % 2 == 0 && random.coin() ? random.between(127, 129) : random.between(1, 70);
    };
    const Extents stored = {random.between(0, 4), side(), side()};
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
