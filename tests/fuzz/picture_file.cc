#include "cli/picture.h"
#include "fuzz.h"

namespace corten::fuzz {

void read(Bytes file) {
  if (cli::is_picture(file)) {
    cli::read_picture(file, {"x", DType::kFloat32, {{1, ""}, {3, ""}, {8, ""}, {8, ""}}}, {});
  }
}

}  // namespace corten::fuzz

CORTEN_FUZZ(corten::fuzz::read)
