// The parts of the extension module.
#pragma once

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "python/calls.h"

namespace corten::python {

void define_sessions(nb::module_& module);
void define_tools(nb::module_& module);

}  // namespace corten::python
