#include <functional>

#include "kernels/catalog.h"

namespace corten::kernels {
namespace {

// Running sums or products. Operands: a dense output and input, [outer, length, inner], of a 32- or
// 64-bit type. Parameter: the ReduceOp.
class Accumulate {
 public:
  explicit Accumulate(const Request& request) : shape_(request.operands[0]) {
    expect(request.operands.size() == 2 && request.params.size() == 1);
    const View& input = request.operands[1];
    expect(shape_.rank == 3 && shape_.is_dense() && input.is_dense() && input.type == shape_.type &&
           input.count() == shape_.count() && size_of(input.type) >= 4);
    multiplies_ = request.params[0] == static_cast<int64_t>(ReduceOp::kProduct);
    split_ = Split(shape_.dim(0), 0.5 * static_cast<double>(shape_.count()), request.threads);
  }

  Work work() const { return {.tasks = split_.tasks()}; }

  void run(Data data, int64_t task, std::byte* /*scratch*/) const {
    switch (shape_.type) {  // integers are unsigned here, so that they wrap
      case DType::kFloat32: accumulate<float>(data, task); break;
      case DType::kFloat64: accumulate<double>(data, task); break;
      default:
        size_of(shape_.type) == 4 ? accumulate<uint32_t>(data, task)
                                  : accumulate<uint64_t>(data, task);
    }
  }

 private:
  template <class T>
  void accumulate(Data data, int64_t task) const {
    const int64_t inner = shape_.dim(2);
    const int64_t count = shape_.dim(1) * inner;
    for (int64_t outer = split_.begin(task); outer < split_.end(task); ++outer) {
      T* out = as<T>(data[0]) + outer * count;
      const T* in = as<T>(data[1]) + outer * count;
      multiplies_ ? scan(in, out, count, inner, std::multiplies())
                  : scan(in, out, count, inner, std::plus());
    }
  }

  // Short rows would wait for the stores of the row before, so their totals stay in a register.
  template <class T, class Combine>
  static void scan(const T* in, T* out, int64_t count, int64_t inner, Combine combine) {
    constexpr int64_t kShortRow = 16;
    std::copy_n(in, inner, out);
    if (inner >= kShortRow) {
      for (int64_t at = inner; at < count; ++at) out[at] = combine(out[at - inner], in[at]);
      return;
    }
    for (int64_t col = 0; col < inner; ++col) {
      T total = in[col];
      for (int64_t at = col + inner; at < count; at += inner) {
        out[at] = total = combine(total, in[at]);
      }
    }
  }

  View shape_;
  bool multiplies_;
  Split split_;
};

}  // namespace
}  // namespace corten::kernels

CORTEN_DEFINE_KERNEL(accumulate, Accumulate);
