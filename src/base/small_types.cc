#include "base/small_types.h"

#include <cmath>

namespace corten {

double small_value(DType type, uint8_t byte) {
  const int code = byte & ((1 << bits_of(type)) - 1);
  if (!is_float(type)) return code > highest_of(type) ? code - (1 << bits_of(type)) : code;
  if (type == DType::kFloat8E8M0) return code == 0xFF ? NAN : std::ldexp(1, code - 127);

  const SmallFloat format = format_of(type);
  const int size = code & ~format.sign;
  const double sign = code == size ? 1 : -1;
  if (code == format.sign && code == format.nan) return NAN;
  if (size > format.largest) {
    return size == format.infinity && size != format.nan ? sign * HUGE_VAL : NAN;
  }
  const int exponent = size >> format.fraction_bits;
  const int steps = exponent == 0 ? size : size - ((exponent - 1) << format.fraction_bits);
  return sign *
         std::ldexp(steps, (exponent == 0 ? 1 : exponent) - format.bias - format.fraction_bits);
}

}  // namespace corten
