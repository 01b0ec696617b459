// The machine's CPUs and caches, and the part of them that this process may use.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace corten {

// Linux CPU numbers in rising order. They may have gaps and need not start at 0.
using CpuList = std::vector<int>;

// Linux's list form, such as "0-3,8".
std::string format_cpu_list(const CpuList& cpus);

enum class CoreKind { kPerformance, kEfficiency };

struct Core {
  CpuList cpus;        // SMT siblings
  int socket = 0;      // index into Topology::sockets
  int numa_node = -1;  // NumaNode::id, or -1 if no node lists the core
  CoreKind kind = CoreKind::kPerformance;
};

struct NumaNode {
  int id = 0;
  CpuList cpus;  // empty for a node that has only memory
};

enum class CacheKind { kData, kInstruction, kUnified };

// One instance of a cache.
struct Cache {
  int level = 0;
  CacheKind kind = CacheKind::kUnified;
  int64_t bytes = 0;  // 0 if unknown
  CpuList cpus;       // who shares it
};

struct Topology {
  // Reads this machine, or the copy of /sys and /proc under `sysroot`. Missing files are not
  // errors: there is always at least one core.
  static Topology scan();
  static Topology scan(const std::string& sysroot);

  // The whole machine; every list holds online CPUs only.
  CpuList online;
  std::vector<CpuList> sockets;
  std::vector<Core> cores;
  std::vector<NumaNode> numa_nodes;
  std::vector<Cache> caches;
  std::string source;  // "sysfs", "cpuinfo", "sysconf" or "affinity"

  // This process.
  CpuList allowed;              // within the affinity mask and the cgroup's cpuset
  std::optional<double> quota;  // the tightest cgroup CPU quota, in CPUs

  // The cores that have an allowed CPU, each with only its allowed CPUs.
  std::vector<Core> allowed_cores() const;

  // The size of one instance of the last cache level, the largest if they differ; 0 if unknown.
  int64_t llc_bytes() const;
};

struct ThreadChoice {
  int threads = 1;
  std::string reason;
};

// One thread per allowed core, within the quota, unless CORTEN_NUM_THREADS is set.
ThreadChoice choose_threads(const Topology& topology);

// The same for this process, reading only the files that the answer needs.
ThreadChoice choose_threads();

// Where one stream of the throughput mode runs.
struct StreamPlace {
  CpuList cpus;  // the allowed CPUs of one last-level cache within one NUMA node
  int threads = 1;
};

// Spreads streams over the cache and NUMA domains; none spans two. With 0 for `streams`, there is
// one per `threads_per_stream` usable cores. With 0 for `threads_per_stream`, the streams of a
// domain share its cores equally. With 0 for both, each usable core gets a stream.
std::vector<StreamPlace> place_streams(const Topology& topology, int streams = 0,
                                       int threads_per_stream = 0);

}  // namespace corten
#pragma GCC visibility pop
