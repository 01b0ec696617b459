// Finds attention among the primitives.
#pragma once

#include "compiler/rewrite.h"

namespace corten::compiler {

Rule attention_rule();

}  // namespace corten::compiler
