// The commands that describe the machine and the installation.
#include <print>

#include "cli/commands.h"
#include "corten/reports.h"

namespace corten::cli {
void info(const std::optional<std::string>& sysroot, bool json) {
  if (json) {
    std::println("{}", to_json(sysroot ? Topology::scan(*sysroot) : Topology::scan()));
  } else {
    std::print("{}", sysroot ? describe(Topology::scan(*sysroot)) : show_config());
  }
}

void config(std::string_view flag) {
  const std::string prefix =
      std::filesystem::canonical("/proc/self/exe").parent_path().parent_path();
  std::string line = flag == "--prefix" ? prefix : std::format("-I{}/include", prefix);
  if (flag == "--aot-flags" || flag == "--flags") {
    // The C++ libraries are named so that a C compiler can do the link.
    line += std::format(" -L{}/lib{} -lcorten_runtime -lstdc++ -lm -pthread -Wl,--gc-sections",
                        prefix, flag == "--flags" ? " -l:libcorten.a" : "");
  }
  std::println("{}", line);
}

}  // namespace corten::cli
