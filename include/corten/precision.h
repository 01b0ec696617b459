// The arithmetic of a float model's matrix products and convolutions.
#pragma once

#include <cstdint>
#include <string_view>

#pragma GCC visibility push(default)
namespace corten {

// Norms, softmax, attention and all sums stay in float32.
enum class Precision : uint8_t {
  kFloat32,
  kBFloat16,
  kInt8,  // weights scaled by output channel, activations by row
};

// "f32", "bf16" or "int8".
std::string_view name_of(Precision precision);
// Throws, listing the names, for any other.
Precision parse_precision(std::string_view name);

// Whether this CPU multiplies bfloat16 faster than float32. Where it does not, float32 is kept.
bool has_fast_bfloat16();

}  // namespace corten
#pragma GCC visibility pop
