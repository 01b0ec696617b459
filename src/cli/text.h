// Small pieces of text from the command line and from files.
#pragma once

#include <string>
#include <string_view>

#include "corten/tensor.h"

namespace corten::cli {

// Without control characters, which a terminal would obey.
std::string printable(std::string_view text);

// Such as "1.25 ms".
std::string format_time(double microseconds);

// "1,3,224,224", "1x3x224x224" or "(1, 3)". "?" is -1.
Extents parse_sizes(std::string_view text);

}  // namespace corten::cli
