// Kernels that rank elements and keep the best.
#include <cmath>
#include <numeric>

#include "kernels/catalog.h"
#include "kernels/indices.h"
#include "kernels/rows.h"

namespace corten::kernels {
namespace {

// Orders indices by their values, with NaN above every number and equal values in index order.
template <class T>
auto ranking(const T* values, bool largest_first) {
  return [=](int64_t a, int64_t b) {
    const T x = values[largest_first ? b : a];
    const T y = values[largest_first ? a : b];
    if (x < y || y < x) return x < y;
    return std::isnan(x) != std::isnan(y) ? std::isnan(y) : a < b;
  };
}

// Operands, both dense: int64 indices [rows, k], best first, and values [rows, length] of a 32- or
// 64-bit type. Parameter: whether the largest are best.
class TopK {
 public:
  explicit TopK(const Request& request) : reduce_(kReduce[request.isa]) {
    expect(request.operands.size() == 2 && request.params.size() == 1);
    const View& output = request.operands[0];
    const View& input = request.operands[1];
    expect(output.rank == 2 && input.rank == 2 && is_dense_int64(output) && input.is_dense() &&
           output.dim(0) == input.dim(0) && output.dim(1) <= input.dim(1) &&
           size_of(input.type) >= 4 && input.type != DType::kUInt32);
    type_ = input.type;
    kept_ = output.dim(1);
    length_ = input.dim(1);
    largest_first_ = request.params[0] != 0;
    split_ = Split(input.dim(0), 2 * static_cast<double>(input.count()), request.threads);
    scratch_.add<int64_t>(length_);
    bests_at_ = scratch_.add<float>(length_);
    // This evens out the work of ranking the columns, and that of searching k of them.
    const double balanced =
        std::sqrt(static_cast<double>(length_) * static_cast<double>(kept_) / 3);
    columns_ = round_up(std::max(static_cast<int64_t>(balanced), kept_ + kept_ / 2), 8);
    if (2 * columns_ > length_) columns_ = 0;
  }

  Work work() const { return {split_.tasks(), scratch_.bytes()}; }

  void run(Data data, int64_t task, std::byte* scratch) const {
    switch (type_) {
      case DType::kFloat32: rank_floats(data, task, scratch); break;
      case DType::kFloat64: rank_rows<double>(data, task, scratch); break;
      case DType::kInt32: rank_rows<int32_t>(data, task, scratch); break;
      case DType::kInt64: rank_rows<int64_t>(data, task, scratch); break;
      default: rank_rows<uint64_t>(data, task, scratch);
    }
  }

 private:
  // A number that orders as `ranking` does, the best highest, above the complement of the index.
  uint64_t key_of(float value, int64_t index) const {
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint32_t size = bits & 0x7FFFFFFF;
    const uint32_t rank =
        size > 0x7F800000 ? 0xFFFFFFFF : 0x80000000 + (bits == size ? size : -size);
    return uint64_t{largest_first_ ? rank : ~rank} << 32 | ~static_cast<uint32_t>(index);
  }

  // Moves the best keys to the front, in order. Few are sorted by insertion, without a branch.
  void sort_best(uint64_t* keys, int64_t count) const {
    constexpr int64_t kMostInserted = 24;
    const int64_t kept = kept_;
    if (kept > kMostInserted) {
      std::nth_element(keys, keys + kept - 1, keys + count, std::greater());
      std::sort(keys, keys + kept, std::greater());
      return;
    }
    for (int64_t index = 1; index < count; ++index) {
      uint64_t key = keys[index];
      if (index > 8 * kept && key < keys[kept - 1]) continue;
      for (int64_t place = 0; place < std::min(kept, index); ++place) {
        key = std::min(key, std::exchange(keys[place], std::max(key, keys[place])));
      }
      keys[index] = key;
    }
  }

  // Lays the row out as a matrix, and lists the keys that may be among the best. The best of each
  // column is found by vectors, and an element that k of those beat is out. Returns their number.
  int64_t find_candidates(const float* values, float* bests, uint64_t* keys) const {
    const int64_t columns = columns_;
    const int64_t whole = columns > 0 ? length_ / columns * columns : 0;
    for (int64_t first = 0; first < columns; first += kMaxReducedAcross) {
      reduce_({largest_first_ ? ReduceOp::kMax : ReduceOp::kMin, DType::kFloat32,
               reinterpret_cast<std::byte*>(bests + first),
               reinterpret_cast<const std::byte*>(values + first),
               std::min(kMaxReducedAcross, columns - first), whole / columns, columns});
    }
    // An index that is past all others makes a key that its equals are not below.
    for (int64_t col = 0; col < columns; ++col) keys[col] = key_of(bests[col], UINT32_MAX);
    if (columns > 0) sort_best(keys, columns);
    const uint64_t least = columns > 0 ? keys[kept_ - 1] : 0;
    int64_t count = 0;
    const auto take = [&](int64_t index, int64_t end, int64_t step) {
      for (; index < end; index += step) {
        const uint64_t key = keys[count] = key_of(values[index], index);
        count += key >= least ? 1 : 0;
      }
    };
    for (int64_t col = 0; col < columns; ++col) {
      // A minimum of NaN hides the column's numbers.
      if (key_of(bests[col], 0) >= least || std::isnan(bests[col])) take(col, whole, columns);
    }
    take(whole, length_, 1);
    return count;
  }

