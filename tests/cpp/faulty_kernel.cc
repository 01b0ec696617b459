// The linker gives this program a norm that is slightly wrong at every level but the reference.
#include "kernels/catalog.h"
#include "support.h"

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" const corten::kernels::Kernel __real_corten_kernel_norm;

namespace {

corten::kernels::Work plan_wrongly(const corten::kernels::Request& request, void* plan) {
  std::vector<int64_t> params(request.params.begin(), request.params.end());
  if (request.isa != corten::kernels::Isa::kPlain) params[0] = std::bit_cast<uint32_t>(0.01F);
  corten::kernels::Request changed = request;
  changed.params = params;
  return __real_corten_kernel_norm.plan(changed, plan);
}

}  // namespace

extern "C" const corten::kernels::Kernel __wrap_corten_kernel_norm = {
    __real_corten_kernel_norm.plan_bytes, plan_wrongly, __real_corten_kernel_norm.run};
// NOLINTEND(bugprone-reserved-identifier)

namespace corten::test {

TEST(Check, FindsTheFirstStepOfAFaultyKernel) {
  if (Device().kernel_target() == "plain") GTEST_SKIP() << "this CPU has only the plain kernels";
  const Model model = load(encoder_layer(8));
  const std::vector<StepInfo> steps = model.steps();
  const CheckReport report =
      check(model, std::array{random_floats({2, 5, 32}, 1), random_floats({2, 1, 1, 5}, 2)});
  EXPECT_FALSE(report.passes());
  EXPECT_TRUE(report.levels[0].passes);
  ASSERT_EQ(report.levels[1].name, "native");
  ASSERT_TRUE(report.levels[1].divergence);
  EXPECT_EQ(report.levels[1].divergence->index,
            std::ranges::find(steps, "norm", &StepInfo::kernel) - steps.begin());
}

}  // namespace corten::test
