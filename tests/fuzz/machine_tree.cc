// The input is the contents of the files below, with a '|' between them.
#include <unistd.h>

#include <fstream>

#include "fuzz.h"

namespace corten::fuzz {
namespace fs = std::filesystem;

std::vector<std::string> paths() {
  std::vector<std::string> all = {"proc/cpuinfo",
                                  "proc/self/status",
                                  "proc/self/cgroup",
                                  "proc/mounts",
                                  "proc/self/mountinfo",
                                  "sys/fs/cgroup/a/cpu.max",
                                  "sys/fs/cgroup/a/cpuset.cpus.effective",
                                  "sys/fs/cgroup/a/cpu.cfs_quota_us",
                                  "sys/fs/cgroup/a/cpu.cfs_period_us",
                                  "sys/devices/system/cpu/online",
                                  "sys/devices/system/node/node0/cpulist",
                                  "sys/devices/system/node/node1/cpumap"};
  for (const int cpu : {0, 1}) {
    for (const char* file : {"topology/thread_siblings_list", "topology/physical_package_id",
                             "cpu_capacity", "cache/index0/level", "cache/index0/type",
                             "cache/index0/size", "cache/index0/shared_cpu_list"}) {
      all.push_back(cat("sys/devices/system/cpu/cpu", cpu, "/", file));
    }
  }
  return all;
}

struct Root {
  ~Root() { fs::remove_all(path); }
  fs::path path = fs::temp_directory_path() / cat("corten-fuzz-", getpid());
};

void scan(Bytes input) {
  static const Root root;
  std::string_view rest = as_text(input);
  for (const std::string& path : paths()) {
    const std::string_view contents = rest.substr(0, rest.find('|'));
    rest.remove_prefix(std::min(contents.size() + 1, rest.size()));
    fs::create_directories((root.path / path).parent_path());
    fs::remove(root.path / path);
    if (!contents.empty()) std::ofstream(root.path / path) << contents;
  }
  const Topology topology = Topology::scan(root.path);
  describe(topology);
  to_json(topology);
  plan_cache_wipe(root.path);
  place_streams(topology, static_cast<int>(input.size() % 4), static_cast<int>(input.size() % 3));
}

}  // namespace corten::fuzz

CORTEN_FUZZ(corten::fuzz::scan)
