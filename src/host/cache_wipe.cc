#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <system_error>

#include "base/fail.h"
#include "base/mapping.h"
#include "corten/cache.h"
#include "corten/topology.h"
#include "host/system_files.h"
#include "host/threads.h"

namespace corten {
namespace {

constexpr int64_t kMiB = 1 << 20;

// What is assumed of a kind of machine whose last cache is hidden.
struct Family {
  std::string_view name;
  int64_t smallest_plausible;
  int64_t largest;
};

// The largest are those of Xeon 6, of POWER10's 120 MiB L3 with room for POWER8's L4, of z17's
// virtual L4, and of the system caches of Arm servers. Firmware seldom lists the last of these.
constexpr Family kX86{"x86-64", 2 * kMiB, 512 * kMiB};
constexpr Family kPower{"POWER", 32 * kMiB, 256 * kMiB};
constexpr Family kMainframe{"s390x", 256 * kMiB, 3072 * kMiB};
constexpr Family kArm{"Arm", 8 * kMiB, 256 * kMiB};
constexpr Family kSmallArm{"Arm Cortex-A35 to A76", 2 * kMiB, 16 * kMiB};

Family family_of(const std::string& cpuinfo) {
  constexpr std::array<std::string_view, 7> kSmallParts = {"0xd03", "0xd04", "0xd05", "0xd07",
                                                           "0xd08", "0xd09", "0xd0b"};
  std::optional<Family> arm;
  for (const std::string_view line : host::split(cpuinfo, '\n')) {
    if (line.starts_with("cpu\t") && line.contains("POWER")) return kPower;
    if (line.contains("IBM/S390")) return kMainframe;
    if (line.starts_with("vendor_id")) return kX86;
    if (!line.starts_with("CPU part")) continue;
    if (std::ranges::none_of(kSmallParts, [&](auto part) { return line.ends_with(part); })) {
      return kArm;
    }
    arm = kSmallArm;
  }
  const std::string_view own = CORTEN_ARCHITECTURE;
  return arm.value_or(own == "x86_64"    ? kX86
                      : own == "s390x"   ? kMainframe
                      : own == "aarch64" ? kArm
                                         : kPower);
}

// The most that one core can find in its caches, if none holds a copy of another's lines.
int64_t reachable_bytes(const Topology& topology) {
  std::map<int, int64_t> by_cpu;
  int64_t most = 0;
  for (const Cache& cache : topology.caches) {
    if (cache.kind == CacheKind::kInstruction) continue;
    for (const int cpu : cache.cpus) {
      most = std::max(most, by_cpu[cpu] += std::min(cache.bytes, 4096 * kMiB));
    }
  }
  return most;
}

class Buffer {
 public:
  explicit Buffer(int64_t bytes) : bytes_(bytes), pages_(static_cast<uint8_t*>(map_pages(bytes))) {
    if (pages_ == nullptr) {
      fail(ErrorKind::kOutOfMemory, "cannot allocate ", bytes, " bytes to wipe the caches");
    }
    // Pages that were never written would all be one page of zeros, and equal ones may be merged.
    for (int64_t at = 0; at < bytes; at += 4096) std::memcpy(pages_ + at, &at, sizeof(at));
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { unmap_pages(pages_, bytes_); }

  // A cache that sees a long stream guards its old lines, so each stretch is read again once it has
  // left L2.
  void read() const {
    constexpr int64_t kStretch = 4 * kMiB;
    const volatile uint8_t* const bytes = pages_;
    for (int64_t first = 0; first < bytes_; first += kStretch) {
      for (int pass = 0; pass < 2; ++pass) {
        for (int64_t at = first; at < std::min(first + kStretch, bytes_); at += 64) bytes[at];
      }
    }
  }

 private:
  int64_t bytes_;
  uint8_t* pages_;
};

struct Wiper {
  std::mutex mutex;
  std::shared_ptr<const Buffer> buffer;
};

Wiper& wiper() {
  static auto* const state = new Wiper;  // never destroyed: threads may wipe during exit
  return *state;
}

}  // namespace

CacheWipePlan plan_cache_wipe(const std::string& sysroot) {
  const Topology topology = sysroot == "/" ? Topology::scan() : Topology::scan(sysroot);
  const Family family = family_of(host::SystemFolder(sysroot).text("proc/cpuinfo"));
  const int64_t reachable = reachable_bytes(topology);
  // Three times the size, because no cache evicts strictly the oldest line.
  if (topology.llc_bytes() >= family.smallest_plausible) {
    return {3 * reachable, false,
            cat("three times the ", reachable / 1024, " KiB of one core's caches")};
  }
  return {
      2 * (reachable + family.largest), true,
      cat("the last cache's size is ", topology.llc_bytes() > 0 ? "implausibly small" : "missing",
          ", so ", family.largest / kMiB, " MiB is assumed: the most on ", family.name)};
}

void wipe_cache() {
  std::unique_lock lock(wiper().mutex);
  if (!wiper().buffer) wiper().buffer = std::make_shared<Buffer>(plan_cache_wipe().bytes);
  const std::shared_ptr<const Buffer> buffer = wiper().buffer;
  lock.unlock();

  // Each core reads it all, since a virtual machine may hide which cores share a cache.
  std::vector<std::thread> threads;
  std::string refusal;
  const std::vector<Core> cores = Topology::scan().allowed_cores();
  threads.reserve(cores.size());
  try {
    for (const Core& core : cores) {
      threads.push_back(host::start_thread("corten-wipe", [&] {
        host::set_thread_affinity(core.cpus);
        buffer->read();
      }));
    }
  } catch (const std::system_error& error) {
    refusal = error.what();
  }
  for (std::thread& thread : threads) thread.join();
  if (!refusal.empty()) {
    fail(ErrorKind::kOutOfMemory, "cannot start a thread to wipe the caches: ", refusal);
  }
}

void release_cache_wipe() {
  const std::lock_guard lock(wiper().mutex);
  wiper().buffer.reset();
}

}  // namespace corten
