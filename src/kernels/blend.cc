#include "kernels/blend.h"

#include "kernels/catalog.h"
#include "kernels/indices.h"

namespace corten::kernels {
namespace {

// Operands: a float32 output [outer, n, rows, cols] and source [outer, size, rows, cols], both with
// contiguous rows; then dense int64 indices and float32 weights, both [n, taps].
class Blend {
 public:
  explicit Blend(const Request& request) : blend_(kBlend[request.isa]) {
    expect(request.operands.size() == 4);
    const View& out = request.operands[0];
    const View& in = request.operands[1];
    const View& indices = request.operands[2];
    const View& weights = request.operands[3];
    for (const View* view : {&out, &in}) {
      expect(view->rank == 4 && view->type == DType::kFloat32 && view->has_dense_rows() &&
             view->dim(0) == out.dim(0) && view->dim(2) == out.dim(2) &&
             view->dim(3) == out.dim(3));
    }
    expect(indices.rank == 2 && is_dense_int64(indices) && indices.dim(0) == out.dim(1) &&
           indices.dim(1) > 0 && indices.dim(1) <= kIndicesAtOnce &&
           weights.type == DType::kFloat32 && weights.is_dense() &&
           weights.count() == indices.count());
    args_ = {nullptr, out.stride(1), out.stride(2), nullptr,        in.stride(1), in.stride(2),
             nullptr, nullptr,       out.dim(1),    indices.dim(1), out.dim(2),   out.dim(3)};
    size_ = in.dim(1);
    outer_ = out.dim(0);
    out_outer_ = out.stride(0);
    in_outer_ = in.stride(0);
    if (args_.out_row == args_.cols && args_.in_row == args_.cols) {
      args_.cols *= std::exchange(args_.rows, 1);
    }
    if (args_.rows * args_.cols == 1) {
      group_ = kLinesAtOnce;
      args_.out_row = out_outer_;
      args_.in_row = in_outer_;
    }
    split_ = Split(ceil_div(outer_, group_) * args_.count,
                   0.05 * static_cast<double>(out.count()) * static_cast<double>(args_.taps + 1),
                   request.threads);
  }

  Work work() const { return {.tasks = split_.tasks()}; }

  void run(Data data, int64_t task, std::byte* /*scratch*/) const {
    BlendArgs args = args_;
    // A copy, since a damaged program could have the output overwrite them once they are checked.
    std::array<int64_t, kIndicesAtOnce> indices;
    args.indices = indices.data();
    for (int64_t unit = split_.begin(task); unit < split_.end(task); unit += args.count) {
      const int64_t outer = unit / args_.count * group_;
      const int64_t first = unit % args_.count;
      args.count =
          std::min({args_.count - first, split_.end(task) - unit, kIndicesAtOnce / args.taps});
      args.rows = args_.rows * std::min(group_, outer_ - outer);
      args.out = as<float>(data[0]) + outer * out_outer_ + first * args.out_step;
      args.in = as<float>(data[1]) + outer * in_outer_;
      std::copy_n(as<int64_t>(data[2]) + first * args.taps, args.count * args.taps,
                  indices.begin());
      args.weights = as<float>(data[3]) + first * args.taps;
      for (const int64_t index : std::span(args.indices, args.count * args.taps)) {
        if (index < 0 || index >= size_) refuse_index(index, size_);
      }
      blend_(args);
    }
  }

 private:
  // Along the last axis, so many lines share the work on their indices.
  static constexpr int64_t kLinesAtOnce = 32;

  static constexpr int64_t kIndicesAtOnce = 512;

  BlendFn* blend_;
  BlendArgs args_;  // without addresses
  int64_t size_;
  int64_t outer_;
  int64_t group_ = 1;
  int64_t out_outer_;
  int64_t in_outer_;
  Split split_;
};

}  // namespace

void blend_plain(const BlendArgs& args) {
  for (int64_t row = 0; row < args.rows; ++row) {
    for (int64_t at = 0; at < args.count; ++at) {
      for (int64_t col = 0; col < args.cols; ++col) {
        float sum = -0.0F;
        for (int64_t tap = at * args.taps; tap < (at + 1) * args.taps; ++tap) {
          sum += args.weights[tap] *
                 args.in[args.indices[tap] * args.in_step + row * args.in_row + col];
        }
        args.out[at * args.out_step + row * args.out_row + col] = sum;
      }
    }
  }
}

}  // namespace corten::kernels

CORTEN_DEFINE_KERNEL(blend, Blend);
