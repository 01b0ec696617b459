// What the tools share.
#pragma once

#include <algorithm>
#include <vector>

#include "corten/check.h"
#include "corten/timing.h"

namespace corten::tools {

// There is at least one value.
template <class T>
T median(std::vector<T> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

// Reports one of `parts` equal parts of the work as its share of the whole.
inline Progress part_of(const Progress& whole, size_t part, size_t parts) {
  if (!whole) return {};
  return [=](double share) {
    whole((static_cast<double>(part) + share) / static_cast<double>(parts));
  };
}

}  // namespace corten::tools
