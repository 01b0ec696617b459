// The softmax and norm kernels. Both take a dense float32 output and input, [rows, cols].
#include "kernels/rows.h"

#include <cmath>
#include <limits>

#include "kernels/catalog.h"

namespace corten::kernels {
namespace {

class Rows {
 public:
  Rows(const Request& request, double nanoseconds_each) {
    expect(request.operands.size() >= 2);
    const View& output = request.operands[0];
    const View& input = request.operands[1];
    for (const View& view : request.operands) {
      expect(view.type == DType::kFloat32 && view.is_dense());
    }
    expect(output.rank == 2 && input.count() == output.count());
    cols = output.dim(1);
    split = Split(output.dim(0), nanoseconds_each * static_cast<double>(output.count()),
                  request.threads);
  }

  Work work() const { return {.tasks = split.tasks(), .flush_subnormals = true}; }

 protected:
  float* first_row(std::byte* data, int64_t task) const {
    return as<float>(data) + split.begin(task) * cols;
  }
  int64_t rows(int64_t task) const { return split.end(task) - split.begin(task); }

  int64_t cols;
  Split split;
};

class Softmax : public Rows {
 public:
  explicit Softmax(const Request& request)
      : Rows(request, 0.25), softmax_(kSoftmaxRows[request.isa]) {}

  void run(Data data, int64_t task, std::byte* /*scratch*/) const {
    softmax_({first_row(data[0], task), first_row(data[1], task), rows(task), cols});
  }

 private:
  SoftmaxFn* softmax_;
};

// Further operands: the scale and the bias, [cols], each if present. Parameters: epsilon,
// centred, has a scale, has a bias.
class Norm : public Rows {
 public:
  explicit Norm(const Request& request) : Rows(request, 0.15), norm_(kNormRows[request.isa]) {
    expect(request.params.size() == 4);
    epsilon_ = float_param(request.params[0]);
    centred_ = request.params[1] != 0;
    size_t next = 2;
    scale_ = request.params[2] != 0 ? next++ : 0;
    bias_ = request.params[3] != 0 ? next++ : 0;
    expect(request.operands.size() == next);
    for (const View& view : request.operands.subspan(2)) expect(view.count() == cols);
  }

  void run(Data data, int64_t task, std::byte* /*scratch*/) const {
    norm_({first_row(data[0], task), first_row(data[1], task), rows(task), cols,
           scale_ != 0 ? as<float>(data[scale_]) : nullptr,
           bias_ != 0 ? as<float>(data[bias_]) : nullptr, epsilon_, centred_});
  }

 private:
  NormFn* norm_;
  float epsilon_;
  bool centred_;
  size_t scale_;  // operand numbers, or 0
  size_t bias_;
};

}  // namespace

void softmax_plain(const SoftmaxArgs& args) {
  for (int64_t row = 0; row < args.rows; ++row) {
    float* out = args.out + row * args.cols;
    float largest = -std::numeric_limits<float>::infinity();
    for (int64_t col = 0; col < args.cols; ++col) {
      const float mask =
          args.mask != nullptr ? args.mask[row * args.mask_stride + col * args.mask_step] : 0;
      out[col] = args.mask_replaces && mask != 0
                     ? mask
                     : args.in[row * args.cols + col] * args.scale + mask;
      largest = std::max(largest, out[col]);
    }
    double sum = 0;
    for (int64_t col = 0; col < args.cols; ++col) sum += out[col] = std::exp(out[col] - largest);
    for (int64_t col = 0; col < args.cols; ++col) {
      out[col] = args.nan_to_zero && std::isnan(sum) ? 0 : static_cast<float>(out[col] / sum);
    }
    if (args.factors != nullptr) args.factors[row] = 1;
  }
}

void norm_plain(const NormArgs& args) {
  const auto count = static_cast<double>(args.cols);
  for (int64_t row = 0; row < args.rows; ++row) {
    const float* in = args.in + row * args.cols;
    double sum = 0;
    for (int64_t col = 0; col < args.cols; ++col) sum += in[col];
    const double mean = args.centred ? sum / count : 0;
    double squares = 0;
    for (int64_t col = 0; col < args.cols; ++col) squares += (in[col] - mean) * (in[col] - mean);
    const double deviation = std::sqrt(squares / count + args.epsilon);
    for (int64_t col = 0; col < args.cols; ++col) {
      double value = (in[col] - mean) / deviation;
      if (args.scale != nullptr) value *= args.scale[col];
      if (args.bias != nullptr) value += args.bias[col];
      args.out[row * args.cols + col] = static_cast<float>(value);
    }
  }
}

}  // namespace corten::kernels

CORTEN_DEFINE_KERNEL(softmax, Softmax);
CORTEN_DEFINE_KERNEL(norm, Norm);
