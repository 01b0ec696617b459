// Anyone can write a file whose checksums hold, so this goes past them.
#include "api/compiled_file.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "api/runner.h"
#include "fuzz.h"

namespace corten::fuzz {

void open_container(Bytes input) {
  std::vector<std::byte> file(input.begin(), input.end());
  std::array<uint64_t, 5> header = load<std::array<uint64_t, 5>>(file.data());
  header[2] = file.size();
  if (header[3] <= file.size()) {
    header[4] = XXH64(file.data() + header[3], file.size() - header[3], 0);
  }
  std::memcpy(file.data(), header.data(), sizeof(header));
  Model::from_bytes(file, {.memory_limit = kMemoryLimit});
}

void run_program(Bytes image) {
  const Memory aligned = allocate(default_allocator(), image.size());
  std::ranges::copy(image, aligned.get());
  const auto model = std::make_shared<Model::Loaded>(aligned, Bytes(aligned.get(), image.size()),
                                                     ModelOptions{.memory_limit = kMemoryLimit});
  std::mt19937 random = random_from(image);
  const Device device(any_device(random));
  Runner runner(model, device.options());
  runner.executor().set_interrupt(soon());
  for (int call = 0; call < 2; ++call) {
    std::vector<Tensor> outputs(model->outputs.size());
    may_refuse([&] { runner.run(any_inputs(model->inputs, random), outputs); });
  }
}

void open_and_run(Bytes file) {
  if (file.size() <= CompiledFile::kHeaderBytes) return;
  may_refuse([&] { open_container(file); });
  run_program(file.subspan(CompiledFile::kHeaderBytes));
}

// Programs are tables of small words, which must stay where they are.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  std::mt19937 random(seed);
  if (size < 400) return LLVMFuzzerMutate(data, size, max_size);
  if (random() % 8 == 0) {
    return size - 200 + LLVMFuzzerMutate(data + size - 200, 200, max_size - size + 200);
  }
  const auto word_at = [&] { return data + random() % (size / 8) * 8; };
  uint8_t* const place = word_at();
  const auto old = load<uint64_t>(place);
  const std::array<uint64_t, 6> choices = {old + 1,
                                           old - 1,
                                           random() % 32,
                                           load<uint64_t>(word_at()),
                                           old ^ uint64_t{1} << random() % 64,
                                           -old};
  std::memcpy(place, &choices[random() % choices.size()], 8);
  return size;
}

}  // namespace corten::fuzz

CORTEN_FUZZ(corten::fuzz::open_and_run)
