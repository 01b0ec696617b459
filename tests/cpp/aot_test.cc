// Three models, compiled ahead of time by the build and linked into this one program.
#include "collatz.h"
#include "nonzero.h"
#include "perceptron.h"
#include "support.h"

namespace corten::test {
namespace {

using aot::Perceptron;
using Mode = CompiledFunction::AllocMode;

static_assert(Perceptron::kNumArgs == 1 && Perceptron::arg0_count() == 5 * 64 &&
              Perceptron::result0_size() == 5 * 8 * 4);

Tensor expected_from(const Tensor& x) {
  return Context(load(perceptron({64, 128, 64, 8}))).run({x})[0];
}
Tensor result_of(Perceptron& model) { return {model.result0_data(), model.result0_shape()}; }

TEST(Aot, GivesTheBitsOfTheOnnxFileAtAnyAllowedBatch) {
  Perceptron model;
  for (const int64_t batch : {5, 1, 0, 3}) {
    const Tensor x = random_floats({batch, 64}, 1);
    model.set_arg0_shape({batch, 64});
    for (int64_t at = 0; at < x.size(); ++at) model.arg_x(at / 64, at % 64) = x.data<float>()[at];
    ASSERT_TRUE(model.Run()) << model.error_msg();
    EXPECT_TRUE(has_same_bits(result_of(model), expected_from(x)));
  }
  EXPECT_EQ(&model.result0(2, 7), model.result0_data() + 23);
}

TEST(Aot, ReportsErrorsAndGoesOn) {
  Perceptron model;
  model.set_arg0_shape({6, 64});
  EXPECT_FALSE(model.Run());
  EXPECT_STREQ(model.error_msg(),
               "input 'x' has shape [6, 64]; expected [batch, 64], where 'batch' is at most 5");
  model.set_arg0_shape({2, 64});
  EXPECT_TRUE(model.Run());
  EXPECT_STREQ(model.error_msg(), "");
  EXPECT_EQ(model.LookupArgIndex("x"), 0);
  EXPECT_EQ(model.LookupResultIndex("x"), -1);
  EXPECT_TRUE(fails(ErrorKind::kInvalidArgument, "no argument -1", [&] { model.arg_data(-1); }));
}

TEST(Aot, TheCallerMaySupplyArgumentsAndTheArena) {
  const auto allocator = std::make_shared<DebugAllocator>();
  const Memory arena = allocate(allocator, Perceptron::kArenaBytes);
  const Tensor x = random_floats({5, 64}, 1);
  for (const Mode mode : {Mode::kArgsResultsAndTemps, Mode::kResultsAndTemps}) {
    Perceptron model(arena.get(), Perceptron::kArenaBytes, mode);
    EXPECT_EQ(model.Run(), mode == Mode::kArgsResultsAndTemps) << model.error_msg();
    model.set_arg0_data(x.data<float>());
    ASSERT_TRUE(model.Run());
    EXPECT_TRUE(has_same_bits(result_of(model), expected_from(x)));
    EXPECT_LT(static_cast<size_t>(reinterpret_cast<std::byte*>(model.result0_data()) - arena.get()),
              Perceptron::kArenaBytes);
  }
  EXPECT_NO_THROW(allocator->check_bounds());
  EXPECT_TRUE(
      fails(ErrorKind::kInvalidArgument, "the model needs", [&] { Perceptron(arena.get(), 64); }));
}

TEST(Aot, TakesADispatcher) {
  Perceptron model;
  const Tensor x = random_floats({5, 64}, 1);
  const auto checking = std::make_shared<CheckingDispatcher>(pool_dispatcher(4));
  model.set_arg0_data(x.data<float>());
  for (const auto& dispatcher : {checking, std::shared_ptr<CheckingDispatcher>()}) {
    model.set_dispatcher(dispatcher);
    ASSERT_TRUE(model.Run());
    EXPECT_TRUE(has_same_bits(result_of(model), expected_from(x)));
    EXPECT_EQ(checking->dispatches(), 3);
  }
}

TEST(Aot, ResultsMayBeSizedByData) {
  aot::NonZero model;
  for (int64_t count = 0; count < 24; ++count) {
    ASSERT_TRUE(model.Run()) << model.error_msg();
    ASSERT_EQ(model.result0_shape(), Extents({2, count}));
    EXPECT_TRUE(count == 0 || (model.result0(0, count - 1) == (count - 1) / 6 &&
                               model.result1(count - 1) == count));
    model.arg0_data()[count] = static_cast<float>(count + 1);
  }
}

TEST(Aot, ALoopRunsWithinItsStatedRoom) {
  aot::deep::Collatz model;
  for (const int64_t start : {6, 63728127, 27, 1}) {
    model.arg_start() = start;
    if (start == 63728127) {  // 949 steps
      EXPECT_FALSE(model.Run());
      EXPECT_TRUE(std::string(model.error_msg()).contains("--data-bytes"));
      continue;
    }
    ASSERT_TRUE(model.Run()) << model.error_msg();
    EXPECT_EQ(Ints(model.result0_data(), model.result0_data() + model.result0_shape()[0]),
              collatz_reference(start));
  }
}

}  // namespace
}  // namespace corten::test
