#include "corten/topology.h"

#include <unistd.h>

#include <array>
#include <numeric>

#include "base/fail.h"
#include "host/cgroup.h"
#include "host/cpu_list.h"
#include "host/machine_sources.h"
#include "host/threads.h"

namespace corten {
namespace {

using host::contains;
using host::intersect;

// sysconf gives a count and no numbers, so it serves only if the mask fits in 0 to count - 1.
bool read_sysconf(const CpuList& affinity, Topology& topology) {
  const int64_t count = sysconf(_SC_NPROCESSORS_ONLN);
  if (count <= 0 || count > host::kMaxCpus || (!affinity.empty() && affinity.back() >= count)) {
    return false;
  }
  topology.online.resize(count);
  std::ranges::iota(topology.online, 0);
  return true;
}

// sysconf does not say who shares a cache: this takes the third level as the socket's.
void add_sysconf_caches(Topology& topology) {
  constexpr std::array kNames = {_SC_LEVEL1_DCACHE_SIZE, _SC_LEVEL2_CACHE_SIZE,
                                 _SC_LEVEL3_CACHE_SIZE};
  for (int level = 1; level <= 3; ++level) {
    const int64_t bytes = sysconf(kNames[level - 1]);
    if (bytes <= 0) continue;
    const CacheKind kind = level == 1 ? CacheKind::kData : CacheKind::kUnified;
    if (level == 3) {
      for (const CpuList& cpus : topology.sockets) {
        topology.caches.push_back({level, kind, bytes, cpus});
      }
    } else {
      for (const Core& core : topology.cores) {
        topology.caches.push_back({level, kind, bytes, core.cpus});
      }
    }
  }
}

// Sandboxes often list the online CPUs in sysfs and nothing about their cores.
void take_cores_from_cpuinfo(const host::SystemFolder& root, Topology& topology) {
  Topology described;
  if (!host::read_cpuinfo(root, described) || described.online != topology.online) return;
  topology.cores = std::move(described.cores);
  topology.sockets = std::move(described.sockets);
  topology.source = "cpuinfo";
}

// Fills in what the source left out, and links each core to its socket and node.
void complete(Topology& topology) {
  if (topology.cores.empty()) {
    for (const int cpu : topology.online) topology.cores.push_back({.cpus = {cpu}});
  }
  if (topology.sockets.empty()) topology.sockets = {topology.online};
  if (topology.numa_nodes.empty()) topology.numa_nodes = {{0, topology.online}};
  for (Core& core : topology.cores) {
    for (size_t socket = 0; socket < topology.sockets.size(); ++socket) {
      if (contains(topology.sockets[socket], core.cpus[0])) core.socket = static_cast<int>(socket);
    }
    for (const NumaNode& node : topology.numa_nodes) {
      if (contains(node.cpus, core.cpus[0])) core.numa_node = node.id;
    }
  }
}

void restrict_to(const CpuList& limit, Topology& topology) {
  // A limit that leaves nothing describes some other machine: the process is running, after all.
  if (CpuList left = intersect(topology.allowed, limit); !left.empty()) topology.allowed = left;
}

// `live` says that the tree is this machine's, so that system calls describe it too.
Topology scan_tree(const host::SystemFolder& root, bool live) {
  const CpuList affinity = host::process_affinity();
  Topology topology;
  if (host::read_sysfs(root, topology)) {
    topology.source = "sysfs";
    if (topology.cores.empty()) take_cores_from_cpuinfo(root, topology);
  } else if (host::read_cpuinfo(root, topology)) {
    topology.source = "cpuinfo";
  } else if (live && read_sysconf(affinity, topology)) {
    topology.source = "sysconf";
  } else {
    topology.online = affinity.empty() ? CpuList{0} : affinity;
    topology.source = "affinity";
  }
  complete(topology);
  if (live && topology.caches.empty()) add_sysconf_caches(topology);

  const host::ControlGroups groups(root);
  topology.allowed = topology.online;
  if (live) restrict_to(affinity, topology);
  restrict_to(groups.cpuset(), topology);
  topology.quota = groups.quota();
  return topology;
}

}  // namespace

Topology Topology::scan() { return scan_tree(host::SystemFolder("/"), true); }

Topology Topology::scan(const std::string& sysroot) {
  const host::SystemFolder root(sysroot);
  if (!root.exists()) fail(ErrorKind::kIo, "the system root '", sysroot, "' is not a folder");
  return scan_tree(root, false);
}

std::vector<Core> Topology::allowed_cores() const {
  std::vector<Core> usable;
  for (Core core : cores) {
    core.cpus = intersect(core.cpus, allowed);
    if (!core.cpus.empty()) usable.push_back(std::move(core));
  }
  return usable;
}

int64_t Topology::llc_bytes() const {
  std::pair<int, int64_t> last(0, 0);
  for (const Cache& cache : caches) {
    if (cache.kind != CacheKind::kInstruction) last = std::max(last, {cache.level, cache.bytes});
  }
  return last.second;
}

}  // namespace corten
