#include "api/runner.h"
#include "runtime/program.h"
#include "support.h"

namespace corten::test {
namespace {

class CompiledFiles : public testing::Test {
 protected:
  std::string compiled(const std::string& onnx, const ModelOptions& options = {}) const {
    compile(folder.write("model.onnx", onnx), path, options);
    return read_file(path);
  }

  TemporaryFolder folder;
  std::filesystem::path path = folder.path / "model.corten";
};

// Written by format version 1, from perceptron({4, 3, 2}) with batch fixed at 2. Never replace it.
TEST_F(CompiledFiles, AStoredFileOfVersion1Opens) {
  const std::string stored = CORTEN_SOURCE_DIR "/tests/data/version1.corten";
  verify_compiled_file(stored);
  const Model model = Model::load(stored);
  EXPECT_FALSE(model.was_precompiled());
  EXPECT_EQ(to_string(model.inputs()[0]), "float32[2, 4]");
  const Tensor x = random_floats({2, 4}, 1);
  EXPECT_TRUE(is_close(Context(model).run({x})[0], perceptron_reference({4, 3, 2}, x)));
}

TEST_F(CompiledFiles, TheSourceInsideCompilesToTheSameFile) {
  const std::string first = compiled(encoder_layer(32), {.max_shapes = {{"length", {9}}}});
  const Model mapped = Model::load(path);
  compile(path, path);
  EXPECT_TRUE(read_file(path) == first);
  EXPECT_EQ(operations(mapped).size(), 9);
  EXPECT_TRUE(load(first).was_precompiled());

  const Model narrowed = Model::load(path, {.shapes = {{"batch", {2}}}});
  EXPECT_FALSE(narrowed.was_precompiled());
  EXPECT_EQ(narrowed.memory().input_shapes[0], Extents({2, 9, 32 * 4}));
}

TEST_F(CompiledFiles, WeightsThatNeedNoPackingAreStoredOnce) {
  GraphWriter graph;
  const Tensor table = random_floats({1000, 64}, 1);
  graph.outputs({graph.op("Gather", {graph.constant(table), graph.input("i", kInt64, {"n"})})});
  const size_t copies = kBigEndian ? 2 : 1;  // ONNX is little-endian
  EXPECT_LT(compiled(graph.model()).size(), copies * table.bytes() + 4096);
  const Tensor row =
      Context(Model::load(path, {.optimize = false})).run({Tensor::of<int64_t>({999})})[0];
  EXPECT_TRUE(has_same_bits(row, Tensor(table.data<float>() + 999 * 64, {1, 64})));
}

TEST_F(CompiledFiles, TruncationIsRefusedByName) {
  const std::string whole = compiled(perceptron({8, 4}));
  for (size_t length = 8; length < whole.size(); length += 53) {
    EXPECT_TRUE(
        fails(ErrorKind::kInvalidModel, "truncated", [&] { load(whole.substr(0, length)); }));
  }
}

TEST_F(CompiledFiles, NoDamageGoesUnnoticed) {
  const std::string whole = compiled(perceptron({8, 4}));
  std::set<std::string> reasons;
  for (size_t at = 8; at < whole.size(); at += at < 64 ? 1 : 13) {
    std::string damaged = whole;
    damaged[at] ^= 0x10;
    folder.write("model.corten", damaged);
    try {
      Model::load(path);
      verify_compiled_file(path);
      ADD_FAILURE() << "byte " << at;
    } catch (const Error& error) {
      reasons.emplace(std::strrchr(error.what(), ':'));
    }
  }
  for (const char* part :
       {": its index fails its checksum", ": its program's tables fail their checksum",
        ": its weights fail their checksum"}) {
    EXPECT_TRUE(reasons.contains(part)) << part;
  }
}

TEST_F(CompiledFiles, TheVerifierRefusesTablesThatPointOutside) {
  const std::string whole = compiled(collatz());
  const Memory image = allocate(default_allocator(), whole.size());
  const Bytes bytes(image.get(), whole.size() - 64);
  std::ranges::copy(as_bytes(whole).subspan(64), image.get());
  const runtime::Program sound(bytes);
  for (const int64_t* field :
       {&sound.steps[0].operands.begin, &sound.operands[0].buffer, &sound.run_code[0].a,
        &sound.lists[0], &sound.outputs[0].buffer, &sound.buffers[0].bytes}) {
    const int64_t before = std::exchange(*const_cast<int64_t*>(field), 1 << 20);
    EXPECT_TRUE(fails(ErrorKind::kInvalidModel, "table is damaged",
                      [&] { const runtime::Program program(bytes); }));
    *const_cast<int64_t*>(field) = before;
  }
}

// Each word of the tables in turn is made wrong. The guarded inputs, and the sanitizers, see any
// access out of bounds.
void expect_damage_is_contained(const std::string& whole, const Tensor& input) {
  const std::vector inputs = {at_page_end(input)};
  const Memory image = allocate(default_allocator(), whole.size());
  const Bytes bytes(image.get(), whole.size() - 64);
  std::ranges::copy(as_bytes(whole).subspan(64), image.get());
  const Device device({.threads = 1});
  int refusals = 0;
  for (int64_t& word : std::span(reinterpret_cast<int64_t*>(image.get()),
                                 runtime::Program(bytes).tables().size() / 8)) {
    const auto sound = static_cast<uint64_t>(word);
    for (const uint64_t wrong : {sound + 1, sound - 1, sound + (uint64_t{1} << 62), sound}) {
      word = static_cast<int64_t>(wrong);
      try {
        Runner runner(
            std::make_shared<Model::Loaded>(image, bytes, ModelOptions{.memory_limit = 1 << 20}),
            device.options());
        runner.executor().set_interrupt([polls = 0]() mutable { return ++polls > 2; });
        std::vector<Tensor> outputs(2);
        runner.run(inputs, outputs);
      } catch (const Error&) {
        EXPECT_NE(wrong, sound);
        ++refusals;
      }
    }
  }
  EXPECT_GT(refusals, 100);
}

TEST_F(CompiledFiles, NoProgramReachesOutsideItsBuffers) {
  expect_damage_is_contained(compiled(nonzero()), random_floats({3, 40}, 1));

  GraphWriter g;
  const std::string x = g.input("x", kFloat32, {1, 32, 3, "width"});
  const std::string image =
      g.op("Conv", {x, g.constant(random_floats({8, 16, 3, 3}, 2))}, {{"group", 2}});
  const std::string terms = g.constant(random_floats({8}, 3));
  const std::string normed = g.op("InstanceNormalization", {image, terms, terms});
  const std::string wider =
      g.op("Resize", {normed, "", g.constant(Tensor::of<float>({1, 1, 2, 2}))});
  g.outputs({g.op("ReduceSumSquare", {wider, g.ints({2})}),
             g.op("DFT", {g.op("Reshape", {normed, g.ints({8, -1, 1})})})});
  expect_damage_is_contained(compiled(g.model()), random_floats({1, 32, 3, 5}, 1));

  GraphWriter thin;
  const std::string planes = thin.op("Conv", {thin.input("x", kFloat32, {1, 16, 7, "width"}),
                                              thin.constant(random_floats({2, 16, 3, 1}, 2))});
  const std::string rows =
      thin.op("MaxPool", {planes}, {{"kernel_shape", Ints{1, 2}}, {"strides", Ints{1, 2}}});
  const std::string scores =
      thin.op("MatMul", {rows, thin.op("Transpose", {rows}, {{"perm", Ints{0, 1, 3, 2}}})});
  const std::string weights =
      thin.op("Softmax", {thin.op("Add", {scores, thin.constant(random_floats({5, 5}, 3))})});
  thin.outputs({thin.op("MatMul", {weights, rows}), thin.op("Softmax", {rows})});
  expect_damage_is_contained(compiled(thin.model()), random_floats({1, 16, 7, 6}, 1));
}

TEST_F(CompiledFiles, ALoadedFileMayBeReplacedOrTouchedButNotRewritten) {
  const Ints widths = {64, 64};
  const Tensor x = random_floats({1, 64}, 1);
  const std::string other = compiled(perceptron(widths, 2));
  const std::string own = compiled(perceptron(widths));
  Context replaced(Model::load(path));
  compiled(perceptron(widths));
  Context context(Model::load(path));
  last_write_time(path, last_write_time(path) - std::chrono::hours(1));
  EXPECT_TRUE(is_close(context.run({x})[0], perceptron_reference(widths, x)));

  for (const std::string& contents : {other, own.substr(0, 100), std::string()}) {
    folder.write("model.corten", contents);
    EXPECT_TRUE(
        fails(ErrorKind::kIo, "was rewritten while it was loaded", [&] { context.run({x}); }));
    EXPECT_TRUE(is_close(replaced.run({x})[0], perceptron_reference(widths, x)));
  }
}

TEST_F(CompiledFiles, AFailedCompileLosesNothing) {
  const std::string before = compiled(perceptron({8, 4}));
  EXPECT_THROW(compiled("damaged"), Error);
  EXPECT_TRUE(read_file(path) == before);
  const auto source = folder.write("model.onnx", nonzero());
  EXPECT_TRUE(
      fails(ErrorKind::kInvalidArgument, "part of the source", [&] { compile(source, source); }));
  EXPECT_TRUE(read_file(source) == nonzero());
}

}  // namespace
}  // namespace corten::test
