#include "api/compiled_file.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "base/atomic_file.h"
#include "runtime/build_id.h"
#include "runtime/program.h"

namespace corten {
namespace {

constexpr std::string_view kMagic =
    "\x89"
    "CORTEN\n";
constexpr uint64_t kVersion = 1;

// After the magic, as little-endian words.
enum HeaderWord : uint8_t {
  kVersionWord = 1,
  kFileSize,
  kIndexOffset,
  kIndexChecksum,
  kFirstZeroWord,
  kHeaderWords = 8
};
constexpr size_t kHeaderBytes = CompiledFile::kHeaderBytes;

// The fields of the index, which is a protobuf message.
enum Field : uint8_t {
  kBodyChecksum = 1,
  kBuild,
  kProgram,
  kSourceFile,
  kShape,
  kMaxShape,
  kScalar,
  kUnoptimized,
  kPrecision,
  kLayerPrecision,
  kOverridden
};
enum EntryField : uint8_t { kName = 1, kValues };

uint64_t checksum(std::span<const Bytes> pieces) {
  XXH64_state_t state;
  XXH64_reset(&state, 0);
  for (const Bytes piece : pieces) XXH64_update(&state, piece.data(), piece.size());
  return XXH64_digest(&state);
}

uint64_t checksum(Bytes bytes) { return checksum(std::span(&bytes, 1)); }

// A program's words are in the order of the machine that prepared it, and it has bfloat16 only if
// that machine gained from it.
std::string own_build(const ModelOptions& options) {
  return cat(runtime::build_id(), kBigEndian ? " big-endian" : " little-endian",
             options.asks_for(Precision::kBFloat16) && has_fast_bfloat16() ? " bf16" : "");
}

[[noreturn]] void refuse(std::string_view part) {
  fail(ErrorKind::kInvalidModel, "the compiled file is damaged: ", part);
}

// One from a later release is taken as float32.
Precision precision_from(uint64_t code) {
  return code <= static_cast<uint64_t>(Precision::kInt8) ? static_cast<Precision>(code)
                                                         : Precision::kFloat32;
}

// Each field of the index has a name and a list of words.
struct Entry {
  std::string_view name;
  std::vector<uint64_t> values;
};

Entry read_entry(protozero::pbf_reader reader) {
  Entry entry;
  while (reader.next()) {
    const bool is_block = reader.wire_type() == protozero::pbf_wire_type::length_delimited;
    if (is_block && reader.tag() == kName) {
      const protozero::data_view name = reader.get_view();
      entry.name = {name.data(), name.size()};
    } else if (is_block && reader.tag() == kValues) {
      for (const uint64_t value : reader.get_packed_uint64()) entry.values.push_back(value);
    } else {
      reader.skip();
    }
  }
  return entry;
}

class IndexWriter {
 public:
  template <class Values>
  void add(Field field, std::string_view name, const Values& values) {
    std::string entry;
    protozero::pbf_writer writer(entry);
    writer.add_string(kName, name.data(), name.size());
    writer.add_packed_uint64(kValues, values.begin(), values.end());
    protozero::pbf_writer(bytes).add_message(field, entry);
  }
  void add(Field field, std::string_view name, std::initializer_list<uint64_t> values) {
    add(field, name, std::vector(values));
  }

  std::string bytes;
};

// Lays out the body: the program, then whatever of the source is not already in it.
class BodyWriter {
 public:
  explicit BodyWriter(const compiler::Image& image) : constants_(image.constants) {
    std::ranges::sort(constants_, std::less(), &compiler::StoredConstant::source);
    append(image.bytes());
  }

