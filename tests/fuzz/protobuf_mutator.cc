// Changes one field of a message, and keeps the lengths of those around it right.
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "fuzz.h"

namespace corten::fuzz {
namespace {

using Wire = protozero::pbf_wire_type;

struct Field {
  uint32_t tag = 0;
  Wire wire = Wire::length_delimited;
  uint64_t number = 0;
  std::string bytes;
  std::vector<Field> fields;  // if the bytes are a message
};

void split(Field& parent, int depth) try {
  for (protozero::pbf_reader reader(parent.bytes); depth < 20 && reader.next();) {
    Field& field = parent.fields.emplace_back(Field{reader.tag(), reader.wire_type(), 0, {}, {}});
    if (field.tag > 25 || field.wire == Wire::fixed64) throw protozero::invalid_tag_exception();
    if (field.wire == Wire::length_delimited) {
      field.bytes = reader.get_string();
      split(field, depth + 1);
    } else {
      field.number = field.wire == Wire::varint ? reader.get_uint64() : reader.get_fixed32();
    }
  }
} catch (const protozero::exception&) {
  parent.fields.clear();
}

std::string joined(const Field& parent) {
  if (parent.fields.empty()) return parent.bytes;
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const Field& field : parent.fields) {
    if (field.wire == Wire::varint) writer.add_uint64(field.tag, field.number);
    if (field.wire == Wire::fixed32) writer.add_fixed32(field.tag, field.number);
    if (field.wire == Wire::length_delimited) writer.add_string(field.tag, joined(field));
  }
  return bytes;
}

void collect(Field& parent, std::vector<Field*>& all) {
  for (Field& field : parent.fields) {
    all.push_back(&field);
    collect(field, all);
  }
}

void change(Field& field, const std::vector<Field*>& all, std::mt19937& random) {
  constexpr std::array<int64_t, 10> kNumbers = {
      0, 1, 2, -1, -2, 1000, INT32_MAX, int64_t{1} << 40, INT64_MAX, INT64_MIN};
  static const std::vector<std::string> operators = supported_operators();
  const int64_t number = random() % 2 == 0 ? kNumbers[random() % kNumbers.size()] : random() % 27;
  const Field* other = all[random() % all.size()];
  for (int tries = 0; tries < 20 && (other->tag != field.tag || other->wire != field.wire);
       ++tries) {
    other = all[random() % all.size()];
  }

  if (field.wire != Wire::length_delimited) {
    field.number =
        field.wire == Wire::varint
            ? number
            : std::bit_cast<uint32_t>(random() % 8 == 0 ? NAN : static_cast<float>(number));
  } else if (!field.fields.empty()) {
    const auto place = field.fields.begin() + static_cast<int64_t>(random() % field.fields.size());
    random() % 2 == 0 ? field.fields.erase(place)
                      : field.fields.insert(place, Field(random() % 2 == 0 ? *place : *other));
  } else if (field.tag == 4 && random() % 2 == 0) {  // a node's operator
    field.bytes = operators[random() % operators.size()];
    field.bytes.erase(0, field.bytes.rfind('.') + 1);
  } else if (field.bytes.size() >= 8 && random() % 2 == 0) {
    std::memcpy(&field.bytes[random() % (field.bytes.size() / 8) * 8], &number, 8);
  } else if (random() % 2 == 0) {
    field.bytes = other->bytes;
  } else if (!field.bytes.empty()) {
    LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(field.bytes.data()), field.bytes.size(),
                     field.bytes.size());
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  std::mt19937 random(seed);
  Field model;
  model.bytes.assign(data, data + size);
  split(model, 0);
  std::vector<Field*> all;
  collect(model, all);
  if (all.empty()) return LLVMFuzzerMutate(data, size, max_size);
  change(*all[random() % all.size()], all, random);
  const std::string bytes = joined(model);
  return bytes.size() <= max_size ? std::ranges::copy(bytes, data).out - data : size;
}

}  // namespace corten::fuzz
