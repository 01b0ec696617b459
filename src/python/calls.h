// Running a context on Python's values.
#pragma once

#include "python/arrays.h"

namespace corten::python {

std::string_view text_of(nb::handle name);

// As InferenceSession.run. It releases the interpreter's lock while the model runs.
nb::list call(Context& context, nb::handle output_names, const nb::dict& feeds);

}  // namespace corten::python