  // The offsets and sizes of the extents that make up `file`.
  std::vector<uint64_t> add_source(Bytes file) {
    constexpr int64_t kSmallestShared = 256;
    std::vector<uint64_t> extents;
    const auto store = [&](Bytes part) {
      extents.insert(extents.end(), {append(part), part.size()});
    };
    for (const compiler::StoredConstant& constant : constants_) {
      const auto gap =
          reinterpret_cast<uintptr_t>(constant.source) - reinterpret_cast<uintptr_t>(file.data());
      if (constant.bytes < kSmallestShared || gap > file.size() ||
          file.size() - gap < static_cast<size_t>(constant.bytes)) {
        continue;
      }
      store(file.first(gap));
      extents.insert(extents.end(),
                     {kHeaderBytes + constant.offset, static_cast<uint64_t>(constant.bytes)});
      file = file.subspan(gap + constant.bytes);
    }
    store(file);
    return extents;
  }

  std::vector<Bytes> pieces;
  uint64_t end = kHeaderBytes;

 private:
  uint64_t append(Bytes piece) {
    pieces.push_back(piece);
    return std::exchange(end, end + piece.size());
  }

  std::vector<compiler::StoredConstant> constants_;
};

}  // namespace

bool is_compiled_file(Bytes file) { return as_text(file).starts_with(kMagic); }

CompiledFile::CompiledFile(Bytes file) : file_(file) {
  const auto truncated = [&](const auto&... expected) {
    fail(ErrorKind::kInvalidModel, "the compiled file is truncated: it has ", file.size(),
         expected..., " bytes");
  };
  if (file.size() < kHeaderBytes) truncated();
  const auto word = [&](HeaderWord index) {
    return little_endian(load<uint64_t>(file.data() + index * sizeof(uint64_t)));
  };
  if (word(kVersionWord) != kVersion) {
    fail(ErrorKind::kUnsupported, "the compiled file has format version ", word(kVersionWord),
         ", and this release reads version ", kVersion, "; it is from a later release, or damaged");
  }
  if (word(kFileSize) > file.size()) truncated(" of its ", word(kFileSize));
  if (word(kFileSize) < file.size()) refuse("it is longer than its header says");
  if (word(kIndexOffset) < kHeaderBytes || word(kIndexOffset) > file.size()) {
    refuse("its header is not valid");
  }
  if (as_text(file.first(kHeaderBytes)).find_last_not_of('\0') >=
      kFirstZeroWord * sizeof(uint64_t)) {
    refuse("its header is not valid");
  }
  body_ = file.first(word(kIndexOffset)).subspan(kHeaderBytes);
  const Bytes index = file.subspan(word(kIndexOffset));
  if (checksum(index) != word(kIndexChecksum)) refuse("its index fails its checksum");
  try {
    read_index(index);
  } catch (const protozero::exception&) {
    refuse("its index is not valid");
  }
}

Bytes CompiledFile::extent(uint64_t offset, uint64_t size) const {
  if (offset > file_.size() || size > file_.size() - offset) refuse("its index points outside it");
  return file_.subspan(offset, size);
}

void CompiledFile::read_index(Bytes index) {
  for (protozero::pbf_reader reader(as_text(index).data(), index.size()); reader.next();) {
    if (reader.wire_type() != protozero::pbf_wire_type::length_delimited) {
      refuse("its index is not valid");
    }
    const uint32_t field = reader.tag();
    const Entry entry = read_entry(reader.get_message());
    const std::string name(entry.name);
    const auto value = [&](size_t at) {
      if (at >= entry.values.size()) refuse("its index is not valid");
      return entry.values[at];
    };
    const std::vector<int64_t> sizes(entry.values.begin(), entry.values.end());
    switch (field) {
      case kBodyChecksum: body_checksum_ = value(0); break;
      case kBuild: build_ = entry.name; break;
      case kProgram:
        program_ = extent(value(0), value(1));
        table_bytes_ = std::min<uint64_t>(value(2), program_.size());
        table_checksum_ = value(3);
        break;
      case kSourceFile:
        sources_[name] = {};
        for (size_t at = 0; at < entry.values.size(); at += 2) {
          sources_[name].push_back(extent(value(at), value(at + 1)));
        }
        break;
      case kShape: options_.shapes[name] = sizes; break;
      case kMaxShape: options_.max_shapes[name] = sizes; break;
      case kScalar: options_.scalars[name] = std::bit_cast<double>(value(0)); break;
      case kUnoptimized: options_.optimize = false; break;
      case kPrecision: options_.precision = precision_from(value(0)); break;
      case kLayerPrecision: options_.layer_precisions[name] = precision_from(value(0)); break;
      case kOverridden: options_.overridden.insert(name); break;
      default: break;  // from a later release, and safe to ignore
    }
  }
}

std::optional<Bytes> CompiledFile::program() const {
  if (build_ != own_build(options_)) return std::nullopt;
  if (checksum(program_.first(table_bytes_)) != table_checksum_) {
    refuse("its program's tables fail their checksum");
  }
  return program_;
}

void CompiledFile::verify() const {
  if (checksum(body_) != body_checksum_) refuse("its weights fail their checksum");
}

Source CompiledFile::source(const ModelOptions& options) const {
  verify();
  std::map<std::string, std::vector<std::byte>> files;
  size_t total = 0;
  for (const auto& [name, extents] : sources_) {
    size_t size = 0;
    for (const Bytes part : extents) size += part.size();
    total += size;
    if (total > file_.size()) refuse("its sources are larger than it is");
    std::vector<std::byte>& bytes = files[name];
    bytes.reserve(size);
    for (const Bytes part : extents) bytes.insert(bytes.end(), part.begin(), part.end());
  }
  return {std::move(files), options_with(options)};
}

ModelOptions CompiledFile::options_with(const ModelOptions& options) const {
  ModelOptions merged = options;
  merged.shapes.insert(options_.shapes.begin(), options_.shapes.end());
  merged.max_shapes.insert(options_.max_shapes.begin(), options_.max_shapes.end());
  merged.scalars.insert(options_.scalars.begin(), options_.scalars.end());
  merged.overridden.insert(options_.overridden.begin(), options_.overridden.end());
  merged.optimize = options.optimize && options_.optimize;
  if (options.precision == Precision::kFloat32) {
    merged.precision = options_.precision;
    merged.layer_precisions.insert(options_.layer_precisions.begin(),
                                   options_.layer_precisions.end());
  }
  return merged;
}

void write_compiled_file(const std::filesystem::path& path, const Source& source,
                         const compiler::Image& image) {
  const Bytes tables = runtime::Program(image.bytes()).tables();
  const ModelOptions& options = source.options();
  BodyWriter body(image);
  IndexWriter index;
  index.add(kBuild, own_build(options), {});
  index.add(kProgram, "", {kHeaderBytes, image.size, tables.size(), checksum(tables)});
  for (const auto& [name, bytes] : source.files()) {
    index.add(kSourceFile, name, body.add_source(bytes));
  }
  for (const auto& [name, shape] : options.shapes) index.add(kShape, name, shape);
  for (const auto& [name, shape] : options.max_shapes) index.add(kMaxShape, name, shape);
  for (const auto& [name, value] : options.scalars) {
    index.add(kScalar, name, {std::bit_cast<uint64_t>(value)});
  }
  if (!options.optimize) index.add(kUnoptimized, "", {});
  if (options.precision != Precision::kFloat32) {
    index.add(kPrecision, "", {static_cast<uint64_t>(options.precision)});
  }
  for (const auto& [name, precision] : options.layer_precisions) {
    index.add(kLayerPrecision, name, {static_cast<uint64_t>(precision)});
  }
  for (const std::string& name : options.overridden) index.add(kOverridden, name, {});
  index.add(kBodyChecksum, "", {checksum(body.pieces)});

  std::array<uint64_t, kHeaderWords> header{load<uint64_t>(kMagic.data())};
  header[kVersionWord] = little_endian(kVersion);
  header[kFileSize] = little_endian(body.end + index.bytes.size());
  header[kIndexOffset] = little_endian(body.end);
  header[kIndexChecksum] = little_endian(checksum(as_bytes(index.bytes)));
  body.pieces.insert(body.pieces.begin(), std::as_bytes(std::span(header)));
  body.pieces.push_back(as_bytes(index.bytes));
  write_atomically(path, body.pieces);
}

}  // namespace corten
