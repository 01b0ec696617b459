// Memory that comes straight from the kernel: mapped files and large blocks.
#pragma once

#include <filesystem>

#include "base/bytes.h"

namespace corten {

// A whole file, mapped read-only.
class MappedFile {
 public:
  struct Status {
    int64_t size = -1;
    int64_t modified = 0;  // in nanoseconds
  };

  explicit MappedFile(const std::filesystem::path& path, bool keep_open = false);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  Bytes bytes() const { return bytes_; }

  const Status& when_mapped() const { return when_mapped_; }

  // Of a file that was kept open, whatever has become of its name.
  Status status() const;

  // Stops counting the file's pages as this process's memory. They stay readable.
  void release_pages() const;

 private:
  Bytes bytes_;
  Status when_mapped_;
  int descriptor_ = -1;
};

inline constexpr size_t kHugePageBytes = size_t{2} << 20;

// Zeroed pages, huge where the size fills them; null on failure.
void* map_pages(size_t bytes);
// Has the kernel supply such pages now, before they are first written.
void populate_pages(std::byte* pages, size_t bytes);
void unmap_pages(void* pages, size_t bytes);

}  // namespace corten
