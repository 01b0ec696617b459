#include "python/arrays.h"

#include "base/fail.h"
#include "base/small_types.h"

namespace corten::python {
namespace {

using Code = nb::dlpack::dtype_code;

constexpr std::array<std::pair<DType, Code>, 13> kCodes = {{
    {DType::kFloat32, Code::Float},
    {DType::kInt64, Code::Int},
    {DType::kInt32, Code::Int},
    {DType::kBool, Code::Bool},
    {DType::kFloat64, Code::Float},
    {DType::kFloat16, Code::Float},
    {DType::kBFloat16, Code::Bfloat},
    {DType::kInt8, Code::Int},
    {DType::kInt16, Code::Int},
    {DType::kUInt8, Code::UInt},
    {DType::kUInt16, Code::UInt},
    {DType::kUInt32, Code::UInt},
    {DType::kUInt64, Code::UInt},
}};

nb::dlpack::dtype dlpack_type(const std::pair<DType, Code>& entry) {
  return {static_cast<uint8_t>(entry.second), static_cast<uint8_t>(8 * size_of(entry.first)), 1};
}

const std::pair<DType, Code>* find_type(const InputArray& array) {
  return std::ranges::find(kCodes, array.dtype(), dlpack_type);
}

bool try_array(nb::handle value, InputArray& array) {
  return nb::try_cast(value, array, false) && array.is_valid() && find_type(array) != kCodes.end();
}

}  // namespace

Tensor view_of(nb::handle value, const TensorInfo& input, InputArray& held) {
  const bool is_plain = try_array(value, held);
  if (!is_plain) {
    held = nb::cast<InputArray>(nb::module_::import_("corten._arrays")
                                    .attr("to_array")(value, nb::str(input.name.c_str()),
                                                      nb::str(cat(input.dtype).c_str()),
                                                      nb::str(cat(input).c_str())));
  }
  const size_t rank = held.ndim();
  return {is_plain ? find_type(held)->first : input.dtype, const_cast<void*>(held.data()),
          Extents(std::span(held.shape_ptr(), rank)), Extents(std::span(held.stride_ptr(), rank))};
}

nb::object to_numpy(const Tensor& tensor) {
  if (const DType type = tensor.dtype(); type == DType::kBFloat16 || is_small(type)) {
    const Tensor bits(is_small(type) ? DType::kUInt8 : DType::kUInt16, tensor.raw_data(),
                      tensor.shape(), tensor.owner());
    return nb::module_::import_("corten._arrays")
        .attr("from_bits")(to_numpy(bits), nb::str(cat(type).c_str()));
  }
  std::array<size_t, kMaxRank> shape{};
  std::ranges::copy(tensor.shape(), shape.begin());
  auto* kept = new std::shared_ptr<void>(tensor.owner());
  const nb::capsule owner(
      kept, [](void* memory) noexcept { delete static_cast<std::shared_ptr<void>*>(memory); });
  const auto* entry = std::ranges::find(kCodes, tensor.dtype(), &std::pair<DType, Code>::first);
  void* data =
      tensor.size() > 0 ? tensor.raw_data() : kept;  // NumPy wants an address even for no elements
  return nb::ndarray<nb::numpy>(data, tensor.rank(), shape.data(), owner, nullptr,
                                dlpack_type(*entry))
      .cast();
}

}  // namespace corten::python
