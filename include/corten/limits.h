// How fast a device can compute and read, as measured.
#pragma once

#include <vector>

#include "corten/device.h"
#include "corten/precision.h"

#pragma GCC visibility push(default)
namespace corten {

// In billions of operations a second, on registers alone, with all the device's threads. A
// multiply-add is two operations.
double measure_peak(const Device& device, Precision precision = Precision::kFloat32);

// In GB/s, when the device's threads read `bytes` between them again and again.
double measure_bandwidth(const Device& device, int64_t bytes);

}  // namespace corten
#pragma GCC visibility pop
