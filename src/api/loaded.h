// What a Model points to.
#pragma once

#include <optional>

#include "api/mapped_program.h"
#include "corten/model.h"
#include "runtime/program.h"

namespace corten {

struct Model::Loaded {
  // `storage` keeps `image` alive.
  Loaded(std::shared_ptr<const void> storage, Bytes image, ModelOptions options = {},
         bool precompiled = false);

  // To be called before the program is read, and after a result was computed from it.
  void expect_unchanged() const {
    if (mapped) mapped->expect_unchanged();
  }

  std::shared_ptr<const void> storage;
  std::optional<MappedProgram> mapped;
  runtime::Program program;
  ModelOptions options;
  bool precompiled;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
};

// Throws, listing the names, if there is no such port. `kind` is "input" or "output".
size_t index_in(const std::vector<TensorInfo>& ports, std::string_view name, std::string_view kind);

[[noreturn]] void refuse_missing_input(const TensorInfo& input);

}  // namespace corten
