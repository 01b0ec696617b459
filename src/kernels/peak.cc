#include "kernels/peak.h"

#include <numeric>

namespace corten::kernels {

double spin_plain(Precision /*precision*/, host::DotProducts /*dots*/) {
  constexpr int kTurns = 40'000;
  volatile float opaque = 0;
  const float factor = opaque;
  std::array<float, 12> sums;
  for (float& sum : sums) sum = opaque;
  for (int turn = 0; turn < kTurns; ++turn) {
    for (float& sum : sums) sum = sum * factor + factor;
  }
  opaque = std::ranges::fold_left(sums, 0.0F, std::plus());
  return 2.0 * kTurns * sums.size();
}

void read_plain(const std::byte* from, int64_t bytes) {
  const auto* words = reinterpret_cast<const uint64_t*>(from);
  [[maybe_unused]] volatile uint64_t opaque =
      std::accumulate(words, words + bytes / 8, uint64_t{0});
}

}  // namespace corten::kernels
