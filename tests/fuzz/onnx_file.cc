#include "fuzz.h"
#include "onnx/tensors.h"

namespace corten::fuzz {

void parse(Bytes file) {
  may_refuse([&] { onnx::read_tensor_file(file); });
  Model::from_bytes(file, {.memory_limit = kMemoryLimit}).metadata();
}

}  // namespace corten::fuzz

CORTEN_FUZZ(corten::fuzz::parse)
