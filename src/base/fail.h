// Building messages and throwing errors.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "corten/dtype.h"
#include "corten/error.h"

namespace corten {

inline std::string to_string(DType type) { return std::string(name_of(type)); }

// Joins text, numbers, and anything that has a to_string.
template <class... Parts>
std::string cat(const Parts&... parts) {
  std::string text;
  [[maybe_unused]] const auto append = [&]<class Part>(const Part& part) {
    if constexpr (std::is_convertible_v<Part, std::string_view>) {
      text += part;
    } else if constexpr (std::is_arithmetic_v<Part>) {
      text += std::to_string(part);
    } else {
      text += to_string(part);
    }
  };
  (append(parts), ...);
  return text;
}

template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    text += cat(first ? "" : separator, item);
    first = false;
  }
  return text;
}

// Shows the error to the handler, then throws it.
[[noreturn]] void raise_error(ErrorKind kind, std::string message);

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorKind kind, const Parts&... parts) {
  raise_error(kind, cat(parts...));
}

// A limit of 0 is none.
inline void expect_within_limit(std::string_view what, int64_t bytes, int64_t limit) {
  if (limit > 0 && bytes > limit) {
    fail(ErrorKind::kOutOfMemory, what, " would take ", bytes, " bytes, over the memory limit of ",
         limit);
  }
}

// Returns the ShapeError that `function` raises, if any. The handler sees it only if it is raised
// again.
std::optional<ShapeError> try_shapes(const std::function<void()>& function);
[[noreturn]] void raise_again(const ShapeError& error);

// While it lives, errors raised on this thread start with `describe()`. The innermost one speaks.
class ErrorScope {
 public:
  explicit ErrorScope(std::function<std::string()> describe);
  ErrorScope(const ErrorScope&) = delete;
  ErrorScope& operator=(const ErrorScope&) = delete;
  ~ErrorScope();

 private:
  friend void raise_error(ErrorKind kind, std::string message);

  std::function<std::string()> describe_;
  const ErrorScope* outer_;
};

}  // namespace corten
