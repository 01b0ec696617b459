// Kernels that make or follow indices.
#include <cstring>
#include <numeric>

#include "kernels/catalog.h"
#include "kernels/indices.h"

namespace corten::kernels {
namespace {

// Writes its parameters, which are usually dimensions, to a dense int64 output.
class Literal {
 public:
  explicit Literal(const Request& request) : count_(std::ssize(request.params)) {
    expect(is_dense_int64(request.operands[0]) && request.operands[0].count() == count_);
    std::ranges::copy(request.params, values_.begin());
  }
  static Work work() { return {}; }
  void run(Data data, int64_t /*task*/, std::byte* /*scratch*/) const {
    std::copy_n(values_.begin(), count_, as<int64_t>(data[0]));
  }

 private:
  int64_t count_;
  std::array<int64_t, kMaxParams> values_;
};

// Writes 0, 1, 2 and so on to a dense int64 output.
class Iota {
 public:
  explicit Iota(const Request& request) : count_(request.operands[0].count()) {
    expect(is_dense_int64(request.operands[0]));
  }
  static Work work() { return {}; }
  void run(Data data, int64_t /*task*/, std::byte* /*scratch*/) const {
    std::iota(as<int64_t>(data[0]), as<int64_t>(data[0]) + count_, int64_t{0});
  }

 private:
  int64_t count_;
};

// Operands: a dense output [outer, n, inner], a source [outer, d1 .. dk, inner] with contiguous
// rows, and int64 indices [outer, n, k], dense in their last two axes. Negative indices count from
// the end. If the output's `inner` is 1 instead, the indices take the source's in turn.
class Gather {
 public:
  explicit Gather(const Request& request) {
    expect(request.operands.size() == 3);
    const View& output = request.operands[0];
    const View& indices = request.operands[2];
    source_ = request.operands[1];
    expect(output.rank == 3 && indices.rank == 3 && source_.rank == indices.dim(2) + 2 &&
           output.is_dense() && source_.has_dense_rows() && indices.type == DType::kInt64 &&
           indices.is_dense(1) && indices.dim(0) == output.dim(0) && output.type == source_.type &&
           output.dim(0) == source_.dim(0) && output.dim(1) == indices.dim(1) &&
           (output.dim(2) == source_.dim(-1) || output.dim(2) == 1) && source_.dim(-1) > 0);
    lanes_ = source_.dim(-1) / output.dim(2);
    picks_ = indices.dim(1);
    indices_stride_ = indices.stride(0);
    slice_bytes_ = output.dim(2) * size_of(output.type);
    const int64_t slices = output.count(0, 2);
    split_ =
        Split(slices, static_cast<double>(slices) * (2 + 0.05 * static_cast<double>(slice_bytes_)),
              request.threads);
  }

  Work work() const { return {.tasks = split_.tasks()}; }

  void run(Data data, int64_t task, std::byte* /*scratch*/) const {
    switch (slice_bytes_) {
      case 1: move_slices(data, task, std::integral_constant<int64_t, 1>()); break;
      case 4: move_slices(data, task, std::integral_constant<int64_t, 4>()); break;
      case 8: move_slices(data, task, std::integral_constant<int64_t, 8>()); break;
      default: move_slices(data, task, slice_bytes_);
    }
  }

 private:
  template <class Size>
  void move_slices(Data data, int64_t task, Size bytes) const {
    const int axes = source_.rank - 2;
    const int64_t element_bytes = size_of(source_.type);
    const int64_t end = split_.end(task);
    int64_t slice = split_.begin(task);
    for (int64_t outer = slice / picks_, pick = slice % picks_; slice < end; ++outer, pick = 0) {
      const int64_t* indices = as<int64_t>(data[2]) + outer * indices_stride_;
      // The usual cases, with nothing in their loop that a store could change.
      const auto move_run = [&](int64_t lane, int64_t most, auto advance) {
        const int64_t size = source_.dims[1];
        const int64_t step = source_.strides[1] * element_bytes;
        const std::byte* from = data[1] + (outer * source_.strides[0] + lane) * element_bytes;
        const int64_t count = std::min({most, picks_ - pick, end - slice});
        std::byte* to = data[0] + slice * bytes;
        const auto is_outside = [=](int64_t index) {
          return static_cast<uint64_t>(index) >= static_cast<uint64_t>(size);
        };
#pragma GCC unroll 4
        for (int64_t index : std::span(indices + pick, count)) {
          if (is_outside(index)) [[unlikely]] {
            if (index >= 0 || is_outside(index + size)) refuse_index(index, size);
            index += size;
          }
          std::memmove(std::exchange(to, to + bytes), from + index * step, bytes);
          from += advance;
        }
        slice += count;
        pick += count;
      };
      if (axes == 1 && lanes_ == 1) {
        move_run(0, picks_, std::integral_constant<int64_t, 0>());
        continue;
      }
      int64_t lane = pick % lanes_;
      while (axes == 1 && pick < picks_ && slice < end) {
        move_run(lane, lanes_ - lane, bytes);
        lane = 0;
      }
      for (; pick < picks_ && slice < end; ++pick, ++slice) {
        const int64_t at = locate_slice(source_, outer, indices + pick * axes) + lane;
        std::memmove(data[0] + slice * bytes, data[1] + at * element_bytes, bytes);
        lane = lane + 1 < lanes_ ? lane + 1 : 0;
      }
    }
  }

  View source_;
  int64_t lanes_;
  int64_t picks_;
  int64_t indices_stride_;
  int64_t slice_bytes_;
  Split split_;
};

// Operands, both dense: int64 output [rank, count], and a bool tensor with `count` true elements.
class NonZero {
 public:
  explicit NonZero(const Request& request) {
    expect(request.operands.size() == 2);
    const View& output = request.operands[0];
    mask_ = request.operands[1];
    expect(is_dense_int64(output) && output.rank == 2 && output.dim(0) == mask_.rank &&
           mask_.type == DType::kBool && mask_.is_dense());
    count_ = output.dim(1);
  }
  static Work work() { return {}; }

  void run(Data data, int64_t /*task*/, std::byte* /*scratch*/) const {
    const int last = mask_.rank - 1;
    const int64_t cols = mask_.dim(last);
    const int64_t rows = mask_.count(0, last);
    auto* output = as<int64_t>(data[0]);
    int64_t found = 0;
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t row_start = found;
      const std::byte* flags = data[1] + row * cols;
      for (int64_t col = 0; col < cols && found < count_; ++col) {  // without a branch on the data
        output[last * count_ + found] = col;
        found += flags[col] != std::byte{0} ? 1 : 0;
      }
      int64_t rest = row;
      for (int axis = last - 1; axis >= 0 && found > row_start; rest /= mask_.dims[axis--]) {
        std::fill_n(output + axis * count_ + row_start, found - row_start, rest % mask_.dims[axis]);
      }
    }
  }

 private:
  View mask_;
  int64_t count_;
};

}  // namespace
}  // namespace corten::kernels

CORTEN_DEFINE_KERNEL(literal, Literal);
CORTEN_DEFINE_KERNEL(iota, Iota);
CORTEN_DEFINE_KERNEL(gather, Gather);
CORTEN_DEFINE_KERNEL(nonzero, NonZero);
