#include "kernels/blocks.h"

#include <cmath>

#include "base/elements.h"
#include "kernels/catalog.h"

namespace corten::kernels {
namespace {

// Operands, both dense: output [blocks, quantized words] and float32 input [blocks, size].
// Parameter: the bits of the weights that it will meet.
class QuantizeBlocks {
 public:
  explicit QuantizeBlocks(const Request& request) : quantize_(kQuantizeBlocks[request.isa]) {
    expect(request.operands.size() == 2 && request.params.size() == 1);
    const View& output = request.operands[0];
    const View& input = request.operands[1];
    expect(output.rank == 2 && input.rank == 2 && output.is_dense() && input.is_dense() &&
           size_of(output.type) == 4 && input.type == DType::kFloat32);
    blocks_ = {request.params[0], input.dim(1)};
    expect(blocks_.is_valid() && blocks_.size % 8 == 0 && output.dim(0) == input.dim(0) &&
           output.dim(1) == blocks_.quantized_words());
    split_ = Split(input.dim(0), 0.4 * static_cast<double>(input.count()), request.threads);
  }

  Work work() const { return {.tasks = split_.tasks(), .flush_subnormals = true}; }

  void run(Data data, int64_t task, std::byte* /*scratch*/) const {
    const int64_t first = split_.begin(task);
    quantize_({blocks_.bits, blocks_.size, split_.end(task) - first},
              as<float>(data[1]) + first * blocks_.size,
              as<float>(data[0]) + first * blocks_.quantized_words());
  }

 private:
  QuantizeBlocksFn* quantize_;
  WeightBlocks blocks_;
  Split split_;
};

// Where element `index` of a quantized block lies.
int64_t place_of(const WeightBlocks& blocks, int64_t index) {
  return blocks.bits == 8 ? index : index / 8 * 8 + index % 2 * 4 + index % 8 / 2;
}

// `element(row, block, index)` gives one of A.
template <class Element>
void multiply_blocks(const GemmArgs& args, const Element& element) {
  const WeightBlocks& blocks = *args.blocks;
  for (int64_t row = 0; row < args.rows; ++row) {
    for (int64_t col = 0; col < args.cols; ++col) {
      const float* b = args.b + col / kPanelCols * args.panel_stride + col % kPanelCols;
      double sum = 0;
      for (int64_t k = 0; k < blocks.count * blocks.size; ++k) {
        const int64_t at =
            (col / kPanelCols * blocks.count + k / blocks.size) * kPanelCols + col % kPanelCols;
        const int64_t bit = k * blocks.bits;
        const uint8_t byte =
            reinterpret_cast<const uint8_t*>(b + bit / 32 * kPanelCols)[bit % 32 / 8];
        const int code = byte >> bit % 8 & ((1 << blocks.bits) - 1);
        const int zero = blocks.has_zeros ? blocks.zeros[at] : 1 << (blocks.bits - 1);
        sum += element(args.a[row], k / blocks.size, k % blocks.size) *
               (static_cast<float>(code - zero) * blocks.scales[at]);
      }
      args.c[row * args.c_stride + col] = args.finish(static_cast<float>(sum), row, col);
    }
  }
}

}  // namespace

void quantize_blocks_plain(const WeightBlocks& blocks, const float* in, float* out) {
  for (int64_t block = 0; block < blocks.count;
       ++block, in += blocks.size, out += blocks.quantized_words()) {
    float largest = 0;
    float witness = 0;  // becomes NaN if an element is not finite
    for (const float x : std::span(in, blocks.size)) {
      largest = std::max(largest, std::abs(x));
      witness += 0 * x;
    }
    const float factor = 127 / std::max(largest, 1e-30F);
    out[0] = 1 / factor + witness;
    out[1] = 0;
    for (int64_t index = 0; index < blocks.size; ++index) {
      const auto code = convert<int8_t>(std::nearbyint(in[index] * factor));
      reinterpret_cast<int8_t*>(out + WeightBlocks::kHeadWords)[place_of(blocks, index)] = code;
      out[1] += code;
    }
  }
}

void block_gemm_plain(const GemmArgs& args) {
  multiply_blocks(args, [&](const float* row, int64_t block, int64_t index) {
    return double{row[block * args.blocks->size + index]};
  });
}

void quantized_block_gemm_plain(const GemmArgs& args) {
  multiply_blocks(args, [&](const float* row, int64_t block, int64_t index) {
    const float* head = row + block * args.blocks->quantized_words();
    return double{*head} * reinterpret_cast<const int8_t*>(
                               head + WeightBlocks::kHeadWords)[place_of(*args.blocks, index)];
  });
}

}  // namespace corten::kernels

CORTEN_DEFINE_KERNEL(quantize_blocks, QuantizeBlocks);
