#include "kernels/catalog.h"
#include "kernels/loop_nest.h"
#include "kernels/product.h"

namespace corten::kernels {
namespace {

// A Product whose A is [batch axes, row axes, depth] with contiguous rows, and whose B is
// [batch axes, panels, depth, 16].
class MatMul {
 public:
  explicit MatMul(const Request& request) : MatMul(request, float_core(request), 0) {}
  MatMul(const Request& request, const Core& core, size_t own_params) {
    expect(request.operands.size() >= 3);
    const View& output = request.operands[0];
    const View& a = request.operands[1];
    const int batch_axes = request.operands[2].rank - 3;
    expect(batch_axes >= 0 && a.rank > batch_axes && a.has_dense_rows());
    product_ = Product(request, core, own_params, 1,
                       core.blocks.size > 0 ? core.blocks.words() : a.dim(-1));
    expect(a.count(0, batch_axes) == output.dim(0) &&
           a.count(batch_axes, a.rank - 1) == output.dim(1));
    batches_ = LoopNest<2>(request.operands.subspan(1, 2), batch_axes);
    View rows = a;
    std::fill_n(rows.dims.begin(), batch_axes, 1);
    row_groups_ = LoopNest<1>({&rows, 1}, a.rank - 1);
    group_ = row_groups_.take_innermost();
    is_one_row_ = product_.is_one_tile_high() && output.dim(1) == 1;
  }

  Work work() const { return product_.work(); }

  void run(Data data, int64_t task, std::byte* scratch) const {
    if (is_one_row_ && task == 0) {  // a batch of one, where every instruction counts
      const float* row = as<float>(data[1]);
      product_.run_whole(data, &row, nullptr, as<float>(data[2]), scratch);
      return;
    }
    product_.run(
        data, task, scratch, false,
        [&](int64_t batch, int64_t first, int64_t rows, const float** table, const float*) {
          const auto offsets = batches_.offsets(batch);
          point_at_rows(as<float>(data[1]) + offsets[0], first, rows, table);
          return as<float>(data[2]) + offsets[1];
        });
  }

 private:
  void point_at_rows(const float* a, int64_t first, int64_t rows, const float** table) const {
    const int64_t stride = group_.strides[0];
    int64_t group = first < group_.count ? 0 : first / group_.count;
    for (int64_t row = first - group * group_.count; rows > 0; ++group, row = 0) {
      const float* start = a + row_groups_.offsets(group)[0] + row * stride;
      const int64_t count = std::min(rows, group_.count - row);
      for (int64_t index = 0; index < count; ++index) *table++ = start + index * stride;
      rows -= count;
    }
  }

  bool is_one_row_;
  Product product_;
  LoopNest<2> batches_;
  LoopNest<1> row_groups_;
  LoopNest<1>::Loop group_;  // evenly spaced rows
};

struct PairedMatMul : MatMul {
  explicit PairedMatMul(const Request& request) : MatMul(request, paired_core(request), 0) {}
};

// Its first parameter is narrow_core's.
struct NarrowMatMul : MatMul {
  explicit NarrowMatMul(const Request& request) : MatMul(request, narrow_core(request), 1) {}
};

// Its first parameters are the bits of a weight, the size of a block, whether there are zeros, and
// whether A comes from the quantize_blocks kernel. It has no batch axes. The scales and zeros are
// dense, and packed as B is.
struct BlockMatMul : MatMul {
  explicit BlockMatMul(const Request& request) : MatMul(request, core_of(request), 4) {}

