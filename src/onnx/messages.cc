// The field numbers are those of onnx.proto.
#include "onnx/messages.h"

#include <protozero/pbf_reader.hpp>

#include "base/fail.h"

namespace corten::onnx {
namespace {

using protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;

constexpr uint32_t number(uint32_t field) { return protozero::tag_and_type(field, Wire::varint); }
constexpr uint32_t block(uint32_t field) {
  return protozero::tag_and_type(field, Wire::length_delimited);
}
constexpr uint32_t four_bytes(uint32_t field) {
  return protozero::tag_and_type(field, Wire::fixed32);
}
constexpr uint32_t eight_bytes(uint32_t field) {
  return protozero::tag_and_type(field, Wire::fixed64);
}

std::string_view text(pbf_reader& reader) {
  const protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

std::string_view domain(pbf_reader& reader) {
  const std::string_view name = text(reader);
  return name == "ai.onnx" ? "" : name;
}

template <class Values, class Range>
void append(Values& values, const Range& range) {
  for (const auto value : range) values.push_back(value);
}

// The first field of a message with this tag and type, if any.
bool find(pbf_reader& reader, uint32_t wanted) {
  while (reader.next()) {
    if (reader.tag_and_type() == wanted) return true;
    reader.skip();
  }
  return false;
}

// Packed floats are the same bytes as raw data, so large weights need no copy.
template <class Word>
void read_packed_floats(pbf_reader& reader, TensorDef& tensor) {
  const std::string_view bytes = text(reader);
  if (!tensor.raw && tensor.words.empty()) {
    tensor.raw = bytes;
    return;
  }
  for (const std::string_view part : {tensor.raw.value_or(""), bytes}) {
    for (size_t at = 0; at + sizeof(Word) <= part.size(); at += sizeof(Word)) {
      tensor.words.push_back(little_endian(load<Word>(part.data() + at)));
    }
  }
  tensor.raw.reset();
}

TensorDef read_tensor(pbf_reader reader) {
  TensorDef tensor;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case number(1): tensor.dims.push_back(reader.get_int64()); break;
      case block(1): append(tensor.dims, reader.get_packed_int64()); break;
      case number(2): tensor.type = reader.get_int64(); break;
      case four_bytes(4): tensor.words.push_back(reader.get_fixed32()); break;
      case block(4): read_packed_floats<uint32_t>(reader, tensor); break;
      case number(5):
      case number(7):
      case number(11): tensor.words.push_back(reader.get_uint64()); break;
      case block(5):
      case block(7):
      case block(11): append(tensor.words, reader.get_packed_uint64()); break;
      case block(8): tensor.name = text(reader); break;
      case block(9): tensor.raw = text(reader); break;
      case eight_bytes(10): tensor.words.push_back(reader.get_fixed64()); break;
      case block(10): read_packed_floats<uint64_t>(reader, tensor); break;
      case block(13): {
        pbf_reader key = reader.get_message();
        pbf_reader value = key;
        if (find(key, block(1)) && find(value, block(2))) tensor.external[text(key)] = text(value);
        break;
      }
      default: reader.skip();
    }
  }
  return tensor;
}

ValueDef::Axis read_axis(pbf_reader reader) {
  ValueDef::Axis axis;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case number(1): axis.size = reader.get_int64(); break;
      case block(2): axis.name = text(reader); break;
      default: reader.skip();
    }
  }
  return axis;
}

ValueDef read_type(pbf_reader type) {
  const auto unwrap = [&](uint32_t field) {
    pbf_reader wrapper = type;
    if (!find(wrapper, block(field))) return false;
    wrapper = wrapper.get_message();
    type = find(wrapper, block(1)) ? wrapper.get_message() : pbf_reader();
    return true;
  };
  const bool is_optional = unwrap(9);
  const bool is_sequence = unwrap(4);
  ValueDef value;
  if (!find(type, block(1))) return value;
  value.kind = is_optional ? (is_sequence ? PortKind::kOptionalSequence : PortKind::kOptionalTensor)
                           : (is_sequence ? PortKind::kSequence : PortKind::kTensor);
  pbf_reader tensor = type.get_message();
  if (pbf_reader element = tensor; find(element, number(1))) value.type = element.get_int64();
  if (find(tensor, block(2))) {
    value.shape.emplace();
    for (pbf_reader shape = tensor.get_message(); find(shape, block(1));) {
      value.shape->push_back(read_axis(shape.get_message()));
    }
  }
  return value;
}

