#include <cmath>
#include <thread>

#include "support.h"

namespace corten::test {
namespace {

TEST(Timing, CountsCallsAndLeavesOutPauses) {
  std::atomic<int> calls = 0;
  const Timing timing = time_calls([&] { ++calls; }, {.iterations = 200'001, .callers = 3});
  EXPECT_EQ(timing.calls, 200'001);
  EXPECT_EQ(calls, 200'002);
  EXPECT_LE(timing.samples.size(), 180'000);
  EXPECT_TRUE(std::ranges::is_sorted(
      std::array{timing.min, timing.p50, timing.p90, timing.p99, timing.max}));
  EXPECT_LE(time_calls([] {}, {.iterations = 4, .rate = 200}).calls_per_second, 200);
}

TEST(Timing, SeesASlowTailAndADrift) {
  int call = 0;
  const auto slow_from = [&](int first) {
    call = 0;
    return time_calls(
        [&] { std::this_thread::sleep_for(std::chrono::milliseconds(call++ >= first ? 20 : 0)); },
        {.iterations = 20});
  };
  const Timing timing = slow_from(17);
  EXPECT_GE(timing.p90, 20'000);
  EXPECT_TRUE(timing.is_noisy());
}

TEST(Timing, PassesOnWhatTheCallThrows) {
  std::atomic<int> calls = 0;
  const auto call = [&] {
    if (++calls == 50) fail(ErrorKind::kIo, "the fiftieth");
  };
  EXPECT_TRUE(fails(ErrorKind::kIo, "fiftieth",
                    [&] { time_calls(call, {.seconds = 1000, .callers = 2}); }));
}

TEST(Timing, AnIntervalIsStudents) {
  int round = 0;
  const TimeRatio ratio =
      alternate([&](const TimingOptions&) { return round++ % 2 == 0 ? 2.0 : 8.0; },
                [](const TimingOptions&) { return 1.0; }, {});
  // Twelve logarithms, each log 2 from their mean.
  EXPECT_NEAR(ratio.ratio, 4, 1e-9);
  EXPECT_NEAR(std::log(ratio.high / 4), 2.201 * std::log(2) / std::sqrt(11), 1e-9);
}

CacheWipePlan plan_for(std::string_view cpuinfo, const std::vector<std::string>& sizes) {
  const TemporaryFolder root;
  root.write("proc/cpuinfo", cat("processor\t: 0\n", cpuinfo));
  root.write("sys/devices/system/cpu/online", cat("0-", std::max<size_t>(sizes.size(), 1) - 1));
  for (size_t cpu = 0; cpu < sizes.size(); ++cpu) {
    const std::string folder = cat("sys/devices/system/cpu/cpu", cpu, "/");
    root.write(folder + "topology/thread_siblings_list", cat(cpu));
    for (const int level : {2, 3}) {
      const std::string cache = cat(folder, "cache/index", level - 2, "/");
      root.write(cache + "level", cat(level));
      root.write(cache + "type", "Unified");
      root.write(cache + "size", level == 2 ? "1024K" : sizes[cpu]);
      root.write(cache + "shared_cpu_list", cat(cpu));
    }
  }
  return plan_cache_wipe(root.path);
}

TEST(CacheWipe, CoversTheLargestClusterAndItsPrivateCaches) {
  const CacheWipePlan plan = plan_for("vendor_id\t: AuthenticAMD", {"32768K", "98304K"});
  EXPECT_FALSE(plan.is_assumed);
  EXPECT_GE(plan.bytes, 2 * (97 << 20));
}

TEST(CacheWipe, AssumesABoundWhereTheSizeIsMissingOrTooSmall) {
  for (const auto& [cpuinfo, family, least] : {std::tuple(+"CPU part\t: 0xd0c", +"Arm", 128),
                                               {"CPU part\t: 0xd03", "Cortex", 4},
                                               {"cpu\t\t: POWER9", "POWER", 120},
                                               {"vendor_id       : IBM/S390", "s390x", 960}}) {
    for (const CacheWipePlan& plan : {plan_for(cpuinfo, {}), plan_for(cpuinfo, {"512K"})}) {
      EXPECT_TRUE(plan.is_assumed);
      EXPECT_GE(plan.bytes, int64_t{least} << 20);
      EXPECT_TRUE(plan.reason.contains(family)) << plan.reason;
    }
  }
}

TEST(CacheWipe, MayBeFreedWhileOthersWipe) {
  if (plan_cache_wipe().bytes > 400 << 20) GTEST_SKIP() << "the buffer would be large";
  const std::vector<int> kept(1000, 7);
  std::thread other(wipe_cache);
  release_cache_wipe();
  wipe_cache();
  other.join();
  release_cache_wipe();
  EXPECT_EQ(std::ranges::count(kept, 7), 1000);
}

TEST(Differences, TreatSpecialValuesAsEqualOnlyToThemselves) {
  const Tensor expected = Tensor::of<float>({3, -4, NAN, INFINITY});
  const Difference gap = difference(Tensor::of<float>({4, -7, NAN, INFINITY}), expected);
  EXPECT_EQ(std::tuple(gap.largest, gap.mean, gap.mean_signed, gap.relative),
            std::tuple(3, 1, -0.5, 0.75));
  EXPECT_NEAR(gap.relative_norm, std::sqrt(10) / 5, 1e-12);
  EXPECT_EQ(difference(Tensor::of<float>({3, -4, 0, INFINITY}), expected).relative, HUGE_VAL);
  EXPECT_EQ(difference(Tensor::of<float>({3}), expected).relative, HUGE_VAL);
}

TEST(States, ACacheIsNotCopied) {
  GraphWriter graph;
  const std::string past = graph.input("past", kFloat32, {2, "known", 8});
  const std::string all =
      graph.op("Concat", {past, graph.input("x", kFloat32, {2, "fresh", 8})}, {{"axis", 1}});
  graph.outputs({graph.op("ReduceMax", {all}), all});
  const Model model = load(graph.model());
  Context context(model);
  context.bind_state("past", all, random_floats({2, 100, 8}, 1));
  int64_t copied = 0;
  std::set<const void*> homes;
  context.observe([&](const StepRun& run) {
    if (model.steps()[run.step].origin.starts_with("Concat")) copied += run.operands[0].size();
    if (run.step == 0) homes.insert(run.operands[0].raw_data());
  });
  for (int step = 0; step < 10; ++step) context.run({random_floats({2, 1, 8}, step)});
  EXPECT_EQ(copied, 10 * 16);
  EXPECT_EQ(homes.size(), 1);
  EXPECT_EQ(context.state("past").shape(), Extents({2, 110, 8}));
}

}  // namespace
}  // namespace corten::test
