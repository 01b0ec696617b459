#include "base/arithmetic.h"
#include "compiler/compile.h"
#include "runtime/executor.h"
#include "support.h"

namespace corten::test {
namespace {

using graph::Dim;

TEST(Dims, EqualExpressionsCompareEqual) {
  graph::DimPool pool;
  const Dim a = pool.symbol("a", {0, graph::kMaxAxisSize, 2});
  const Dim b = pool.symbol("b", {0, graph::kMaxAxisSize, 3});
  EXPECT_EQ((a + 1) * (b + 2) - a * b, 2 * a + b + 2);
  EXPECT_EQ(floor_div(a * b * 64, b * 16), 4 * a);
  EXPECT_EQ(floor_div(a + 2 - 3, 2), floor_div(a - 1, 2));
  EXPECT_EQ(min(a, INT64_MAX), a);
  EXPECT_EQ(max(a + b, a), a + b);
  EXPECT_EQ(equal(a, -1), 0);
  EXPECT_EQ(broadcast(broadcast(a, b), a), broadcast(b, a));
  EXPECT_EQ(broadcast(min(a, 512), a), a);
  EXPECT_NE(min(a, 512), a);
  EXPECT_EQ(to_string(floor_div(2 * a * b + 1, 3)), "floor_div(2*a*b+1, 3)");
}

// Simplification and the emitted code together, against plain integers.
TEST(Dims, RandomExpressionsKeepTheirValues) {
  for (uint32_t seed = 0; seed < 300; ++seed) {
    Random random(seed);
    graph::Graph graph;
    const Extents sizes = {random.between(0, 9), random.between(0, 9)};
    std::vector<std::pair<Dim, int64_t>> known;
    for (const int64_t size : sizes) {
      known.emplace_back(graph.dims.symbol("n", {0, random.pick({9L, graph::kMaxAxisSize}), 4}),
                         size);
    }
    graph.main.params = {graph.new_value(kFloat32, {known[0].first, known[1].first})};
    const auto choose = [&] {
      const int64_t constant = random.between(-4, 6);
      return random.between(0, 3) == 0 ? std::pair(Dim(constant), constant)
                                       : known[random.between(0, std::ssize(known) - 1)];
    };
    while (known.size() < 30) {
      const auto [a, x] = choose();
      const auto [b, y] = choose();
      const auto [c, z] = choose();
      const int64_t choice = random.between(0, 8);
      if (choice == 0) known.emplace_back(a + b, x + y);
      if (choice == 1) known.emplace_back(a - b, x - y);
      if (choice == 2 && std::abs(x * y) < 1000) known.emplace_back(a * b, x * y);
      if (choice == 3 && y != 0) {
        known.emplace_back(floor_div(a, b), static_cast<int64_t>(std::floor(1.0 * x / y)));
      }
      if (choice == 4) known.emplace_back(min(a, b), std::min(x, y));
      if (choice == 5) known.emplace_back(max(a, b), std::max(x, y));
      if (choice == 6) known.emplace_back(less(a, b), x < y);
      if (choice == 7) known.emplace_back(equal(a, b), x == y);
      if (choice == 8) known.emplace_back(select(less(a, b), b, c), x < y ? y : z);
    }
    std::vector<Dim> expressions;
    Ints expected;
    for (const auto& [dim, value] : known) {
      EXPECT_TRUE(dim.facts().low <= value && value <= dim.facts().high)
          << "seed " << seed << ": " << to_string(dim);
      expressions.push_back(dim);
      expected.push_back(value);
    }
    graph.main.results = {literal(graph, expressions, {30}).get()};
    graph.declared.inputs.resize(1);
    graph.declared.outputs.resize(1);

    const compiler::Image image = compiler::compile(graph);
    const runtime::Program program(image.bytes());
    runtime::Executor executor(program, {&kernels::full_catalog()});
    Ints got(30);
    executor.set_input(0, sizes, nullptr);
    executor.bind();
    executor.set_output(0, std::as_writable_bytes(std::span(got)));
    executor.run();
    EXPECT_EQ(got, expected) << "seed " << seed;
  }
}

TEST(Graphs, PrintOneLinePerNode) {
  graph::Graph graph;
  const graph::Val x = graph.new_value(kFloat32, {graph.dims.symbol("n", {0, 9, 1}), 3});
  graph.main.params = {x.get()};
  graph.main.results = {softmax(x * 2, -1).get()};
  EXPECT_EQ(to_string(graph),
            "(%0: float32[n, 3])\n"
            "%1: float32[n, 3] = map mul(%0, float32[])\n"
            "%2: float32[n, 3] = softmax(%1)\n"
            "return %2\n");
}

}  // namespace
}  // namespace corten::test
