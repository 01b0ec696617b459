#include <cmath>
#include <limits>

#include "kernels/catalog.h"
#include "kernels/copy.h"
#include "kernels/rows.h"

namespace corten::kernels {
namespace {

using enum ReduceOp;

bool gives_index(ReduceOp op) { return op == kArgMin || op == kArgMax; }

template <class T>
struct Line {
  const T* first;
  int64_t step;
  int64_t length;
  bool is_squared;

  T operator[](int64_t index) const {
    const T value = first[index * step];
    if constexpr (std::is_same_v<T, float>) return is_squared ? value * value : value;
    return value;
  }
};

// The first of the best elements. A NaN beats every number.
template <class T>
int64_t best_index(const Line<T>& line, bool largest) {
  int64_t best = 0;
  for (int64_t index = 0; index < line.length; ++index) {
    if (std::isnan(line[index])) return index;
    if (largest ? line[index] > line[best] : line[index] < line[best]) best = index;
  }
  return best;
}

template <class T>
T reduce_line(ReduceOp op, const Line<T>& line) {
  using Limits = std::numeric_limits<T>;
  if (op == kMin || op == kMax) {
    if (line.length > 0) return line[best_index(line, op == kMax)];
    if constexpr (Limits::has_infinity) {
      return op == kMax ? -Limits::infinity() : Limits::infinity();
    }
    return op == kMax ? Limits::min() : Limits::max();
  }
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;  // integers wrap
  Total total = op == kProduct ? 1 : 0;
  for (int64_t index = 0; index < line.length; ++index) {
    const auto value = static_cast<Total>(line[index]);
    total = op == kProduct ? total * value : total + value;
  }
  if (op != kMean) return static_cast<T>(total);
  if constexpr (std::is_integral_v<T>) {
    using Wide = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
    return static_cast<T>(static_cast<Wide>(total) /
                          static_cast<Wide>(std::max<int64_t>(line.length, 1)));
  }
  return static_cast<T>(total / static_cast<Total>(line.length));
}

template <class T>
void reduce_lines(const ReduceArgs& args) {
  const auto* in = reinterpret_cast<const T*>(args.in);
  for (int64_t index = 0; index < args.count; ++index) {
    const auto line = args.across != 0
                          ? Line<T>{in + index, args.across, args.length, args.of_squares}
                          : Line<T>{in + index * args.length, 1, args.length, args.of_squares};
    if (gives_index(args.op)) {
      as<int64_t>(args.out)[index] = best_index(line, args.op == kArgMax);
    } else {
      as<T>(args.out)[index] = reduce_line(args.op, line);
    }
  }
}

// Operands: a dense output [outer] and input [outer, length], or a dense output [outer, inner] and
// an input [outer, length, inner] with contiguous rows. The two forms sum in different orders, so
// the choice is the compiler's and never depends on a size. Parameters: the ReduceOp, and whether
// it takes squares.
class Reduce {
 public:
  explicit Reduce(const Request& request)
      : reduce_(kReduce[request.isa]), copy_(kCopyRectangle[request.isa]) {
    expect(request.operands.size() == 2 && request.params.size() == 2 && request.params[0] >= 0 &&
           request.params[0] < std::ssize(kReduceOpNames));
    const View& output = request.operands[0];
    const View& input = request.operands[1];
    op_ = static_cast<ReduceOp>(request.params[0]);
    of_squares_ = request.params[1] != 0;
    type_ = input.type;
    expect((input.rank == 2 ? input.is_dense() : input.rank == 3 && input.has_dense_rows()) &&
           output.is_dense() && size_of(type_) >= 4 && type_ != DType::kUInt32 &&
           output.type == (gives_index(op_) ? DType::kInt64 : type_));
    length_ = input.dim(1);
    inner_ = input.rank == 3 ? input.dim(2) : 0;
    expect(output.count() == input.dim(0) * std::max<int64_t>(inner_, 1));
    outer_stride_ = input.stride(0);
    across_ = inner_ > 0 && length_ > 1 ? input.stride(1) : inner_;
    expect((across_ == 0) == (inner_ == 0));
    output_size_ = size_of(output.type);
    strips_ = std::max<int64_t>(ceil_div(inner_, kStrip), 1);
    split_ =
        Split(input.dim(0) * strips_, 0.1 * static_cast<double>(input.count()), request.threads);
  }

  Work work() const { return {.tasks = split_.tasks()}; }

  void run(Data data, int64_t task, std::byte* /*scratch*/) const {
    const auto reduce = [&](int64_t out_at, int64_t in_at, int64_t count) {
      reduce_({op_, type_, data[0] + out_at * output_size_, data[1] + in_at * size_of(type_), count,
               length_, across_, of_squares_});
    };
    const int64_t begin = split_.begin(task);
    if (inner_ == 0 && type_ == DType::kFloat32 && length_ > 0 &&
        length_ <= (op_ >= kMin ? kLongestTurned : kLongestTurned / 4)) {
      reduce_short_rows(data, begin, split_.end(task));
      return;
    }
    if (inner_ == 0) {
      reduce(begin, begin * length_, split_.end(task) - begin);
      return;
    }
    for (int64_t unit = begin; unit < split_.end(task); ++unit) {
      const int64_t outer = unit / strips_;
      const int64_t col = unit % strips_ * kStrip;
      reduce(outer * inner_ + col, outer * outer_stride_ + col, std::min(kStrip, inner_ - col));
    }
  }

 private:
  static constexpr int64_t kStrip = kMaxReducedAcross;
  static constexpr int64_t kLongestTurned = 32;

  // Each would take longer to cross its vector than to fill it, so they become columns in L1.
  void reduce_short_rows(Data data, int64_t first, int64_t end) const {
    constexpr int64_t kRows = 112;  // so that the columns do not share sets of the cache
    std::array<float, kLongestTurned * kRows> turned;
    auto* columns = reinterpret_cast<std::byte*>(turned.data());
    for (; first < end; first += kRows) {
      const int64_t rows = std::min(kRows, end - first);
      copy_({columns, kRows, 1, data[1] + first * length_ * sizeof(float), 1, length_, length_,
             rows, sizeof(float)});
      reduce_(
          {op_, type_, data[0] + first * output_size_, columns, rows, length_, kRows, of_squares_});
    }
  }

  ReduceFn* reduce_;
  CopyFn* copy_;
  ReduceOp op_;
  bool of_squares_;
  DType type_;
  int64_t length_;
  int64_t inner_;  // 0 for the first form
  int64_t outer_stride_;
  int64_t across_;
  int64_t strips_;
  int64_t output_size_;
  Split split_;
};

}  // namespace

void reduce_plain(const ReduceArgs& args) {
  switch (args.type) {
    case DType::kFloat32: reduce_lines<float>(args); break;
    case DType::kFloat64: reduce_lines<double>(args); break;
    case DType::kInt32: reduce_lines<int32_t>(args); break;
    case DType::kInt64: reduce_lines<int64_t>(args); break;
    default: reduce_lines<uint64_t>(args);
  }
}

}  // namespace corten::kernels

CORTEN_DEFINE_KERNEL(reduce, Reduce);
