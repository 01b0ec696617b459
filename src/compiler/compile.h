// From a graph to a program.
#pragma once

#include "compiler/emit.h"
#include "compiler/passes.h"

namespace corten::compiler {

struct Settings {
  bool optimize = true;  // else each primitive runs as it was written
  PrecisionOf precision_of{};
  ReleaseSources release{};
};

Image compile(Graph& graph, const Settings& settings = {});

}  // namespace corten::compiler
