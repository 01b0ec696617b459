#include "cli/npy.h"
#include "fuzz.h"

namespace corten::fuzz {

void read(Bytes file) {
  if (cli::is_npy(file)) cli::read_npy(file);
}

}  // namespace corten::fuzz

CORTEN_FUZZ(corten::fuzz::read)
