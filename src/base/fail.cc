#include "base/fail.h"

#include <memory>
#include <mutex>
#include <utility>

namespace corten {
namespace {

thread_local const ErrorScope* innermost_scope = nullptr;
thread_local bool is_trying_shapes = false;

std::mutex handler_mutex;

ErrorHandler& installed_handler() {
  static auto* handler = new ErrorHandler;  // never destroyed: threads may fail during exit
  return *handler;
}

template <class Thrown>
[[noreturn]] void report_and_throw(const Thrown& error) {
  std::unique_lock lock(handler_mutex);
  const ErrorHandler handler = installed_handler();
  lock.unlock();
  if (handler) handler(error);
  throw error;
}

}  // namespace

ErrorHandler set_error_handler(ErrorHandler handler) {
  const std::lock_guard lock(handler_mutex);
  return std::exchange(installed_handler(), std::move(handler));
}

std::optional<ShapeError> try_shapes(const std::function<void()>& function) {
  const auto restore = [outer = std::exchange(is_trying_shapes, true)](bool* flag) {
    *flag = outer;
  };
  const std::unique_ptr<bool, decltype(restore)> restorer(&is_trying_shapes, restore);
  try {
    function();
    return std::nullopt;
  } catch (const ShapeError& error) {
    return error;
  }
}

void raise_again(const ShapeError& error) {
  if (is_trying_shapes) throw error;
  report_and_throw(error);
}

void raise_error(ErrorKind kind, std::string message) {
  if (innermost_scope != nullptr) message = cat(innermost_scope->describe_(), ": ", message);
  if (kind == ErrorKind::kShape) raise_again(ShapeError(message));
  report_and_throw(Error(kind, message));
}

ErrorScope::ErrorScope(std::function<std::string()> describe)
    : describe_(std::move(describe)), outer_(std::exchange(innermost_scope, this)) {}

ErrorScope::~ErrorScope() { innermost_scope = outer_; }

}  // namespace corten
