// Fails each allocation in turn. This program takes the place of operator new.
#include <cstdlib>

#include "corten.h"
#include "support.h"

namespace {
thread_local int64_t allocations_left = -1;
}

void* operator new(size_t bytes) {
  void* block = allocations_left-- == 0 ? nullptr : std::malloc(std::max<size_t>(bytes, 1));
  if (block == nullptr) throw std::bad_alloc();
  return block;
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { std::free(block); }

namespace corten::test {
namespace {

// Calls `attempt` with its first allocation failing, then a later one, until it needs no more.
void fail_in_turn(const std::function<corten_status()>& attempt,
                  const std::function<void()>& after_failure) {
  for (int64_t allowed = 0;; allowed += 1 + allowed / 300) {
    allocations_left = allowed;
    const corten_status status = attempt();
    if (std::exchange(allocations_left, -1) >= 0) {
      EXPECT_EQ(status, CORTEN_OK) << corten_last_error();
      return;
    }
    // Some algorithms of the standard library go on without the memory.
    if (status == CORTEN_OK) continue;
    ASSERT_EQ(status, CORTEN_OUT_OF_MEMORY) << allowed << ": " << corten_last_error();
    after_failure();
  }
}

TEST(FailedAllocations, LeaveNoFileBehindACompile) {
  const TemporaryFolder folder;
  const std::string source = folder.write("m.onnx", collatz());
  const std::string target = folder.path / "m.corten";
  fail_in_turn(
      [&] {
        std::remove(target.c_str());
        return corten_compile(source.c_str(), target.c_str(), nullptr);
      },
      [&] { EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path), {}), 1); });
  verify_compiled_file(target);
}

TEST(FailedAllocations, LeaveAContextUsable) {
  const std::string onnx = perceptron({64, 600, 8});
  corten_model* model = nullptr;
  corten_context* context = nullptr;
  fail_in_turn(
      [&] {
        corten_model_destroy(std::exchange(model, nullptr));
        return corten_model_from_bytes(onnx.data(), onnx.size(), nullptr, &model);
      },
      [&] { EXPECT_EQ(model, nullptr); });
  const Tensor x = random_floats({3000, 64}, 1);
  const Tensor expected = Context(load(onnx)).run({x})[0];
  const corten_tensor input{CORTEN_FLOAT32, 2, {3000, 64}, x.raw_data()};
  corten_tensor output{};
  fail_in_turn(
      [&] {
        output = {};
        corten_context_destroy(std::exchange(context, nullptr));
        const corten_status status = corten_context_create(model, 3, &context);
        return status != CORTEN_OK ? status : corten_run(context, &input, 1, &output, 1);
      },
      [&] {
        if (context == nullptr) return;
        ASSERT_EQ(corten_run(context, &input, 1, &output, 1), CORTEN_OK);
        EXPECT_TRUE(has_same_bits(Tensor(kFloat32, output.data, {3000, 8}), expected));
      });
  corten_context_destroy(context);
  corten_model_destroy(model);
}

}  // namespace
}  // namespace corten::test
