// Each eager operation is a graph with every size symbolic, compiled once for its operands' types
// and ranks and kept by the device.
#pragma once

#include "corten/device.h"
#include "graph/builder.h"

namespace corten::ops {

using graph::Val;
using graph::Vals;

// `setting` is whatever else the graph depends on.
using Formula = Val (*)(const Vals& operands, int64_t setting);

// There are at most four operands.
Tensor apply(Formula formula, int64_t setting, std::initializer_list<Tensor> operands,
             const Device& device);

}  // namespace corten::ops
