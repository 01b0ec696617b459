// A progress bar on the standard error, if that is a terminal.
#pragma once

#include <unistd.h>
#include <print>

#include "corten/timing.h"

namespace corten::cli {

class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  // It erases the bar when the work is done.
  Progress drawer(const char* title) {
    if (isatty(STDERR_FILENO) == 0) return {};
    return [this, title](double share) {
      constexpr int kWidth = 30;
      std::print(stderr, "\r{} [{:<{}}] {:3.0f}%", title,
                 std::string(static_cast<size_t>(share * kWidth), '#'), kWidth, 100 * share);
      is_shown_ = true;
      if (share >= 1) clear();
    };
  }

 private:
  void clear() {
    if (std::exchange(is_shown_, false)) std::fputs("\r\033[K", stderr);
  }

  bool is_shown_ = false;
};

}  // namespace corten::cli