ValueDef read_value(pbf_reader reader) {
  pbf_reader type = reader;
  ValueDef value = find(type, block(2)) ? read_type(type.get_message()) : ValueDef();
  if (find(reader, block(1))) value.name = text(reader);
  return value;
}

GraphDef read_graph(pbf_reader reader, int depth);

AttributeDef read_attribute(pbf_reader reader, int depth) {
  constexpr int64_t kFloatType = 1;
  constexpr int64_t kIntType = 2;
  AttributeDef attribute;
  int64_t type = 0;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case block(1): attribute.name = text(reader); break;
      case four_bytes(2):
      case four_bytes(7): attribute.floats.push_back(reader.get_float()); break;
      case block(7): append(attribute.floats, reader.get_packed_float()); break;
      case number(3):
      case number(8): attribute.ints.push_back(reader.get_int64()); break;
      case block(8): append(attribute.ints, reader.get_packed_int64()); break;
      case block(4):
      case block(9): attribute.strings.push_back(text(reader)); break;
      case block(5): attribute.tensor = read_tensor(reader.get_message()); break;
      case block(6):
        attribute.graph = std::make_shared<GraphDef>(read_graph(reader.get_message(), depth + 1));
        break;
      case block(14): attribute.type = read_type(reader.get_message()); break;
      case block(21): attribute.reference = text(reader); break;
      case number(20): type = reader.get_int64(); break;
      default: reader.skip();
    }
  }
  // Writers that use proto3 leave out a zero.
  if (type == kFloatType && attribute.floats.empty()) attribute.floats = {0};
  if (type == kIntType && attribute.ints.empty()) attribute.ints = {0};
  return attribute;
}

NodeDef read_node(pbf_reader reader, int depth) {
  NodeDef node;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case block(1): node.inputs.push_back(text(reader)); break;
      case block(2): node.outputs.push_back(text(reader)); break;
      case block(3): node.name = text(reader); break;
      case block(4): node.op_type = text(reader); break;
      case block(5): node.attributes.push_back(read_attribute(reader.get_message(), depth)); break;
      case block(8): node.overload = text(reader); break;
      case block(7): node.domain = domain(reader); break;
      default: reader.skip();
    }
  }
  return node;
}

GraphDef read_graph(pbf_reader reader, int depth) {
  if (depth > kMaxNesting) {
    fail(ErrorKind::kUnsupported, "graphs are nested more than ", kMaxNesting, " deep");
  }
  GraphDef graph;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case block(1): graph.nodes.push_back(read_node(reader.get_message(), depth)); break;
      case block(2): graph.name = text(reader); break;
      case block(10): graph.description = text(reader); break;
      case block(5): graph.initializers.push_back(read_tensor(reader.get_message())); break;
      case block(11): graph.inputs.push_back(read_value(reader.get_message())); break;
      case block(12): graph.outputs.push_back(read_value(reader.get_message())); break;
      case block(15): fail(ErrorKind::kUnsupported, "sparse initializers are not supported");
      default: reader.skip();
    }
  }
  return graph;
}

void read_opset(pbf_reader name, Opsets& opsets) {
  pbf_reader version = name;
  opsets[find(name, block(1)) ? domain(name) : ""] =
      find(version, number(2)) ? version.get_int64() : 0;
}

