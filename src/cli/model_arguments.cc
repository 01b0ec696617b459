#include <charconv>

#include "base/fail.h"
#include "cli/commands.h"
#include "cli/text.h"

namespace corten::cli {
namespace {

// The name is empty if there is none. A name may itself hold '='.
std::pair<std::string, std::string_view> split_assignment(std::string_view text) {
  const size_t sign = text.rfind('=');
  if (sign == std::string_view::npos) return {"", text};
  return {std::string(text.substr(0, sign)), text.substr(sign + 1)};
}

std::map<std::string, Extents> parse_shapes(const std::vector<std::string>& assignments) {
  std::map<std::string, Extents> shapes;
  for (const std::string& assignment : assignments) {
    const auto [name, sizes] = split_assignment(assignment);
    shapes[name] = parse_sizes(sizes);
  }
  return shapes;
}

}  // namespace

ModelOptions ModelArguments::options() const {
  ModelOptions options{parse_shapes(shapes), parse_shapes(max_shapes),   {},
                       !unoptimized,         parse_precision(precision), {},
                       memory_limit};
  for (const std::string& assignment : scalars) {
    auto [name, text] = split_assignment(assignment);
    if (text == "true" || text == "false") text = text == "true" ? "1" : "0";
    const auto [end, error] = std::from_chars(text.begin(), text.end(), options.scalars[name]);
    if (error != std::errc() || end != text.end()) {
      fail(ErrorKind::kInvalidArgument, "cannot read '", assignment, "'; expected NAME=NUMBER");
    }
  }
  return options;
}

}  // namespace corten::cli
