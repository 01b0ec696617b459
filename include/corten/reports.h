// The tools' results, for programs and for browsers. docs/tools.md lists the fields.
#pragma once

#include "corten/check.h"
#include "corten/profile.h"
#include "corten/topology.h"
#include "corten/tune.h"

#pragma GCC visibility push(default)
namespace corten {

std::string to_json(const Topology& topology);
std::string to_json(const BenchReport& report);
std::string to_json(const Sweep& sweep);
std::string to_json(const TimeRatio& ratio);
std::string to_json(const Profile& profile);
std::string to_json(const CheckReport& report);
std::string to_json(const TuneReport& report);

// Both write atomically. The first is in the trace format of Chrome and Perfetto. The second is one
// page that loads nothing else.
void write_trace(const Profile& profile, const std::filesystem::path& path);
void write_page(const Profile& profile, const std::filesystem::path& path);

}  // namespace corten
#pragma GCC visibility pop
