// What the fuzz targets share.
#pragma once

#include <cmath>
#include <random>

#include "base/bytes.h"
#include "base/elements.h"
#include "corten/corten.h"

#define CORTEN_FUZZ(function)                                                          \
  extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {            \
    corten::fuzz::may_refuse([&] { function(std::as_bytes(std::span(data, size))); }); \
    return 0;                                                                          \
  }

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace corten::fuzz {

inline constexpr int64_t kMemoryLimit = 1 << 20;

// Any other way to fail is a finding.
template <class Action>
void may_refuse(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kInternal) throw;
  }
}

inline std::mt19937 random_from(Bytes input) {
  return std::mt19937(std::hash<std::string_view>()(as_text(input)));
}

inline DeviceOptions any_device(std::mt19937& random) {
  const std::vector<Capability> all = usable_capabilities();
  return {.threads = 1,
          .level = random() % 8 == 0 ? KernelLevel::kReference : KernelLevel::kNative,
          .capability = all[random() % all.size()],
          .dot_products = random() % 2 == 0};
}

// Small shapes, and either small values or extreme ones.
inline std::vector<Tensor> any_inputs(const std::vector<TensorInfo>& ports, std::mt19937& random) {
  constexpr std::array<double, 12> kValues = {0,   1,      2,      3,       -1,  0.5,
                                              1e3, 0x1p31, 0x1p63, -0x1p63, NAN, HUGE_VAL};
  const size_t choices = random() % 3 == 0 ? kValues.size() : 4;
  std::map<std::string, int64_t> named;
  std::vector<Tensor> inputs;
  for (const TensorInfo& port : ports) {
    Extents shape;
    double count = 1;
    for (const TensorInfo::Axis& axis : port.shape) {
      shape.push_back(axis.size >= 0 ? axis.size
                                     : named.emplace(axis.name, random() % 9).first->second);
      count *= static_cast<double>(shape[shape.size() - 1]);
    }
    if (count > 20'000) fail(ErrorKind::kUnsupported, "too large to be quick");
    const Tensor& tensor = inputs.emplace_back(Tensor::zeros(port.dtype, shape));
    visit_type(port.dtype >= DType::kFloat8E4M3FN ? DType::kUInt8 : port.dtype, [&]<class T>(T) {
      std::generate_n(static_cast<T*>(tensor.raw_data()), tensor.size(),
                      [&] { return convert<T>(kValues[random() % choices]); });
    });
  }
  return inputs;
}

// Loops may be endless.
inline std::function<bool()> soon() {
  return [polls = 0]() mutable { return ++polls % 3 == 0; };
}

}  // namespace corten::fuzz