  void rank_floats(Data data, int64_t task, std::byte* scratch) const {
    if (length_ > UINT32_MAX) return rank_rows<float>(data, task, scratch);
    auto* keys = as<uint64_t>(scratch);
    for (int64_t row = split_.begin(task); row < split_.end(task); ++row) {
      sort_best(keys, find_candidates(as<float>(data[1]) + row * length_,
                                      as<float>(scratch + bests_at_), keys));
      std::transform(keys, keys + kept_, as<int64_t>(data[0]) + row * kept_,
                     [](uint64_t key) { return ~static_cast<uint32_t>(key); });
    }
  }

  template <class T>
  void rank_rows(Data data, int64_t task, std::byte* scratch) const {
    auto* order = as<int64_t>(scratch);
    for (int64_t row = split_.begin(task); row < split_.end(task); ++row) {
      const auto is_better = ranking(as<T>(data[1]) + row * length_, largest_first_);
      // A heap of the best rejects most elements with one comparison, but only while it is small.
      const int64_t held = kept_ * 16 < length_ ? kept_ : length_;
      std::iota(order, order + held, int64_t{0});
      if (held < length_) {
        const T* values = as<T>(data[1]) + row * length_;
        std::make_heap(order, order + held, is_better);
        T worst = values[*order];
        for (int64_t index = held, end = length_; index < end; ++index) {
          if ((largest_first_ ? values[index] <= worst : values[index] >= worst) ||
              !is_better(index, *order)) {
            continue;
          }
          std::pop_heap(order, order + held, is_better);
          order[held - 1] = index;
          std::push_heap(order, order + held, is_better);
          worst = values[*order];
        }
      }
      std::sort(order, order + held, is_better);
      std::copy_n(order, kept_, as<int64_t>(data[0]) + row * kept_);
    }
  }

  ReduceFn* reduce_;
  DType type_;
  int64_t kept_;
  int64_t length_;
  int64_t columns_;  // or 0 if every element is a candidate
  int64_t bests_at_;
  bool largest_first_;
  Split split_;
  ScratchLayout scratch_;
};

// Non-maximum suppression. Operands, all dense: int64 output [batch, classes, k], the chosen boxes
// in order and then -1; float32 boxes [batch, n, 4] as two low and then two high coordinates;
// scores [batch, classes, n]; and two limits: the largest overlap, and the score to exceed.
class Suppress {
 public:
  explicit Suppress(const Request& request) {
    expect(request.operands.size() == 4);
    const View& output = request.operands[0];
    const View& scores = request.operands[2];
    for (const View& view : request.operands.subspan(1)) {
      expect(view.type == DType::kFloat32 && view.is_dense());
    }
    expect(output.rank == 3 && scores.rank == 3 && is_dense_int64(output) &&
           output.dim(0) == scores.dim(0) && output.dim(1) == scores.dim(1) &&
           request.operands[1].count() == scores.dim(0) * scores.dim(2) * 4 &&
           request.operands[3].count() == 2);
    classes_ = scores.dim(1);
    boxes_ = scores.dim(2);
    kept_ = output.dim(2);
    split_ = Split(scores.count(0, 2), 2 * static_cast<double>(scores.count()), request.threads);
    scratch_.add<int64_t>(boxes_);
  }

  Work work() const { return {split_.tasks(), scratch_.bytes()}; }

  void run(Data data, int64_t task, std::byte* scratch) const {
    const float* limits = as<float>(data[3]);
    for (int64_t row = split_.begin(task); row < split_.end(task); ++row) {
      const Box* boxes = as<Box>(data[1]) + row / classes_ * boxes_;
      const float* scores = as<float>(data[2]) + row * boxes_;
      auto* const candidates = as<int64_t>(scratch);
      int64_t* end = candidates;
      for (int64_t box = 0; box < boxes_; ++box) {
        if (scores[box] > limits[1]) *end++ = box;
      }
      std::sort(candidates, end, ranking(scores, true));

      int64_t* const chosen = as<int64_t>(data[0]) + row * kept_;
      int64_t count = 0;
      for (const int64_t* next = candidates; next != end && count < kept_; ++next) {
        const auto suppresses = [&](int64_t box) {
          return overlap(boxes[box], boxes[*next]) > limits[0];
        };
        if (std::none_of(chosen, chosen + count, suppresses)) chosen[count++] = *next;
      }
      std::fill(chosen + count, chosen + kept_, -1);
    }
  }

 private:
  using Box = std::array<float, 4>;

  // Intersection over union.
  static float overlap(const Box& a, const Box& b) {
    const float height = std::min(a[2], b[2]) - std::max(a[0], b[0]);
    const float width = std::min(a[3], b[3]) - std::max(a[1], b[1]);
    if (height <= 0 || width <= 0) return 0;
    return height * width /
           ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - height * width);
  }

  int64_t classes_;
  int64_t boxes_;
  int64_t kept_;
  Split split_;
  ScratchLayout scratch_;
};

}  // namespace
}  // namespace corten::kernels

CORTEN_DEFINE_KERNEL(top_k, TopK);
CORTEN_DEFINE_KERNEL(suppress, Suppress);
