// The commands. Each prints its result, or throws.
#pragma once

#include "base/fail.h"
#include "cli/picture.h"
#include "corten/bench.h"
#include "corten/corten.h"

namespace corten::cli {

struct ModelArguments {
  std::string path;
  std::vector<std::string> shapes;  // NAME=SIZES
  std::vector<std::string> max_shapes;
  std::vector<std::string> scalars;  // NAME=VALUE
  bool unoptimized = false;
  std::string precision = "f32";
  int64_t memory_limit = 0;

  ModelOptions options() const;
};

// What a model is called with.
struct CallArguments {
  std::vector<std::string> inputs;
  int threads = 0;
  PictureOptions picture;

  Workload workload(const ModelArguments& model) const;
};

struct RunArguments {
  std::string output;
  std::string labels;
  int top = 0;
  bool softmax = false;
};

struct BenchArguments {
  TimingOptions timing{.seconds = 3};
  std::string mode;
  int streams = 0;
  bool sweep = false;
  bool json = false;
  std::optional<std::string> other_model;
  std::optional<int> other_threads;
  std::optional<int> other_streams;
  std::optional<std::string> other_precision;
};

struct ProfileArguments {
  TimingOptions timing;
  std::string trace;
  std::string page;
  bool json = false;
};

struct CheckArguments {
  std::string data;
  std::optional<double> tolerance;
  bool json = false;
};

struct CompileArguments {
  std::string output;
  std::string samples;
  double max_error = 0;
  int threads = 0;
  PictureOptions picture;
};

inline constexpr std::array<std::pair<const char*, const char*>, 4> kConfigFlags = {{
    {"--aot-flags", "Compiler and linker flags for a program with `corten aot` objects"},
    {"--flags", "The same for a program that uses the whole C++ API"},
    {"--cflags", "Only the flags for compiling"},
    {"--prefix", "The folder for CMAKE_PREFIX_PATH"},
}};

void run(const ModelArguments& model, const CallArguments& call, const RunArguments& arguments);
void bench(const ModelArguments& model, const CallArguments& call, const BenchArguments& arguments);
void profile(const ModelArguments& model, const CallArguments& call,
             const ProfileArguments& arguments);
void check(const ModelArguments& model, const CallArguments& call, const CheckArguments& arguments);
void compile(const ModelArguments& model, const CompileArguments& arguments);
void inspect(const ModelArguments& model, bool verify);
void info(const std::optional<std::string>& sysroot, bool json);
void config(std::string_view flag);

}  // namespace corten::cli
