// The extension module behind the Python package.
#include "python/module.h"

#include "corten/error.h"
#include "corten/info.h"

namespace corten::python {
namespace {

void translate_error(const std::exception_ptr& thrown, void* /*unused*/) {
  const auto raise = [](ErrorKind kind, const char* message) {
    // In the order of ErrorKind.
    static constexpr std::array kClasses = {"InvalidArgument", "ShapeError", "InvalidModel",
                                            "Unsupported",     "FileError",  "OutOfMemory",
                                            "Error",           "Cancelled"};
    const nb::object type =
        nb::module_::import_("corten.errors").attr(kClasses.at(static_cast<size_t>(kind)));
    PyErr_SetObject(type.ptr(), decode(message).ptr());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    raise(error.kind(), error.what());
  } catch (const std::bad_alloc&) {
    raise(ErrorKind::kOutOfMemory, "out of memory");
  }
}

void define_options(nb::module_& module) {
  using Shapes = std::map<std::string, std::vector<int64_t>>;
  nb::class_<ModelOptions>(module, "ModelOptions")
      .def("__init__",
           [](ModelOptions* self, const Shapes& shapes, bool optimize, std::string_view precision,
              int64_t memory_limit, const std::vector<std::string>& overridden) {
             new (self) ModelOptions{.shapes = {shapes.begin(), shapes.end()},
                                     .optimize = optimize,
                                     .precision = parse_precision(precision),
                                     .memory_limit = memory_limit,
                                     .overridden = {overridden.begin(), overridden.end()}};
           });
}

}  // namespace
}  // namespace corten::python

NB_MODULE(_corten, module) {
  namespace python = corten::python;
  python::import_numpy();
  nanobind::set_leak_warnings(false);  // the library prints nothing
  nanobind::register_exception_translator(python::translate_error);
  module.attr("version") = corten::version();
  python::define_options(module);
  python::define_sessions(module);
  python::define_tools(module);
}
