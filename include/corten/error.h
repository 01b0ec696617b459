// Every failure in Corten is a corten::Error, whose message names the cause.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>

#pragma GCC visibility push(default)
namespace corten {

enum class ErrorKind {
  kInvalidArgument,  // a wrong name, type, option or value from the caller
  kShape,            // sizes that do not fit together; thrown as ShapeError
  kInvalidModel,     // a damaged file, or one that breaks the ONNX rules
  kUnsupported,      // a valid model or request that Corten cannot serve
  kIo,
  kOutOfMemory,
  kInternal,   // a broken invariant: a bug in Corten or in a plugged-in part
  kCancelled,  // see Context::set_interrupt
};

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

class ShapeError : public Error {
 public:
  explicit ShapeError(const std::string& message) : Error(ErrorKind::kShape, message) {}
};

using ErrorHandler = std::function<void(const Error&)>;

// Installs a process-wide observer and returns the previous one. It sees each error once, on the
// failing thread, just before the error is thrown.
ErrorHandler set_error_handler(ErrorHandler handler);

}  // namespace corten
#pragma GCC visibility pop
