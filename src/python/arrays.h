// Between Python's arrays and tensors.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "corten/model.h"

namespace corten::python {

namespace nb = nanobind;

using InputArray = nb::ndarray<nb::ro, nb::device::cpu>;

// An array keeps its own type and is not copied. Lists and numbers take the input's type. The view
// is valid while `held` is.
Tensor view_of(nb::handle value, const TensorInfo& input, InputArray& held);

// Shares the tensor's memory, and keeps it alive.
nb::object to_numpy(const Tensor& tensor);

}  // namespace corten::python