  static Core core_of(const Request& request) {
    expect(request.operands.size() >= 5 && request.params.size() >= 4);
    const View& a = request.operands[1];
    const View& b = request.operands[2];
    const View& scales = request.operands[3];
    const View& zeros = request.operands[4];
    expect(a.rank > 0 && b.rank == 3 && scales.rank == 3 && scales.type == DType::kFloat32 &&
           scales.is_dense() && scales.dim(0) == b.dim(0) && scales.dim(2) == kPanelCols);
    const WeightBlocks blocks{request.params[0], request.params[1], scales.dim(1),
                              request.params[2] != 0};
    expect(blocks.is_valid() &&
           (!blocks.has_zeros || (zeros.is_dense() && zeros.count() == scales.count())));
    const bool is_quantized = request.params[3] != 0;
    expect(a.dim(-1) ==
           checked_mul(blocks.count, is_quantized ? blocks.quantized_words() : blocks.size));
    const auto& builds = !is_quantized       ? kBlockGemm
                         : request.dots.int8 ? kQuantizedBlockDotGemm
                                             : kQuantizedBlockGemm;
    return {builds[request.isa], static_cast<int>(32 / blocks.bits), false, blocks};
  }
};

// For float64 and 64-bit integers, which wrap. Operands: output [batch axes, M, N],
// A [batch axes, M, K] and B [batch axes, K, N]; the rows of the output and of B are contiguous.
class WideMatMul {
 public:
  explicit WideMatMul(const Request& request) {
    expect(request.operands.size() == 3);
    const View& output = request.operands[0];
    const View& a = request.operands[1];
    const View& b = request.operands[2];
    expect(output.rank >= 2 && a.rank == output.rank && b.rank == output.rank &&
           size_of(output.type) == 8 && a.type == output.type && b.type == output.type &&
           a.dim(-2) == output.dim(-2) && a.dim(-1) == b.dim(-2) && b.dim(-1) == output.dim(-1) &&
           output.has_dense_rows() && b.has_dense_rows());
    batches_ = LoopNest<3>(request.operands, output.rank - 2);
    is_float_ = output.type == DType::kFloat64;
    rows_ = a.dim(-2);
    depth_ = a.dim(-1);
    cols_ = b.dim(-1);
    row_strides_ = {output.stride(-2), a.stride(-2), b.stride(-2)};
    a_col_stride_ = a.stride(-1);
    split_ = Split(batches_.count() * rows_,
                   0.2 * static_cast<double>(output.count()) * static_cast<double>(depth_),
                   request.threads);
  }

  Work work() const { return {.tasks = split_.tasks()}; }

  void run(Data data, int64_t task, std::byte* /*scratch*/) const {
    for (int64_t unit = split_.begin(task); unit < split_.end(task); ++unit) {
      is_float_ ? multiply_row<double>(data, unit) : multiply_row<uint64_t>(data, unit);
    }
  }

 private:
  template <class T>
  void multiply_row(Data data, int64_t unit) const {
    const auto offsets = batches_.offsets(unit / rows_);
    T* __restrict out = as<T>(data[0]) + offsets[0] + unit % rows_ * row_strides_[0];
    const T* a = as<T>(data[1]) + offsets[1] + unit % rows_ * row_strides_[1];
    const int64_t cols = cols_;
    std::fill_n(out, cols, T{0});
    for (int64_t k = 0; k < depth_; ++k) {
      const T factor = a[k * a_col_stride_];
      const T* b = as<T>(data[2]) + offsets[2] + k * row_strides_[2];
      for (int64_t col = 0; col < cols; ++col) out[col] += factor * b[col];
    }
  }

  LoopNest<3> batches_;
  bool is_float_;
  int64_t rows_;
  int64_t depth_;
  int64_t cols_;
  std::array<int64_t, 3> row_strides_;
  int64_t a_col_stride_;
  Split split_;
};

}  // namespace
}  // namespace corten::kernels

CORTEN_DEFINE_KERNEL(matmul, MatMul);
CORTEN_DEFINE_KERNEL(wide_matmul, WideMatMul);
CORTEN_DEFINE_KERNEL(narrow_matmul, NarrowMatMul);
CORTEN_DEFINE_KERNEL(block_matmul, BlockMatMul);
CORTEN_DEFINE_KERNEL(paired_matmul, PairedMatMul);
