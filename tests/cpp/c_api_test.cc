#include <thread>

#include "corten.h"
#include "support.h"

namespace corten::test {
namespace {

class CApi : public testing::Test {
 protected:
  void open(const std::string& onnx, const corten_options* options = nullptr) {
    ASSERT_EQ(corten_model_from_bytes(onnx.data(), onnx.size(), options, &model), CORTEN_OK);
    ASSERT_EQ(corten_context_create(model, 1, &context), CORTEN_OK);
  }
  void TearDown() override {
    corten_model_destroy(model);
    corten_context_destroy(context);
  }
  static bool says(std::string_view words) {
    return std::string_view(corten_last_error()).contains(words);
  }

  corten_model* model = nullptr;
  corten_context* context = nullptr;
};

TEST_F(CApi, DescribesAndRunsAModel) {
  open(perceptron({4, 4}));
  corten_port port{};
  ASSERT_EQ(corten_model_input(model, 0, &port), CORTEN_OK);
  EXPECT_EQ(cat(port.name, port.type, port.rank, port.shape[0], port.axis_names[0], port.shape[1]),
            "x12-1batch4");

  Tensor expected = random_floats({3, 4}, 1);
  const Tensor x = expected;
  corten_tensor tensor{CORTEN_FLOAT32, 2, {3, 4}, x.raw_data()};
  corten_tensor output{};
  for (int turn = 0; turn < 3; ++turn, tensor = output) {  // each result is the next input
    ASSERT_EQ(corten_run(context, &tensor, 1, &output, 1), CORTEN_OK);
    expected = perceptron_reference({4, 4}, expected);
    EXPECT_TRUE(
        is_close(Tensor(kFloat32, output.data, {output.shape[0], output.shape[1]}), expected));
  }
  std::array<float, 12> own{};
  output.data = own.data();
  ASSERT_EQ(corten_run(context, &tensor, 1, &output, 1), CORTEN_OK);
  EXPECT_TRUE(is_close(Tensor(own.data(), {3, 4}), perceptron_reference({4, 4}, expected)));
}

TEST_F(CApi, EachMistakeHasAStatusAndACause) {
  EXPECT_EQ(corten_model_load("/no/such/file", nullptr, &model), CORTEN_IO_ERROR);
  EXPECT_EQ(corten_model_from_bytes("abc", 3, nullptr, &model), CORTEN_INVALID_MODEL);
  EXPECT_EQ(corten_model_load(nullptr, nullptr, &model), CORTEN_INVALID_ARGUMENT);
  EXPECT_TRUE(says("'path' is null"));

  corten_options* options = nullptr;
  const int64_t one = 1;
  ASSERT_EQ(corten_options_create(&options), CORTEN_OK);
  EXPECT_EQ(corten_options_set_precision(options, "half"), CORTEN_INVALID_ARGUMENT);
  EXPECT_EQ(corten_options_set_shape(options, "batch", &one, 1), CORTEN_OK);
  open(perceptron({4, 4}), options);
  corten_options_destroy(options);

  std::array<float, 8> x{};
  corten_tensor input{CORTEN_FLOAT32, 2, {2, 4}, x.data()};
  corten_tensor output{};
  EXPECT_EQ(corten_run(context, &input, 1, &output, 1), CORTEN_SHAPE_ERROR);
  EXPECT_TRUE(says("expected [1, 4]"));
  input.rank = 11;
  EXPECT_EQ(corten_run(context, &input, 1, &output, 1), CORTEN_INVALID_ARGUMENT);
  EXPECT_EQ(corten_model_output(model, 1, nullptr), CORTEN_INVALID_ARGUMENT);
}

TEST_F(CApi, AnotherThreadCancelsAnEndlessLoop) {
  GraphWriter body("b");
  body.input("turn", kInt64, {});
  body.outputs({body.input("going", kBool, {}), body.op("Neg", {body.input("v", kFloat32, {})})});
  GraphWriter graph;
  graph.outputs({graph.op("Loop", {graph.input("n", kInt64, {}), "", graph.scalar(1.0F)},
                          {{"body", &body}})});
  open(graph.model());

  int64_t turns = INT64_MAX;
  const corten_tensor input{CORTEN_INT64, 0, {}, &turns};
  corten_tensor output{};
  {
    const std::jthread other([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::yield()) corten_context_cancel(context);
    });
    EXPECT_EQ(corten_run(context, &input, 1, &output, 1), CORTEN_CANCELLED);
  }
  turns = 3;
  ASSERT_EQ(corten_run(context, &input, 1, &output, 1), CORTEN_OK);
  EXPECT_EQ(*static_cast<float*>(output.data), -1);
}

}  // namespace
}  // namespace corten::test
