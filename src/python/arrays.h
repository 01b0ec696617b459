// Between Python's arrays and tensors.
#pragma once

#include <nanobind/nanobind.h>

#include "corten/model.h"

namespace corten::python {

namespace nb = nanobind;

// Comes before the others.
void import_numpy();

// An array keeps its own type and is not copied. Lists and numbers take the input's type. The view
// is valid while `held` is, and the interpreter's lock must be held to destroy it.
Tensor view_of(nb::handle value, const TensorInfo& input, nb::object& held);

// The array is a copy of a small tensor, and keeps a large one's memory alive.
nb::object to_numpy(const Tensor& tensor);

}  // namespace corten::python
