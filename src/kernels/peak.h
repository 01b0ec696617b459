// Loops that do nothing but arithmetic, or nothing but reading, to measure a machine.
#pragma once

#include "corten/precision.h"
#include "kernels/kernel.h"

namespace corten::kernels {

// Returns how many operations it did, in a fraction of a millisecond.
using SpinFn = double(Precision precision, host::DotProducts dots);
SpinFn spin_plain;
extern const Variants<SpinFn> kSpin;

// `bytes` is a multiple of 256.
using ReadFn = void(const std::byte* from, int64_t bytes);
ReadFn read_plain;
extern const Variants<ReadFn> kRead;

}  // namespace corten::kernels
