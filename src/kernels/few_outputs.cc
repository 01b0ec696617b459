#include "kernels/few_outputs.h"

#include "kernels/catalog.h"
#include "kernels/epilogue.h"

namespace corten::kernels {
namespace {

// Operands: the output [1, pixels, outputs], the Window's float32 input, dense weights [outputs,
// taps * channels], then an Epilogue's. The parameters are the Window's and the Epilogue's.
class FewOutputs {
 public:
  explicit FewOutputs(const Request& request) : convolve_(kFewOutputs[request.isa]) {
    expect(request.operands.size() >= 3);
    const View& output = request.operands[0];
    const View& input = request.operands[1];
    const View& weights = request.operands[2];
    window_ = Window(input, request.params);
    channels_ = input.dim(-1);
    outputs_ = output.dim(-1);
    expect(output.rank == 3 && output.dim(0) == 1 && output.dim(1) == window_.pixels() &&
           weights.type == DType::kFloat32 && weights.rank == 2 && weights.is_dense() &&
           weights.dim(0) == outputs_ && weights.dim(1) == checked_mul(window_.taps(), channels_));
    epilogue_ =
        Epilogue(request, {3, Window::kParams, false, kFewOutputsPixels, outputs_}, scratch_);
    table_at_ = scratch_.add<const float*>(checked_mul(window_.taps(), kFewOutputsPixels));
    zeros_at_ = scratch_.add<float>(channels_);
    operations_ = 2 * static_cast<double>(output.count()) * static_cast<double>(weights.dim(1));
    split_ =
        Split(ceil_div(window_.pixels(), kFewOutputsPixels), 0.01 * operations_, request.threads);
  }

  Work work() const { return Work::of_product(split_.tasks(), scratch_.bytes(), operations_); }

  void run(Data data, int64_t task, std::byte* scratch) const {
    auto* table = as<const float*>(scratch + table_at_);
    auto* zeros = as<float>(scratch + zeros_at_);
    std::fill_n(zeros, channels_, 0);
    for (int64_t block = split_.begin(task); block < split_.end(task); ++block) {
      const Epilogue::Corner corner{0, block * kFewOutputsPixels, 0};
      const int64_t pixels = std::min(kFewOutputsPixels, window_.pixels() - corner.row);
      window_.point(as<float>(data[1]), corner.row, pixels, zeros, table);
      convolve_({.table = table,
                 .taps = window_.taps(),
                 .pixels = pixels,
                 .channels = channels_,
                 .has_bytes = false,
                 .out = epilogue_.output(data, corner, scratch),
                 .out_stride = epilogue_.output_stride(),
                 .weights = as<float>(data[2]),
                 .finish = epilogue_.finish(data, corner)},
                outputs_, zeros);
      epilogue_.map(data, corner, pixels, outputs_, scratch);
    }
  }

 private:
  FewOutputsFn* convolve_;
  Window window_;
  int64_t channels_;
  int64_t outputs_;
  ScratchLayout scratch_;
  Epilogue epilogue_;
  int64_t table_at_;
  int64_t zeros_at_;
  double operations_;
  Split split_;
};

}  // namespace

void few_outputs_plain(const WindowArgs& args, int64_t outputs, const float* /*zeros*/) {
  for (int64_t pixel = 0; pixel < args.pixels; ++pixel) {
    const float* weight = args.weights;
    for (int64_t output = 0; output < outputs; ++output) {
      double sum = 0;
      for (int64_t tap = 0; tap < args.taps; ++tap) {
        for (const float x : std::span(args.table[tap * args.pixels + pixel], args.channels)) {
          sum += double{x} * *weight++;
        }
      }
      args.out[pixel * args.out_stride + output] =
          args.finish(static_cast<float>(sum), pixel, output);
    }
  }
}

}  // namespace corten::kernels

CORTEN_DEFINE_KERNEL(few_outputs_conv, FewOutputs);
