#include "kernels/copy.h"

#include <cstring>

#include "kernels/catalog.h"
#include "kernels/loop_nest.h"

namespace corten::kernels {
namespace {

template <int64_t kSize>
void copy_elements(CopyArgs args) {
  if (args.cols < 8 && args.rows > args.cols) {  // the longer loop goes inside
    std::swap(args.rows, args.cols);
    std::swap(args.to_row, args.to_col);
    std::swap(args.from_row, args.from_col);
  }
  for (int64_t row = 0; row < args.rows; ++row) {
    std::byte* to = args.to + row * args.to_row * kSize;
    const std::byte* from = args.from + row * args.from_row * kSize;
    if (args.to_col == 1 && args.from_col == 1) {
      std::memmove(to, from, args.cols * kSize);
    } else if (args.to_col == 1 && args.from_col == 0) {
      std::array<std::byte, kSize> value;
      std::memcpy(value.data(), from, kSize);
      for (int64_t col = 0; col < args.cols; ++col) std::memcpy(to + col * kSize, &value, kSize);
    } else {
      for (int64_t col = 0; col < args.cols; ++col) {
        std::memmove(to + col * args.to_col * kSize, from + col * args.from_col * kSize, kSize);
      }
    }
  }
}

// Operands: the target, and a source of the same shape.
class Copy {
 public:
  explicit Copy(const Request& request)
      : tiling_(request.operands),
        size_(size_of(request.operands[0].type)),
        copy_(kCopyRectangle[request.isa]) {
    expect(request.operands.size() == 2 && request.operands[1].type == request.operands[0].type &&
           request.operands[1].rank == request.operands[0].rank);
    const double each = tiling_.cols().strides[1] > 1 ? 0.3 : 0.02 * static_cast<double>(size_);
    split_ = Split(tiling_.count(), each * static_cast<double>(request.operands[0].count()),
                   request.threads);
  }

  Work work() const { return {.tasks = split_.tasks()}; }

  void run(Data data, int64_t task, std::byte* /*scratch*/) const {
    const auto& rows = tiling_.rows().strides;
    const auto& cols = tiling_.cols().strides;
    for (int64_t index = split_.begin(task); index < split_.end(task); ++index) {
      const auto tile = tiling_[index];
      copy_({data[0] + tile.offsets[0] * size_, rows[0], cols[0], data[1] + tile.offsets[1] * size_,
             rows[1], cols[1], tile.rows, tile.cols, size_});
    }
  }

 private:
  Tiling<2> tiling_;
  int64_t size_;
  CopyFn* copy_;
  Split split_;
};

}  // namespace

void copy_views(const View& to, std::byte* to_data, const View& from, const std::byte* from_data,
                Isa isa, Dispatcher& dispatcher) {
  if (to.count() == 0) return;
  const std::array views = {to, from};
  const std::array data = {to_data, const_cast<std::byte*>(from_data)};
  const Copy copy({views, {}, isa, dispatcher.threads(), {}});
  dispatcher.parallel_for(copy.work().tasks, [&](int64_t task, int /*worker*/) {
    dispatcher.note_kernel();
    copy.run(data.data(), task, nullptr);
  });
}

void copy_plain(const CopyArgs& args) {
  switch (args.element_size) {
    case 1: copy_elements<1>(args); break;
    case 2: copy_elements<2>(args); break;
    case 4: copy_elements<4>(args); break;
    default: copy_elements<8>(args);
  }
}

}  // namespace corten::kernels

CORTEN_DEFINE_KERNEL(copy, Copy);
