// The softmax, norm and range kernels. Each takes a dense float32 output and input, [rows, cols].
#include "kernels/rows.h"

#include <cmath>
#include <limits>
#include <optional>

#include "kernels/catalog.h"

namespace corten::kernels {
namespace {

class Rows {
 public:
  Rows(const Request& request, double nanoseconds_each, std::optional<int64_t> output_cols = {}) {
    expect(request.operands.size() >= 2);
    const View& output = request.operands[0];
    const View& input = request.operands[1];
    for (const View& view : request.operands) {
      expect(view.type == DType::kFloat32 && view.is_dense());
    }
    expect(input.rank == 2 && output.rank == 2 && output.dim(0) == input.dim(0) &&
           output.dim(1) == output_cols.value_or(input.dim(1)));
    cols = input.dim(1);
    split =
        Split(input.dim(0), nanoseconds_each * static_cast<double>(input.count()), request.threads);
  }

  Work work() const { return {.tasks = split.tasks(), .flush_subnormals = flushes}; }

 protected:
  float* first_row(std::byte* data, int64_t task) const {
    return as<float>(data) + split.begin(task) * cols;
  }
  int64_t rows(int64_t task) const { return split.end(task) - split.begin(task); }

  int64_t cols;
  Split split;
  bool flushes = true;
};

// Parameter: whether it gives the logarithm.
class Softmax : public Rows {
 public:
  explicit Softmax(const Request& request)
      : Rows(request, 0.25),
        softmax_(kSoftmaxRows[request.isa]),
        copy_(kCopyRectangle[request.isa]) {
    expect(request.params.size() == 1);
    gives_logarithm_ = request.params[0] != 0;
  }

  void run(Data data, int64_t task, std::byte* /*scratch*/) const {
    softmax_({.out = first_row(data[0], task),
              .in = first_row(data[1], task),
              .rows = rows(task),
              .cols = cols,
              .gives_logarithm = gives_logarithm_,
              .copy = copy_});
  }

 private:
  SoftmaxFn* softmax_;
  CopyFn* copy_;
  bool gives_logarithm_;
};

// Further operands: the scale and the bias, each if present. Parameters: epsilon, centred, has a
// scale, has a bias, and whether those are by row.
class Norm : public Rows {
 public:
  explicit Norm(const Request& request) : Rows(request, 0.15), norm_(kNormRows[request.isa]) {
    expect(request.params.size() == 5);
    epsilon_ = float_param(request.params[0]);
    centred_ = request.params[1] != 0;
    size_t next = 2;
    scale_ = request.params[2] != 0 ? next++ : 0;
    bias_ = request.params[3] != 0 ? next++ : 0;
    expect(request.operands.size() == next);
    period_ = request.params[4] != 0 && next > 2 ? request.operands[2].count() : 0;
    for (const View& view : request.operands.subspan(2)) {
      expect(view.count() == (period_ > 0 ? period_ : cols));
    }
  }

  void run(Data data, int64_t task, std::byte* /*scratch*/) const {
    norm_({first_row(data[0], task), first_row(data[1], task), rows(task), cols,
           scale_ != 0 ? as<float>(data[scale_]) : nullptr,
           bias_ != 0 ? as<float>(data[bias_]) : nullptr, epsilon_, centred_, period_,
           split.begin(task)});
  }

 private:
  NormFn* norm_;
  float epsilon_;
  bool centred_;
  int64_t period_;
  size_t scale_;  // operand numbers, or 0
  size_t bias_;
};

// The output has two columns: see op::Range. Parameter: whether they are a scale and a zero.
class Range : public Rows {
 public:
  explicit Range(const Request& request) : Rows(request, 0.04, 2), range_(kRangeRows[request.isa]) {
    expect(request.params.size() == 1);
    gives_steps_ = request.params[0] != 0;
    flushes = false;
  }

  void run(Data data, int64_t task, std::byte* /*scratch*/) const {
    float* pair = as<float>(data[0]) + 2 * split.begin(task);
    range_({pair, first_row(data[1], task), rows(task), cols});
    for (int64_t row = 0; gives_steps_ && row < rows(task); ++row, pair += 2) {
      const float scale = pair[0] == pair[1] ? 1 : (pair[1] - pair[0]) / 255;
      const float zero = std::nearbyint(0 - pair[0] / scale);
      pair[0] = scale;
      pair[1] = zero > 255 ? 255 : zero > 0 ? zero : 0;
    }
  }

 private:
  RangeFn* range_;
  bool gives_steps_;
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
    for (int64_t col = 0; col < args.cols; ++col) {
      const float power = std::exp(out[col] -= largest);
      if (!args.gives_logarithm) out[col] = power;
      sum += power;
    }
    const double log_sum = std::log(sum);
    for (int64_t col = 0; col < args.cols; ++col) {
      const double value = args.gives_logarithm ? out[col] - log_sum : out[col] / sum;
      out[col] = args.nan_to_zero && std::isnan(sum) ? 0 : static_cast<float>(value);
    }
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
      if (args.scale != nullptr) value *= args.scale[args.place_of(row, col)];
      if (args.bias != nullptr) value += args.bias[args.place_of(row, col)];
      args.out[row * args.cols + col] = static_cast<float>(value);
    }
  }
}

void range_plain(const RangeArgs& args) {
  for (int64_t row = 0; row < args.rows; ++row) {
    float& least = args.out[2 * row] = 0;
    float& greatest = args.out[2 * row + 1] = 0;
    for (const float x : std::span(args.in + row * args.cols, args.cols)) {
      if (x < least || std::isnan(x)) least = x;
      if (x > greatest || std::isnan(x)) greatest = x;
    }
  }
}

}  // namespace corten::kernels

CORTEN_DEFINE_KERNEL(softmax, Softmax);
CORTEN_DEFINE_KERNEL(norm, Norm);
CORTEN_DEFINE_KERNEL(range, Range);
