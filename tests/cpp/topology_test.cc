#include <sched.h>

#include <nlohmann/json.hpp>

#include "host/cpu_list.h"
#include "host/threads.h"
#include "support.h"

namespace corten::test {
namespace {

// A machine's /sys and /proc, written file by file.
class Tree : public TemporaryFolder {
 public:
  // Siblings are `cores` apart, and each half of the cores is a socket with its own L3.
  void write_machine(int cores) const {
    write("sys/devices/system/cpu/online", cat("0-", 2 * cores - 1, "\n"));
    for (int cpu = 0; cpu < 2 * cores; ++cpu) {
      const int half = cores / 2;
      const int first = cpu % cores / half * half;
      const std::string socket =
          cat(first, "-", first + half - 1, ",", first + cores, "-", first + cores + half - 1);
      write_cpu(cpu, "topology/thread_siblings_list", cat(cpu % cores, ",", cpu % cores + cores));
      write_cpu(cpu, "topology/core_siblings_list", socket);
      write_cpu(cpu, "cache/index0/level", "3");
      write_cpu(cpu, "cache/index0/size", "8192K");
      write_cpu(cpu, "cache/index0/shared_cpu_list", socket);
    }
  }
  void write_cpu(int cpu, std::string_view file, std::string_view text) const {
    write(cat("sys/devices/system/cpu/cpu", cpu, "/", file), text);
  }
  Topology scan() const { return Topology::scan(path); }
};

// Sets an environment variable for a while.
class Setting {
 public:
  Setting(const char* name, const char* value) : name_(name) { setenv(name, value, 1); }
  ~Setting() { unsetenv(name_); }

