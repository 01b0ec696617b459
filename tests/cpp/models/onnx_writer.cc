// The field numbers are those of onnx.proto.
#include "onnx_writer.h"

#include <protozero/pbf_writer.hpp>
#include <random>

namespace corten::test {

using protozero::pbf_writer;

Tensor random_floats(const Extents& shape, uint32_t seed, float scale) {
  Tensor tensor = Tensor::zeros(DType::kFloat32, shape);
  std::mt19937 random(seed);
  for (float& value : tensor.values<float>()) {
    value = (static_cast<float>(random() >> 8) * 0x1p-23F - 1) * scale;
  }
  return tensor;
}

std::string GraphWriter::input(const std::string& name, DType type, const Declared& shape) {
  pbf_writer graph(bytes_);
  pbf_writer value(graph, 11);
  value.add_string(1, name);
  pbf_writer kind(value, 2);
  pbf_writer tensor(kind, 1);
  tensor.add_int32(1, static_cast<int>(type));
  std::string axes;
  for (const auto& size : shape) {
    pbf_writer list(axes);
    pbf_writer axis(list, 1);
    if (const auto* fixed = std::get_if<int64_t>(&size)) {
      axis.add_int64(1, *fixed);
    } else {
      axis.add_string(2, std::get<std::string>(size));
    }
  }
  tensor.add_message(2, axes);
  return name;
}

std::string GraphWriter::constant(const Tensor& tensor) {
  std::string name = fresh_name();
  const auto* first = static_cast<const std::byte*>(tensor.raw_data());
  std::vector<std::byte> raw(first, first + tensor.bytes());
  if (kBigEndian) reverse_each(raw, size_of(tensor.dtype()));
  pbf_writer graph(bytes_);
  pbf_writer stored(graph, 5);
  stored.add_packed_int64(1, tensor.shape().begin(), tensor.shape().end());
  stored.add_int32(2, static_cast<int>(tensor.dtype()));
  stored.add_string(8, name);
  stored.add_bytes(9, std::string(as_text(raw)));
  return name;
}

Names GraphWriter::op(const std::string& type, const Names& inputs,
                      const std::vector<Attribute>& attributes, int outputs) {
  pbf_writer graph(bytes_);
  pbf_writer node(graph, 1);
  Names names(outputs);
  for (const std::string& name : inputs) node.add_string(1, name);
  for (std::string& name : names) node.add_string(2, name = fresh_name());
  const size_t dot = type.rfind('.');
  node.add_string(4, type.substr(dot + 1));
  if (dot != std::string::npos) node.add_string(7, type.substr(0, dot));
  for (const auto& [name, value] : attributes) {
    pbf_writer attribute(node, 5);
    attribute.add_string(1, name);
    constexpr std::array kTypeCodes = {2, 1, 7, 3, 5};
    attribute.add_int32(20, kTypeCodes.at(value.index()));
    if (const auto* integer = std::get_if<int>(&value)) attribute.add_int64(3, *integer);
    if (const auto* real = std::get_if<float>(&value)) attribute.add_float(2, *real);
    if (const auto* list = std::get_if<Ints>(&value)) {
      attribute.add_packed_int64(8, list->begin(), list->end());
    }
    if (const auto* text = std::get_if<std::string>(&value)) attribute.add_string(4, *text);
    if (const auto* nested = std::get_if<const GraphWriter*>(&value)) {
      attribute.add_message(6, (*nested)->bytes_);
    }
  }
  return names;
}

void GraphWriter::outputs(const Names& names) {
  pbf_writer graph(bytes_);
  for (const std::string& name : names) pbf_writer(graph, 12).add_string(1, name);
}

std::string GraphWriter::model(int opset) const {
  std::string file;
  pbf_writer model(file);
  model.add_int64(1, 9);
  model.add_message(7, bytes_);
  pbf_writer(model, 8).add_int64(2, opset);
  return file;
}

}  // namespace corten::test
