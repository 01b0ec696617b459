#include "python/arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <nanobind/ndarray.h>
#include <numpy/arrayobject.h>

#include <cstring>

#include "base/fail.h"
#include "base/small_types.h"

namespace corten::python {
namespace {

using Code = nb::dlpack::dtype_code;

struct TypeNames {
  DType type;
  Code dlpack;
  int numpy;
};

constexpr std::array<TypeNames, 13> kTypes = {{
    {DType::kFloat32, Code::Float, NPY_FLOAT32},
    {DType::kInt64, Code::Int, NPY_INT64},
    {DType::kInt32, Code::Int, NPY_INT32},
    {DType::kBool, Code::Bool, NPY_BOOL},
    {DType::kFloat64, Code::Float, NPY_FLOAT64},
    {DType::kFloat16, Code::Float, NPY_FLOAT16},
    {DType::kBFloat16, Code::Bfloat, NPY_NOTYPE},
    {DType::kInt8, Code::Int, NPY_INT8},
    {DType::kInt16, Code::Int, NPY_INT16},
    {DType::kUInt8, Code::UInt, NPY_UINT8},
    {DType::kUInt16, Code::UInt, NPY_UINT16},
    {DType::kUInt32, Code::UInt, NPY_UINT32},
    {DType::kUInt64, Code::UInt, NPY_UINT64},
}};

// Each gives an undefined tensor for what it cannot view. `type` replaces the array's own.
Tensor view_numpy(nb::handle value, std::optional<DType> type = {}) {
  auto* array = reinterpret_cast<PyArrayObject*>(value.ptr());
  const auto* names = std::ranges::find(kTypes, PyArray_TYPE(array), &TypeNames::numpy);
  if (names == kTypes.end() || !PyArray_ISNOTSWAPPED(array)) return {};
  const Extents shape(std::span<const int64_t>(PyArray_DIMS(array), PyArray_NDIM(array)));
  if (PyArray_IS_C_CONTIGUOUS(array)) {
    return {type.value_or(names->type), PyArray_DATA(array), shape};
  }
  Extents strides;
  for (const int64_t bytes : std::span(PyArray_STRIDES(array), shape.size())) {
    if (bytes % size_of(names->type) != 0) return {};
    strides.push_back(bytes / size_of(names->type));
  }
  return {type.value_or(names->type), PyArray_DATA(array), shape, strides};
}

Tensor view_dlpack(nb::handle value) {
  using Array = nb::ndarray<nb::ro, nb::device::cpu>;
  const auto array = std::make_shared<Array>();
  if (!nb::try_cast(value, *array, false) || !array->is_valid()) return {};
  const auto* names = std::ranges::find(kTypes, array->dtype(), [](const TypeNames& entry) {
    return nb::dlpack::dtype{static_cast<uint8_t>(entry.dlpack),
                             static_cast<uint8_t>(8 * size_of(entry.type)), 1};
  });
  if (names == kTypes.end()) return {};
  return {names->type, const_cast<void*>(array->data()),
          Extents(std::span(array->shape_ptr(), array->ndim())),
          Extents(std::span(array->stride_ptr(), array->ndim())), array};
}

nb::object checked(PyObject* made) {
  if (made == nullptr) throw nb::python_error();
  return nb::steal(made);
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

Tensor view_of(nb::handle value, const TensorInfo& input, nb::object& held) {
  held = nb::borrow(value);
  Tensor view = PyArray_Check(value.ptr()) ? view_numpy(value) : view_dlpack(value);
  if (!view.defined()) {
    held = nb::module_::import_("corten._arrays")
               .attr("to_array")(value, nb::str(input.name.c_str()),
                                 nb::str(cat(input.dtype).c_str()), nb::str(cat(input).c_str()));
    view = view_numpy(held, input.dtype);
  }
  return view;
}

nb::object to_numpy(const Tensor& tensor) {
  if (const DType type = tensor.dtype(); type == DType::kBFloat16 || is_small(type)) {
    const Tensor bits(is_small(type) ? DType::kUInt8 : DType::kUInt16, tensor.raw_data(),
                      tensor.shape(), tensor.owner());
    return nb::module_::import_("corten._arrays")
        .attr("from_bits")(to_numpy(bits), nb::str(cat(type).c_str()));
  }
  // Copying this much is quicker than making an object to own it.
  constexpr int64_t kLargestCopied = 2048;
  const int type = std::ranges::find(kTypes, tensor.dtype(), &TypeNames::type)->numpy;
  void* const shared = tensor.bytes() > kLargestCopied ? tensor.raw_data() : nullptr;
  nb::object result =
      checked(PyArray_New(&PyArray_Type, tensor.rank(), tensor.shape().begin(), type, nullptr,
                          shared, 0, shared != nullptr ? NPY_ARRAY_CARRAY : 0, nullptr));
  auto* array = reinterpret_cast<PyArrayObject*>(result.ptr());
  if (shared == nullptr) {
    std::copy_n(static_cast<const char*>(tensor.raw_data()), tensor.bytes(), PyArray_BYTES(array));
    return result;
  }
  nb::capsule owner(new std::shared_ptr<void>(tensor.owner()), [](void* memory) noexcept {
    delete static_cast<std::shared_ptr<void>*>(memory);
  });
  if (PyArray_SetBaseObject(array, owner.release().ptr()) < 0) throw nb::python_error();
  return result;
}

}  // namespace corten::python