 private:
  const char* name_;
};

TEST(CpuLists, AreReadInBothFormsAndWrittenBack) {
  EXPECT_EQ(host::parse_cpu_list("4-5,0,2000"), CpuList({0, 4, 5, 2000}));
  EXPECT_EQ(host::parse_cpu_mask("1,00000000,80000005"), CpuList({0, 2, 31, 64}));
  EXPECT_EQ(format_cpu_list({0, 1, 2, 5, 7, 8}), "0-2,5,7-8");
  for (const char* bad : {"a", "1-", "-3", "0-99999999999", "1,,x"}) {
    EXPECT_EQ(host::parse_cpu_list(bad), CpuList());
  }
}

TEST(Topology, GroupsBySiblingsAndCaches) {
  const Tree tree;
  tree.write_machine(4);
  tree.write("sys/devices/system/node/node7/cpulist", std::string("2-3,6-7\n\0", 9));
  tree.write("sys/devices/cpu_atom/cpus", "3,7");
  const Topology machine = tree.scan();
  EXPECT_EQ(machine.sockets, std::vector<CpuList>({{0, 1, 4, 5}, {2, 3, 6, 7}}));
  ASSERT_EQ(machine.cores.size(), 4);
  EXPECT_EQ(machine.cores[3].cpus, CpuList({3, 7}));
  EXPECT_EQ(machine.cores[3].socket, 1);
  EXPECT_EQ(machine.cores[3].numa_node, 7);
  EXPECT_EQ(machine.cores[0].numa_node, -1);
  EXPECT_EQ(machine.cores[3].kind, CoreKind::kEfficiency);
  EXPECT_EQ(machine.cores[2].kind, CoreKind::kPerformance);
  ASSERT_EQ(machine.caches.size(), 2);
  EXPECT_EQ(machine.caches[1].cpus, machine.sockets[1]);
  EXPECT_EQ(machine.llc_bytes(), 8 << 20);
  EXPECT_EQ(choose_threads(machine).threads, 4);
}

TEST(Topology, TakesHighAndSparseNumbersFromMasksAlone) {
  const Tree tree;
  std::string mask = "3";
  for (int group = 0; group < 40; ++group) mask += ",00000000";
  for (const int cpu : {1280, 1281}) tree.write_cpu(cpu, "topology/thread_siblings", mask);
  tree.write_cpu(0, "online", "0");
  tree.write_cpu(5, "online", "1");
  const Topology machine = tree.scan();
  EXPECT_EQ(machine.online, CpuList({5, 1280, 1281}));
  EXPECT_EQ(machine.cores.size(), 2);
  EXPECT_EQ(machine.llc_bytes(), 0);
}

TEST(Topology, FallsBackToCpuinfo) {
  struct Case {
    const char* text;
    CpuList online;
    size_t sockets;
    size_t cores;
  };
  for (const Case& test : {
           Case{"processor\t: 0\nphysical id\t: 0\ncore id\t: 0\n\nprocessor\t: 1\nphysical id\t: "
                "3\ncore id\t: 0\n\n"
                "processor\t: 2\nphysical id\t: 0\ncore id\t: 0\n",
                {0, 1, 2},
                2,
                2},
           Case{"processor\t: 4\nBogoMIPS\t: 50.00\n\nprocessor\t: 9\nBogoMIPS\t: 50.00\n",
                {4, 9},
                1,
                2},
           Case{"# processors    : 2\nprocessor 1: version = 00\nprocessor 8: version = 00\n",
                {1, 8},
                1,
                2},
       }) {
    const Tree tree;
    tree.write("proc/cpuinfo", test.text);
    for (int with_bare_sysfs = 0; with_bare_sysfs < 2; ++with_bare_sysfs) {
      const Topology machine = tree.scan();
      EXPECT_EQ(machine.source, "cpuinfo");
      EXPECT_EQ(machine.online, test.online);
      EXPECT_EQ(machine.sockets.size(), test.sockets);
      EXPECT_EQ(machine.cores.size(), test.cores);
      tree.write("sys/devices/system/cpu/online", format_cpu_list(test.online));
    }
  }
}

TEST(Topology, WorksOnFromTheAffinityMask) {
  cpu_set_t mask;
  ASSERT_EQ(sched_getaffinity(0, sizeof(mask), &mask), 0);
  const Topology machine = Tree().scan();
  EXPECT_EQ(machine.source, "affinity");
  EXPECT_EQ(machine.allowed_cores().size(), CPU_COUNT(&mask));
  EXPECT_TRUE(fails(ErrorKind::kIo, "not a folder", [] { Topology::scan("/no/such/root"); }));
}

TEST(Limits, FollowEachKindOfControlGroup) {
  struct Case {
    const char* name;
    std::map<std::string, std::string> files;
    const char* allowed;
    int threads;
  };
  const std::string v2 = "cgroup2 /cg cgroup2 rw 0 0";
  const std::vector<Case> cases = {
      {"v2, no limit",
       {{"proc/mounts", v2}, {"proc/self/cgroup", "0::/a"}, {"cg/a/cpu.max", "max 100000"}},
       "0-15",
       8},
      {"v2, a parent's quota",
       {{"proc/mounts", v2},
        {"proc/self/cgroup", "0::/a/b"},
        {"cg/a/cpu.max", "350000 100000"},
        {"cg/a/b/cpu.max", "600000 100000"}},
       "0-15",
       3},
      {"v2, less than a CPU",
       {{"proc/mounts", v2}, {"proc/self/cgroup", "0::/"}, {"cg/cpu.max", "20000 100000"}},
       "0-15",
       1},
      {"v2, a parent's cpuset of siblings",
       {{"proc/mounts", v2},
        {"proc/self/cgroup", "0::/a/b"},
        {"cg/a/cpuset.cpus.effective", "1-2,9"},
        {"cg/a/b/cpuset.cpus", "\n"}},
       "1-2,9",
       2},
      {"v1, with a space in the mount point",
       {{"proc/mounts",
         "cgroup /c\\040g cgroup rw,cpu,cpuacct 0 0\ncgroup /set cgroup rw,cpuset 0 0"},
        {"proc/self/cgroup", "3:cpuset:/s\n2:cpu,cpuacct:/a/b"},
        {"c g/a/b/cpu.cfs_quota_us", "-1"},
        {"c g/a/cpu.cfs_quota_us", "100000"},
        {"c g/a/cpu.cfs_period_us", "50000"},
        {"set/s/cpuset.cpus", "0-5"}},
       "0-5",
       2},
      {"v1, in a container that mounts its own group",
       {{"proc/self/mountinfo", "30 25 0:26 /pod/x /cg ro master:9 - cgroup cgroup rw,cpu"},
        {"proc/self/cgroup", "2:cpu:/pod/x/inner"},
        {"cg/inner/cpu.cfs_quota_us", "500000"},
        {"cg/inner/cpu.cfs_period_us", "100000"}},
       "0-15",
       5},
      {"damaged files",
       {{"proc/mounts", v2}, {"cg/cpu.max", "5 0"}, {"cg/cpuset.cpus", "90-99"}},
       "0-15",
       8},
  };
  for (const Case& test : cases) {
    const Tree tree;
    tree.write_machine(8);
    for (const auto& [name, text] : test.files) tree.write(name, text);
    const Topology machine = tree.scan();
    EXPECT_EQ(format_cpu_list(machine.allowed), test.allowed) << test.name;
    EXPECT_EQ(choose_threads(machine).threads, test.threads) << test.name;
    EXPECT_EQ(place_streams(machine).size(), test.threads) << test.name;
  }
}

TEST(Limits, TheQuickCountIsTheFullScans) {
  EXPECT_EQ(choose_threads().threads, choose_threads(Topology::scan()).threads);
}

TEST(Limits, FollowTheAffinityMask) {
  const CpuList before = host::process_affinity();
  host::set_thread_affinity({before.back()});
  EXPECT_EQ(Topology::scan().allowed, CpuList{before.back()});
  EXPECT_EQ(choose_threads().threads, 1);
  host::set_thread_affinity(before);
}

TEST(Limits, TheEnvironmentOverridesThem) {
  {
    const Setting setting("CORTEN_NUM_THREADS", "7");
    EXPECT_EQ(choose_threads().threads, 7);
    EXPECT_EQ(Device(DeviceOptions()).options().threads, 7);
  }
  const Setting setting("CORTEN_NUM_THREADS", "many");
  EXPECT_TRUE(
      fails(ErrorKind::kInvalidArgument, "CORTEN_NUM_THREADS is 'many'", [] { choose_threads(); }));
}

TEST(Placement, SpreadsStreamsOverDomains) {
  const Tree tree;
  tree.write_machine(8);
  const Topology machine = tree.scan();
  const auto describe_places = [&](int streams, int threads) {
    Names places;
    for (const StreamPlace& place : place_streams(machine, streams, threads)) {
      places.push_back(cat(place.threads, "@", place.cpus[0]));
    }
    return join(places, " ");
  };
  EXPECT_EQ(describe_places(1, 0), "4@0");
  EXPECT_EQ(describe_places(2, 0), "4@0 4@4");
  EXPECT_EQ(describe_places(0, 2), "2@0 2@0 2@4 2@4");
  EXPECT_EQ(describe_places(0, 3), "3@0 3@4");
  EXPECT_TRUE(fails(ErrorKind::kInvalidArgument, "negative", [&] { place_streams(machine, -1); }));
}

void check_placement(const Topology& machine) {
  EXPECT_EQ(place_streams(machine).size(), machine.allowed_cores().size());
  int last_level = 0;
  for (const Cache& cache : machine.caches) last_level = std::max(last_level, cache.level);
  for (const int streams : {0, 1, 2, 4}) {
    size_t threads = 0;
    for (const StreamPlace& place : place_streams(machine, streams)) {
      threads += place.threads;
      EXPECT_TRUE(std::ranges::includes(machine.allowed, place.cpus));
      const auto stays_in = [&](const CpuList& domain) {
        return host::intersect(domain, place.cpus).empty() ||
               std::ranges::includes(domain, place.cpus);
      };
      for (const NumaNode& node : machine.numa_nodes) EXPECT_TRUE(stays_in(node.cpus));
      for (const Cache& cache : machine.caches) {
        EXPECT_TRUE(cache.level < 3 || stays_in(cache.cpus));
      }
    }
    EXPECT_LE(threads, std::max<size_t>(machine.allowed_cores().size(), streams));
  }
}

TEST(RealMachines, GiveTheirKnownValues) {
  const std::string folder = CORTEN_SOURCE_DIR "/../shared/machines/";
  if (!std::filesystem::exists(folder)) {
    GTEST_SKIP() << "needs the machine trees in ../shared/machines";
  }
  const auto known = nlohmann::json::parse(read_file(folder + "expected.json"));
  for (const auto& entry : known["machines"]) {
    SCOPED_TRACE(entry["archive"].get<std::string>());
    const TemporaryFolder unpacked;
    const Setting archive("ARCHIVE", (folder + entry["archive"].get<std::string>()).c_str());
    const Setting target("TARGET", unpacked.path.c_str());
    // NOLINTNEXTLINE(bugprone-command-processor): the command is fixed
    ASSERT_EQ(std::system(R"(tar -xf "$ARCHIVE" -C "$TARGET")"), 0);
    const Topology machine = Topology::scan(unpacked.path / entry["root_dir"].get<std::string>());

    const auto if_limited = [&](const auto& value) {
      return machine.allowed != machine.online ? nlohmann::json(value) : nlohmann::json();
    };
    std::array<CpuList, 2> kinds;
    for (const Core& core : machine.cores) {
      CpuList& cpus = kinds.at(static_cast<size_t>(core.kind));
      cpus.insert(cpus.end(), core.cpus.begin(), core.cpus.end());
    }
    std::pair<int, std::set<int64_t>> last;
    for (const Cache& cache : machine.caches) {
      if (cache.level > last.first) last = {cache.level, {}};
      if (cache.level == last.first) last.second.insert(cache.bytes);
    }
    const nlohmann::json found = {
        {"sockets", machine.sockets.size()},
        {"physical_cores", machine.cores.size()},
        {"online_cpu_list", format_cpu_list(machine.online)},
        {"online_cpus", machine.online.size()},
        {"numa_nodes", machine.numa_nodes.size()},
        {"allowed_cpu_list", if_limited(format_cpu_list(machine.allowed))},
        {"allowed_cpus", if_limited(machine.allowed.size())},
        {"allowed_cores", if_limited(machine.allowed_cores().size())},
        {"llc_bytes",
         machine.llc_bytes() > 0 ? nlohmann::json(machine.llc_bytes()) : nlohmann::json()},
        {"llc_level", last.first > 0 ? nlohmann::json(last.first) : nlohmann::json()},
        {"llc_bytes_distinct", last.second},
        {"core_kinds",
         {{"performance", format_cpu_list(kinds[0])}, {"efficiency", format_cpu_list(kinds[1])}}},
    };
    for (const auto& [key, value] : entry["expected"].items()) {
      EXPECT_EQ(found.at(key).dump(), value.dump()) << key;
    }
    check_placement(machine);
  }
}

}  // namespace
}  // namespace corten::test
