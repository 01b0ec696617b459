#include "cli/text.h"

#include <charconv>
#include <format>

#include "base/fail.h"

namespace corten::cli {

std::string printable(std::string_view text) {
  std::string shown(text);
  std::ranges::replace_if(shown, [](unsigned char c) { return c < 0x20 || c == 0x7F; }, '?');
  return shown;
}

std::string format_time(double microseconds) {
  if (microseconds < 0.9995) return std::format("{:.0f} ns", 1000 * microseconds);
  if (microseconds < 999.5) return std::format("{:.3g} us", microseconds);
  return microseconds < 999'500 ? std::format("{:.3g} ms", microseconds / 1e3)
                                : std::format("{:.2f} s", microseconds / 1e6);
}

Extents parse_sizes(std::string_view text) {
  Extents sizes;
  constexpr std::string_view kBetween = ",xX ()[]L";
  for (const char* at = text.begin(); at != text.end();) {
    if (kBetween.contains(*at)) {
      ++at;
      continue;
    }
    int64_t size = -1;
    const auto [end, error] = std::from_chars(at, text.end(), size);
    if (error != std::errc() && *at != '?') {
      fail(ErrorKind::kInvalidArgument, "cannot read the sizes '", text,
           "'; expected a list such as 1,3,224,224");
    }
    sizes.push_back(size);
    at = *at == '?' ? at + 1 : end;
  }
  return sizes;
}

}  // namespace corten::cli
