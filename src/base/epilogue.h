// The parts of what follows a product, named once for the graph and the kernels.
#pragma once

#include <cstdint>

namespace corten {

// A product's further operands, any of which may be absent. An output is
//
//     (sum - zero * column_sum + offset) * row_scale * scale + bias + addend
//
// between a low and a high bound. The first four are for integer sums, and the bracket is exact.
enum Slot : uint8_t {
  kZeroSlot,       // float32, by row
  kColumnSumSlot,  // int32, by column
  kOffsetSlot,     // int32, by column
  kRowScaleSlot,   // float32, by row
  kScaleSlot,      // float32, by column
  kBiasSlot,       // float32, by column
  kAddendSlot,     // of the output's shape and type
  kSlotCount
};

constexpr bool is_by_row(int slot) { return slot == kZeroSlot || slot == kRowScaleSlot; }
constexpr bool is_by_column(int slot) { return !is_by_row(slot) && slot != kAddendSlot; }

// How a product gives uint8. Its bounded value, without the addend, is rounded. If there is an
// addend, that is then multiplied by `own_factor`, joined by (addend - addend_zero) *
// addend_factor, bounded again and rounded again. Last comes `zero`. The bounds keep the result
// within its type.
struct Requantization {
  float zero = 0;
  float own_factor = 0;
  float addend_zero = 0;
  float addend_factor = 0;
  float low = 0;
  float high = 0;
};

}  // namespace corten
