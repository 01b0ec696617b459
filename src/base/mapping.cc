#include "base/mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <system_error>

#include "base/arithmetic.h"

namespace corten {

namespace {

MappedFile::Status status_of(const struct stat& file) {
  return {file.st_size,
          file.st_mtim.tv_sec % (int64_t{1} << 33) * 1'000'000'000 + file.st_mtim.tv_nsec};
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path, bool keep_open) {
  // O_NONBLOCK, so that a named pipe is refused below instead of waited for.
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat status{};
  std::string problem;
  if (file < 0 || fstat(file, &status) != 0) {
    problem = std::generic_category().message(errno);
  } else if (!S_ISREG(status.st_mode)) {
    problem = S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file";
  } else if (status.st_size > 0) {
    void* pages = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (pages == MAP_FAILED) {
      problem = std::generic_category().message(errno);
    } else {
      bytes_ = {static_cast<const std::byte*>(pages), static_cast<size_t>(status.st_size)};
    }
  }
  when_mapped_ = status_of(status);
  if (keep_open && problem.empty()) {
    descriptor_ = file;
  } else if (file >= 0) {
    close(file);
  }
  if (!problem.empty()) fail(ErrorKind::kIo, "cannot read '", path.string(), "': ", problem);
}

MappedFile::Status MappedFile::status() const {
  struct stat file{};
  return fstat(descriptor_, &file) == 0 ? status_of(file) : Status();
}

MappedFile::~MappedFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

void MappedFile::release_pages() const {
  madvise(const_cast<std::byte*>(bytes_.data()), bytes_.size(), MADV_DONTNEED);
}

void* map_pages(size_t bytes) {
  if (bytes > INT64_MAX / 2) return nullptr;
  // Maps extra and trims it, because only aligned ranges can become huge pages.
  const size_t kept = round_up(static_cast<int64_t>(bytes), getpagesize());
  void* mapped = mmap(nullptr, kept + kHugePageBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const size_t lead = -reinterpret_cast<uintptr_t>(mapped) % kHugePageBytes;
  std::byte* pages = static_cast<std::byte*>(mapped) + lead;
  if (lead > 0) munmap(mapped, lead);
  munmap(pages + kept, kHugePageBytes - lead);
  madvise(pages, kept, MADV_HUGEPAGE);
  return pages;
}

// A virtual machine may hand its free huge pages back to the host, and then takes ten times as long
// to get one as to get small pages. The kernel joins those later.
void populate_pages(std::byte* pages, size_t bytes) {
  using Clock = std::chrono::steady_clock;
  constexpr auto kSlow = std::chrono::microseconds(1200);
  size_t done = 0;
  for (int slow = 0; done < bytes && slow < 2; done += kHugePageBytes) {
    const auto start = Clock::now();
    *static_cast<volatile std::byte*>(pages + done) = std::byte{0};
    slow += Clock::now() - start > kSlow ? 1 : 0;
  }
  if (done >= bytes) return;
  for (const int advice : {MADV_NOHUGEPAGE, MADV_POPULATE_WRITE, MADV_HUGEPAGE}) {
    madvise(pages + done, bytes - done, advice);
  }
}

void unmap_pages(void* pages, size_t bytes) { munmap(pages, bytes); }

}  // namespace corten
