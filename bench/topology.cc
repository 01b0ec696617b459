// Times a full scan beside hwloc's, for each unpacked machine tree on the command line.
#include <hwloc.h>

#include <cstdio>
#include <cstdlib>

#include "corten/topology.h"
#include "timing.h"

int main(int argc, char** argv) {
  using corten::bench_support::best_median;
  setenv("HWLOC_COMPONENTS", "linux,stop", 1);
  for (int index = 1; index < argc; ++index) {
    setenv("HWLOC_FSROOT", argv[index], 1);
    const double ours = best_median([&] { corten::Topology::scan(argv[index]); });
    const double theirs = best_median([] {
      hwloc_topology_t topology = nullptr;
      hwloc_topology_init(&topology);
      hwloc_topology_load(topology);
      hwloc_topology_destroy(topology);
    });
    std::printf("%7.2f ms, hwloc %7.2f ms, %4.1fx  %s\n", ours * 1e3, theirs * 1e3, theirs / ours,
                argv[index]);
  }
}
