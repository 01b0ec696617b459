#include "support.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <fstream>

namespace corten::test {

Model load(const std::string& onnx, const ModelOptions& options) {
  return Model::from_bytes(as_bytes(onnx), options);
}

const std::vector<Device>& vector_devices() {
  static const std::vector<Device> devices = [] {
    std::vector<Device> made;
    for (const Capability capability : usable_capabilities()) {
      made.emplace_back(DeviceOptions{.threads = 1, .capability = capability});
    }
    return made;
  }();
  return devices;
}

const Device& reference_device() {
  static const Device device({.threads = 1, .level = KernelLevel::kReference});
  return device;
}

std::vector<Device> all_devices() {
  std::vector<Device> devices = vector_devices();
  devices.push_back(reference_device());
  return devices;
}

testing::AssertionResult is_close(const Tensor& got, const Tensor& expected, double tolerance) {
  if (got.dtype() != kFloat32 || got.shape() != expected.shape()) {
    return has_same_bits(got, expected);
  }
  const float* a = got.data<float>();
  const float* b = expected.data<float>();
  double largest = 0;
  for (int64_t at = 0; at < got.size(); ++at) {
    largest = std::isfinite(b[at]) ? std::fmax(largest, std::abs(b[at])) : largest;
  }
  for (int64_t at = 0; at < got.size(); ++at) {
    if (a[at] == b[at] || (std::isnan(a[at]) && std::isnan(b[at])) ||
        std::abs(a[at] - b[at]) <= tolerance * largest) {
      continue;
    }
    return testing::AssertionFailure() << "element " << at << " of " << to_string(got.shape())
                                       << " is " << a[at] << "; expected " << b[at];
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult has_same_bits(const Tensor& got, const Tensor& expected) {
  if (got.dtype() != expected.dtype() || got.shape() != expected.shape()) {
    return testing::AssertionFailure() << cat("got ", got.dtype(), got.shape(), "; expected ",
                                              expected.dtype(), expected.shape());
  }
  if (got.size() == 0 || std::memcmp(got.raw_data(), expected.raw_data(), got.bytes()) == 0) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "the elements differ, in shape " << to_string(got.shape());
}

testing::AssertionResult fails(ErrorKind kind, std::string_view words,
                               const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    const bool is_typed =
        (kind == ErrorKind::kShape) == (dynamic_cast<const ShapeError*>(&error) != nullptr);
    if (error.kind() == kind && is_typed && std::string_view(error.what()).contains(words)) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure()
           << "it threw kind " << static_cast<int>(error.kind()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "it did not throw";
}

Names operations(const Model& model) {
  Names names;
  for (const StepInfo& step : model.steps()) names.push_back(step.operation);
  return names;
}

Tensor at_page_end(const Tensor& tensor) {
  const size_t page = getpagesize();
  const size_t length = (tensor.bytes() / page + 2) * page;
  auto* pages = static_cast<std::byte*>(
      mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages + length - page, page, PROT_NONE);
  std::byte* data = pages + length - page - tensor.bytes();
  std::copy_n(static_cast<const std::byte*>(tensor.raw_data()), tensor.bytes(), data);
  return {tensor.dtype(), data, tensor.shape(),
          std::shared_ptr<void>(pages, [length](void* start) { munmap(start, length); })};
}

bool succeeds_in_child(const std::function<bool()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(body() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

std::string_view fork_obstacle() {
#if defined(__has_feature)
#if __has_feature(thread_sanitizer)
  return "ThreadSanitizer cannot follow threads that start after a fork";
#endif
#endif
  // An emulator shows its guest the host's view of the process.
  if (read_file("/proc/self/status").contains("Name:\tqemu")) {
    return "qemu-user cannot start threads after a fork";
  }
  return {};
}

TemporaryFolder::TemporaryFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "corten-test-XXXXXX";
  path = mkdtemp(pattern.data());
}

std::filesystem::path TemporaryFolder::write(const std::string& name,
                                             std::string_view contents) const {
  std::filesystem::path file = path / name;
  create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << contents;
  return file;
}

std::string read_file(const std::filesystem::path& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

Tensor perceptron_reference(const Ints& widths, const Tensor& x) {
  const int64_t rows = x.shape()[0];
  std::vector<float> current = values<float>(x);
  for (uint32_t layer = 0; layer + 1 < widths.size(); ++layer) {
    const int64_t in = widths[layer];
    const int64_t out = widths[layer + 1];
    const auto weights =
        values<float>(random_floats({in, out}, 2 * layer, 1 / std::sqrt(static_cast<float>(in))));
    const auto bias = values<float>(random_floats({out}, 2 * layer + 1));
    std::vector<float> next(rows * out);
    for (int64_t at = 0; at < rows * out; ++at) {
      double sum = bias[at % out];
      for (int64_t k = 0; k < in; ++k) {
        sum += double{current[at / out * in + k]} * weights[k * out + at % out];
      }
      next[at] = static_cast<float>(layer + 2 < widths.size() ? std::fmax(sum, 0) : sum);
    }
    current = next;
  }
  return Tensor::of(current, {rows, widths.back()});
}

Ints collatz_reference(int64_t start) {
  Ints sequence;
  for (int64_t n = start; n > 1;) sequence.push_back(n = n % 2 == 0 ? n / 2 : 3 * n + 1);
  return sequence;
}

}  // namespace corten::test
