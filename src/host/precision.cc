#include "corten/precision.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "host/dot_products.h"

namespace corten {
namespace {

constexpr std::array<std::string_view, 3> kNames = {"f32", "bf16", "int8"};

}  // namespace

std::string_view name_of(Precision precision) { return kNames.at(static_cast<size_t>(precision)); }

Precision parse_precision(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) {
    fail(ErrorKind::kInvalidArgument, "unknown precision '", name, "'; expected ", join(kNames));
  }
  return static_cast<Precision>(found - kNames.begin());
}

bool has_fast_bfloat16() { return host::dot_products(best_capability()).bfloat16; }

}  // namespace corten