void read_function(pbf_reader reader, ModelDef& model) {
  FunctionKey key;
  FunctionDef function;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case block(1): key[1] = text(reader); break;
      case block(4): function.body.inputs.emplace_back().name = text(reader); break;
      case block(5): function.body.outputs.emplace_back().name = text(reader); break;
      case block(7): function.body.nodes.push_back(read_node(reader.get_message(), 0)); break;
      case block(9): read_opset(reader.get_message(), function.opsets); break;
      case block(10): key[0] = domain(reader); break;
      case block(11): function.defaults.push_back(read_attribute(reader.get_message(), 0)); break;
      case block(13): key[2] = text(reader); break;
      default: reader.skip();
    }
  }
  model.functions[key] = std::move(function);
}

ModelDef read_model(pbf_reader reader) {
  ModelDef model;
  bool has_graph = false;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case number(1): model.ir_version = reader.get_int64(); break;
      case block(2): model.fields["producer_name"] = text(reader); break;
      case block(3): model.fields["producer_version"] = text(reader); break;
      case block(4): model.fields["domain"] = text(reader); break;
      case number(5): model.fields["model_version"] = cat(reader.get_int64()); break;
      case block(6): model.fields["doc_string"] = text(reader); break;
      case block(7):
        model.graph = read_graph(reader.get_message(), 0);
        model.fields["graph.name"] = model.graph.name;
        model.fields["graph.doc_string"] = model.graph.description;
        has_graph = true;
        break;
      case block(8): read_opset(reader.get_message(), model.opsets); break;
      case block(14): {
        pbf_reader key = reader.get_message();
        pbf_reader value = key;
        if (find(key, block(1))) {
          model.properties[cat(text(key))] = find(value, block(2)) ? text(value) : "";
        }
        break;
      }
      case block(25): read_function(reader.get_message(), model); break;
      default: reader.skip();
    }
  }
  std::erase_if(model.fields, [](const auto& field) { return field.second.empty(); });
  if (!has_graph || model.opsets.empty()) {
    fail(ErrorKind::kInvalidModel, "expected an ONNX model, but found no ",
         has_graph ? "opset" : "graph", "; the file is cut short or of another kind");
  }
  return model;
}

// What people most often pass by mistake.
std::string_view other_kind_of_file(std::string_view file) {
  if (file.empty()) return "an empty file";
  if (file.starts_with("version https://git-lfs")) return "a Git LFS pointer; run `git lfs pull`";
  if (file.starts_with("PK\3\4")) {
    return "a zip archive, such as a PyTorch checkpoint; export it to ONNX";
  }
  if (file.starts_with("<!DOCTYPE") || file.starts_with("<!doctype")) return "a web page";
  if (file.starts_with("\x80\x02\x8a\x0a")) return "a PyTorch checkpoint; export it to ONNX";
  if (file.starts_with("GGUF")) return "a GGUF file";
  if (file.size() > 10 && file.substr(5, 5) == std::string_view("\0\0\0{\"", 5)) {
    return "a safetensors file, which holds weights and no graph; export the model to ONNX";
  }
  return {};
}

template <class Read>
auto parse(Bytes file, std::string_view what, const Read& read) {
  if (const auto kind = other_kind_of_file(as_text(file)); !kind.empty()) {
    fail(ErrorKind::kInvalidModel, "expected an ONNX ", what, ", but found ", kind);
  }
  try {
    return read(pbf_reader(as_text(file).data(), file.size()));
  } catch (const protozero::end_of_buffer_exception&) {
    fail(ErrorKind::kInvalidModel, "expected an ONNX ", what,
         ", but a field runs past its end; the file is cut short, damaged or of another kind");
  } catch (const protozero::exception&) {
    fail(ErrorKind::kInvalidModel, "expected an ONNX ", what,
         ", but found invalid protobuf; the file is damaged or of another kind");
  }
}

}  // namespace

ModelDef parse_model(Bytes file) { return parse(file, "model", read_model); }
TensorDef parse_tensor(Bytes file) { return parse(file, "tensor", read_tensor); }

}  // namespace corten::onnx
