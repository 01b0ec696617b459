// Compiling a model once, into a file that starts at once or into an object file.
#pragma once

#include <optional>

#include "corten/model.h"

#pragma GCC visibility push(default)
namespace corten {

// Writes a compiled file, atomically. `source` is an ONNX file or another compiled one.
void compile(const std::filesystem::path& source, const std::filesystem::path& target,
             const ModelOptions& options = {});

// Reads all of a compiled file, and throws if a checksum fails or it is of another kind.
void verify_compiled_file(const std::filesystem::path& path);

struct AotOptions {
  std::string class_name;  // such as "demo::Mlp"
  ModelOptions model{};    // must fix or limit every dynamic axis
  std::string target{};    // x86_64, aarch64, ppc64le or s390x; empty for this machine's

  // Room for buffers whose size depends on data. Needed only if the shapes do not bound them.
  std::optional<int64_t> data_bytes{};
};

// Writes `stem`.h and `stem`.o, which link with the library corten_runtime.
void compile_ahead_of_time(const std::filesystem::path& source, const std::filesystem::path& stem,
                           const AotOptions& options);

}  // namespace corten
#pragma GCC visibility pop
