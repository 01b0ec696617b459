// Descriptions for people.
#pragma once

#include <string>

#include "corten/topology.h"

#pragma GCC visibility push(default)
namespace corten {

std::string_view version();

// A drawing of the machine, and the thread count that it would get.
std::string describe(const Topology& topology);

// That for this machine, then the instruction set in use, the compiler and the build settings.
std::string show_config();

// The ONNX operators that Corten runs, such as "Conv" and "com.microsoft.Gelu".
std::vector<std::string> supported_operators();

// Such as "1.5 MiB".
std::string format_bytes(int64_t bytes);

}  // namespace corten
#pragma GCC visibility pop
