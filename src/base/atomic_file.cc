#include "base/atomic_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <random>
#include <system_error>

#include "base/fail.h"

namespace corten {
namespace {

bool write_all(int file, Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes = bytes.subspan(written);
  }
  return true;
}

}  // namespace

void write_atomically(const std::filesystem::path& path, std::span<const Bytes> pieces) {
  const auto refuse = [&](const std::string& reason) {
    fail(ErrorKind::kIo, "cannot write '", path.string(), "': ", reason);
  };
  // The rename would replace a device or a pipe with a file.
  std::error_code ignored;
  if (std::filesystem::is_other(path, ignored)) refuse("it is not a regular file");

  const auto partial = path.parent_path() / cat(".corten-", std::random_device()(), ".partial");
  // A file without a name leaves nothing behind if the process is killed. It needs /proc, and
  // NFS has none.
  const int nameless =
      access("/proc/self/fd", X_OK) != 0
          ? -1
          : open((partial.parent_path() / ".").c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
  const int file = nameless >= 0
                       ? nameless
                       : open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file < 0) refuse(std::generic_category().message(errno));

  std::array<char, 32> own_path;
  std::snprintf(own_path.data(), own_path.size(), "/proc/self/fd/%d", file);
  const bool done =
      std::ranges::all_of(pieces, [&](Bytes piece) { return write_all(file, piece); }) &&
      fsync(file) == 0 &&
      (nameless < 0 ||
       linkat(AT_FDCWD, own_path.data(), AT_FDCWD, partial.c_str(), AT_SYMLINK_FOLLOW) == 0) &&
      rename(partial.c_str(), path.c_str()) == 0;
  const int cause = errno;
  close(file);
  if (!done) {
    unlink(partial.c_str());
    refuse(std::generic_category().message(cause));
  }
}

}  // namespace corten
