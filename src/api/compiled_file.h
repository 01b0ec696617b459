// The container of a .corten file. It is a stable format: see docs/compiled-files.md.
#pragma once

#include "api/source.h"

namespace corten {

bool is_compiled_file(Bytes file);

class CompiledFile {
 public:
  static constexpr size_t kHeaderBytes = 64;

  // Checks the header and the index.
  explicit CompiledFile(Bytes file);

  // The prepared program, its tables checked; nothing if another build prepared it.
  std::optional<Bytes> program() const;

  // Reads everything else, and checks it.
  void verify() const;

  // With `options` added to those that it was compiled with.
  ModelOptions options_with(const ModelOptions& options) const;
  Source source(const ModelOptions& options) const;

 private:
  Bytes extent(uint64_t offset, uint64_t size) const;
  void read_index(Bytes index);

  Bytes file_;
  Bytes body_;
  uint64_t body_checksum_ = 0;
  std::string_view build_;
  Bytes program_;
  uint64_t table_bytes_ = 0;
  uint64_t table_checksum_ = 0;
  std::map<std::string, std::vector<Bytes>> sources_;
  ModelOptions options_;
};

void write_compiled_file(const std::filesystem::path& path, const Source& source,
                         const compiler::Image& image);

}  // namespace corten
