#include "onnx/tensors.h"

#include <charconv>

#include "base/arithmetic.h"
#include "base/elements.h"
#include "base/small_types.h"

namespace corten::onnx {
namespace {

Bytes external_bytes(const TensorDef& tensor, size_t expected, const ReadExternal& read_external) {
  const auto field = [&](std::string_view key, size_t fallback) {
    const auto found = tensor.external.find(key);
    if (found == tensor.external.end()) return fallback;
    const std::string_view digits = found->second;
    size_t value = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
    if (error != std::errc() || end != digits.end()) {
      fail(ErrorKind::kInvalidModel, "tensor '", tensor.name, "' has the external ", key, " '",
           digits, "'");
    }
    return value;
  };
  const std::string_view location = tensor.external.at("location");
  const Bytes file = read_external(location);
  const size_t offset = field("offset", 0);
  const size_t length = field("length", expected);
  if (offset > file.size() || length > file.size() - offset) {
    fail(ErrorKind::kInvalidModel, "tensor '", tensor.name, "' needs ", length, " bytes at offset ",
         offset, " of '", location, "', which has only ", file.size());
  }
  return file.subspan(offset, length);
}

}  // namespace

DType dtype_of_code(int64_t code) {
  if (const auto type = dtype_from_code(code)) return *type;
  const char* name = code == 8 ? "string" : code == 14 || code == 15 ? "complex" : "unknown";
  fail(ErrorKind::kUnsupported, "the element type ", code, " (", name, ") is not supported");
}

Bytes elements_of(const TensorDef& tensor, const ReadExternal& read_external,
                  const std::function<std::span<std::byte>(size_t)>& make_room) {
  const DType type = dtype_of_code(tensor.type);
  const size_t element_size = size_of(type);
  int64_t bytes = size_of(type);
  for (const int64_t size : tensor.dims) {
    if (size < 0) fail(ErrorKind::kInvalidModel, "tensor '", tensor.name, "' has a negative size");
    bytes = checked_mul(bytes, size);
  }
  const int64_t count = bytes / size_of(type);
  if (bits_of(type) < 8) bytes = ceil_div(count, 8 / bits_of(type));
  std::optional<Bytes> raw;
  if (tensor.raw) raw = as_bytes(*tensor.raw);
  if (tensor.external.contains("location")) raw = external_bytes(tensor, bytes, read_external);
  const size_t stored = raw ? raw->size() : tensor.words.size() * element_size;
  if (stored != static_cast<size_t>(bytes)) {
    fail(ErrorKind::kInvalidModel, "tensor '", tensor.name, "', ", type, " [", join(tensor.dims),
         "], needs ", bytes, " bytes but has ", stored);
  }
  if (const int bits = bits_of(type); bits < 8) {  // the first element is in a byte's low bits
    const std::span<std::byte> elements = make_room(count);
    for (int64_t index = 0; index < count; ++index) {
      const int64_t at = index * bits / 8;
      const std::byte packed = raw ? (*raw)[at] : static_cast<std::byte>(tensor.words[at]);
      elements[index] = packed >> (index * bits % 8) & static_cast<std::byte>((1 << bits) - 1);
    }
    return elements;
  }
  if (raw && (!kBigEndian || element_size == 1)) return *raw;

  const std::span<std::byte> elements = make_room(stored);
  if (raw) {
    std::ranges::copy(*raw, elements.begin());
  } else {
    for (size_t index = 0; index < tensor.words.size(); ++index) {
      const uint64_t word = little_endian(tensor.words[index]);
      std::memcpy(&elements[index * element_size], &word, element_size);
    }
  }
  if (kBigEndian) reverse_each(elements, element_size);
  return elements;
}

Tensor read_tensor_file(Bytes file) {
  const TensorDef stored = parse_tensor(file);
  std::vector<std::byte> room;
  const Bytes elements = elements_of(
      stored,
      [](std::string_view) -> Bytes {
        fail(ErrorKind::kUnsupported, "a tensor file may not have external data");
      },
      [&](size_t bytes) { return std::span(room = std::vector<std::byte>(bytes)); });
  Tensor tensor = Tensor::zeros(dtype_of_code(stored.type), stored.dims);
  std::ranges::copy(elements, static_cast<std::byte*>(tensor.raw_data()));
  return tensor;
}

}  // namespace corten::onnx
