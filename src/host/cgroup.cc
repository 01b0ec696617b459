#include "host/cgroup.h"

#include "base/fail.h"
#include "host/cpu_list.h"

namespace corten::host {
namespace {

bool lists(std::string_view commas, std::string_view item) {
  const auto items = split(commas, ',');
  return std::ranges::contains(items, item);
}

// Mount tables write a space as \040.
std::string unescape(std::string_view field) {
  std::string text;
  for (size_t at = 0; at < field.size(); ++at) {
    const auto code = field[at] == '\\' ? parse_integer(field.substr(at + 1, 3), 8) : std::nullopt;
    text += code ? static_cast<char>(*code) : field[at];
    if (code) at += 3;
  }
  return text;
}

std::optional<double> quota_of(const SystemFolder& group, bool version_2) {
  std::optional<int64_t> quota;
  std::optional<int64_t> period;
  if (version_2) {
    const std::string limit = group.text("cpu.max");  // "max 100000" or "150000 100000"
    const auto fields = split(limit, ' ');
    if (fields.size() != 2) return std::nullopt;
    quota = parse_integer(fields[0]);
    period = parse_integer(fields[1]);
  } else {
    quota = group.integer("cpu.cfs_quota_us");  // -1 for none
    if (quota > 0) period = group.integer("cpu.cfs_period_us");
  }
  if (!quota || !period || *quota <= 0 || *period <= 0) return std::nullopt;
  return static_cast<double>(*quota) / static_cast<double>(*period);
}

}  // namespace

ControlGroups::ControlGroups(const SystemFolder& root)
    : root_(root), memberships_(root.text("proc/self/cgroup")) {
  read_mounts();
}

void ControlGroups::read_mounts() {
  const auto add = [&](std::string_view group, std::string_view point, std::string_view type,
                       std::string_view options) {
    if (type == "cgroup2") mounts_.push_back({unescape(group), unescape(point), ""});
    if (type == "cgroup") mounts_.push_back({unescape(group), unescape(point), cat(options)});
    if (type == "cpuset") mounts_.push_back({unescape(group), unescape(point), "cpuset"});
  };
  // Only mountinfo says which group a container's mount starts at.
  const std::string mountinfo = root_.text("proc/self/mountinfo");
  const std::string mounts = mountinfo.empty() ? root_.text("proc/mounts") : "";
  for (const std::string_view line : split(mountinfo, '\n')) {
    const size_t dash = line.find(" - c");
    if (dash == std::string_view::npos) continue;
    const auto place = split(line.substr(0, dash), ' ');
    const auto kind = split(line.substr(dash + 3), ' ');
    if (place.size() >= 5 && kind.size() >= 2) add(place[3], place[4], kind[0], kind.back());
  }
  for (const std::string_view line : split(mounts, '\n')) {
    const auto fields = split(line, ' ');
    if (fields.size() >= 4) add("/", fields[1], fields[2], fields[3]);
  }
}

std::string ControlGroups::group_in(const Mount& mount, std::string_view controller) const {
  for (const std::string_view line : split(memberships_, '\n')) {  // "4:cpu,cpuacct:/group"
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string_view::npos) continue;
    const std::string_view controllers = line.substr(first + 1, second - first - 1);
    if (mount.options.empty() ? controllers.empty() : lists(controllers, controller)) {
      return std::string(line.substr(second + 1));
    }
  }
  return controller == "cpuset" ? root_.text("proc/self/cpuset") : "";
}

std::vector<ControlGroups::Level> ControlGroups::levels(std::string_view controller) const {
  std::vector<Level> found;
  for (const Mount& mount : mounts_) {
    if (!mount.options.empty() && !lists(mount.options, controller)) continue;
    std::string group = group_in(mount, controller);
    if (mount.group != "/" && (group + "/").starts_with(mount.group + "/")) {
      group.erase(0, mount.group.size());
    }
    // A group above the mount, as seen from another cgroup namespace, is not under its limits.
    if (group.starts_with("/..")) continue;
    std::vector<Level> lineage = {{&mount, mount.point}};
    for (const std::string_view name : split(group, '/')) {
      lineage.push_back({&mount, cat(lineage.back().folder, "/", name)});
    }
    found.insert(found.end(), lineage.rbegin(), lineage.rend());
  }
  return found;
}

CpuList ControlGroups::cpuset() const {
  for (const auto& [mount, folder] : levels("cpuset")) {
    const SystemFolder group(root_, folder);
    // In version 1 the configured CPUs are the real ones, unless the mount asks for version 2's
    // rules.
    const char* first = mount->options.empty()                    ? "cpuset.cpus.effective"
                        : lists(mount->options, "cpuset_v2_mode") ? "cpuset.effective_cpus"
                                                                  : "cpus";
    for (const char* file : {first, "cpuset.cpus"}) {
      if (CpuList cpus = parse_cpu_list(group.text(file)); !cpus.empty()) return cpus;
    }
  }
  return {};
}

std::optional<double> ControlGroups::quota() const {
  std::optional<double> tightest;
  for (const auto& [mount, folder] : levels("cpu")) {
    const auto quota = quota_of(SystemFolder(root_, folder), mount->options.empty());
    if (quota && (!tightest || *quota < *tightest)) tightest = quota;
  }
  return tightest;
}

}  // namespace corten::host
