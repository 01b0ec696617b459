#include "corten/info.h"

#include <map>
#include <sstream>

#include "base/fail.h"
#include "corten/capability.h"
#include "host/cpu_list.h"
#include "onnx/lowering.h"
#include "runtime/build_id.h"

namespace corten {
namespace {

// Lines with the same text are drawn once, with a count and all their CPUs.
struct Branch {
  std::string text;
  CpuList cpus;
  std::vector<Branch> children{};
  int count = 1;
  std::map<int, size_t> holders{};  // by CPU, the first child that has it

  bool is_like(const Branch& other) const {
    return text == other.text &&
           std::ranges::equal(children, other.children, [&](const Branch& a, const Branch& b) {
             return a.count * other.count == b.count * count && a.is_like(b);
           });
  }

  void absorb(const Branch& other) {
    count += other.count;
    cpus.insert(cpus.end(), other.cpus.begin(), other.cpus.end());
    for (size_t index = 0; index < children.size(); ++index) {
      children[index].absorb(other.children[index]);
    }
  }

  void merge_like_children() {
    std::vector<Branch> merged;
    for (Branch& child : children) {
      child.merge_like_children();
      const auto like =
          std::ranges::find_if(merged, [&](const Branch& other) { return other.is_like(child); });
      if (like != merged.end()) {
        like->absorb(child);
      } else {
        merged.push_back(std::move(child));
      }
    }
    children = std::move(merged);
  }

  // Under the smallest branch that holds all its CPUs.
  void insert(Branch branch) {
    const auto found = branch.cpus.empty() ? holders.end() : holders.find(branch.cpus[0]);
    Branch* const holder = found != holders.end() ? &children[found->second] : nullptr;
    const auto is_held = [&](int cpu) { return std::ranges::binary_search(holder->cpus, cpu); };
    if (holder != nullptr && std::ranges::all_of(branch.cpus, is_held)) {
      holder->insert(std::move(branch));
      return;
    }
    for (const int cpu : branch.cpus) holders.emplace(cpu, children.size());
    children.push_back(std::move(branch));
  }

  std::string draw(const std::string& indent) const {
    std::string lines;
    for (const Branch& child : children) {
      const bool last = &child == &children.back();
      const int each = child.count / count;
      CpuList in_order = child.cpus;
      std::ranges::sort(in_order);
      lines += cat(indent, last ? "└─ " : "├─ ", each > 1 ? cat(each, " x ") : "", child.text,
                   "  (CPUs ", format_cpu_list(in_order), ")\n",
                   child.draw(indent + (last ? "   " : "│  ")));
    }
    return lines;
  }
};

std::string describe(const Cache& cache) {
  const char* suffix = cache.kind == CacheKind::kData          ? "d"
                       : cache.kind == CacheKind::kInstruction ? "i"
                                                               : "";
  return cat("L", cache.level, suffix, " ",
             cache.bytes > 0 ? format_bytes(cache.bytes) : "of unknown size");
}

std::string counted(size_t count, std::string_view noun) {
  return cat(count, " ", noun, count == 1 ? "" : "s");
}

std::string draw(const Topology& topology) {
  std::vector<Branch> parts;
  for (const CpuList& cpus : topology.sockets) parts.push_back({"socket", cpus});
  for (const NumaNode& node : topology.numa_nodes) {
    if (!node.cpus.empty()) parts.push_back({"NUMA node", node.cpus});
  }
  std::map<CpuList, std::string> private_caches;
  for (const Core& core : topology.cores) private_caches[core.cpus];
  std::vector<Cache> caches = topology.caches;
  std::ranges::stable_sort(caches, std::greater(), &Cache::level);
  for (const Cache& cache : caches) {
    if (const auto own = private_caches.find(cache.cpus); own != private_caches.end()) {
      own->second += cat(", ", describe(cache));
    } else {
      parts.push_back({describe(cache), cache.cpus});
    }
  }
  const bool is_hybrid = std::ranges::contains(topology.cores, CoreKind::kEfficiency, &Core::kind);
  for (const Core& core : topology.cores) {
    const char* kind = !is_hybrid                           ? ""
                       : core.kind == CoreKind::kEfficiency ? "efficiency "
                                                            : "performance ";
    parts.push_back(
        {cat(kind, "core: ", counted(core.cpus.size(), "thread"), private_caches[core.cpus]),
         core.cpus});
  }
  std::ranges::stable_sort(parts, std::greater(),
                           [](const Branch& part) { return part.cpus.size(); });
  Branch machine{"", topology.online};
  for (Branch& part : parts) machine.insert(std::move(part));
  machine.merge_like_children();
  return machine.draw("");
}

}  // namespace

std::string_view version() { return runtime::release_version(); }

std::vector<std::string> supported_operators() {
  std::vector<std::string> names;
  for (const auto& [key, lowering] : onnx::operator_table()) {
    names.push_back(onnx::qualified_name(key.first, key.second));
  }
  return names;
}

std::string format_bytes(int64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  while (amount >= 1024) {
    amount /= 1024;
    ++unit;
  }
  std::ostringstream text;
  text.precision(amount < 1000 ? 3 : 4);
  text << amount << ' ' << kUnits[unit];
  return text.str();
}

std::string describe(const Topology& topology) {
  const ThreadChoice choice = choose_threads(topology);
  return cat("Machine: ", counted(topology.sockets.size(), "socket"), ", ",
             counted(topology.numa_nodes.size(), "NUMA node"), ", ",
             counted(topology.cores.size(), "core"), ", ", counted(topology.online.size(), "CPU"),
             " (from ", topology.source, ")\n", draw(topology), "Allowed: CPUs ",
             format_cpu_list(topology.allowed), " on ",
             counted(topology.allowed_cores().size(), "core"), "\nThreads: ", choice.threads, " (",
             choice.reason, ")\n");
}

std::string show_config() {
  std::vector<std::string_view> usable;
  for (const Capability capability : usable_capabilities()) usable.push_back(name_of(capability));
  return cat(describe(Topology::scan()), "Capability: ", name_of(best_capability()),
             " (usable: ", join(usable), ")\n", "Build: Corten ", version(), " for ",
             CORTEN_ARCHITECTURE, ", ", CORTEN_BUILD_SETTINGS, "\n");
}

}  // namespace corten
