// What GCC calls when an exception leaves a noexcept function. The C++ library's own copy would
// bring a second terminate handler with it. See Portable.cmake.
#include <cxxabi.h>

#include <exception>

extern "C" [[noreturn]] void __cxa_call_terminate(void* exception) noexcept {
  if (exception != nullptr) abi::__cxa_begin_catch(exception);
  std::terminate();
}
