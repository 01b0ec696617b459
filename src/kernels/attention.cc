#include <cmath>
#include <optional>
#include <utility>

#include "kernels/catalog.h"
#include "kernels/loop_nest.h"
#include "kernels/panels.h"
#include "kernels/rows.h"

namespace corten::kernels {
namespace {

// softmax(Q K * scale + mask) V, a few queries at a time, so that the scores stay in cache.
//
// Operands, float32 with the same leading axes: output [.., queries, values], Q [.., queries,
// depth], K [.., depth, keys], V [.., keys, values], and perhaps a mask [.., queries, keys]. The
// rows of the output and Q are contiguous, and those of the mask are too or repeat one element.
// Parameters: the scale, whether a row of NaN probabilities becomes zeros, and whether the mask
// replaces scores.
class Attention {
 public:
  explicit Attention(const Request& request)
      : gemm_(kGemm[request.isa]),
        softmax_(kSoftmaxRows[request.isa]),
        dot_(kDotRows[request.isa]),
        largest_(kLargest[request.isa]),
        copy_(kCopyRectangle[request.isa]) {
    const auto views = request.operands;
    expect((views.size() == 4 || views.size() == 5) && request.params.size() == 3 &&
           views[0].rank >= 2);
    for (size_t operand = 0; operand < views.size(); ++operand) {
      const View& view = views[operand];
      expect(view.type == DType::kFloat32 && view.rank == views[0].rank &&
             (operand == kK || operand == kV || view.has_dense_rows() ||
              (operand == kMask && view.stride(-1) == 0)));
      matrices_[operand] = {view.dim(-2), view.dim(-1), view.stride(-2), view.stride(-1)};
    }
    masked_ = views.size() == 5;
    is_cold_ = views[kOut].count() > 64 * 1024;  // with Q, K and V, a megabyte
    const auto& [out, q, k, v, mask] = matrices_;
    expect(q.rows == out.rows && q.cols == k.rows && k.cols == v.rows && v.cols == out.cols &&
           (!masked_ || (mask.rows == q.rows && mask.cols == k.cols)));
    scale_ = float_param(request.params[0]);
    nan_to_zero_ = request.params[1] != 0;
    mask_replaces_ = request.params[2] != 0;
    // Packing costs about as much as a few queries do.
    constexpr int64_t kFewQueries = 4;
    if (q.rows > kFewQueries || k.row_stride != 1) dot_ = nullptr;
    const auto has_runs = [](const Matrix& matrix) {
      return matrix.row_stride == 1 || matrix.col_stride == 1;
    };
    if (!masked_ || mask.col_stride != 1 || q.rows <= kFewQueries || !has_runs(k) || !has_runs(v)) {
      largest_ = nullptr;
    }
    packs_values_ = q.rows > kTileRows || v.col_stride != 1 || v.cols % kPanelCols != 0;
    operations_ = 2 * static_cast<double>(views[kOut].count(0, views[0].rank - 1)) *
                  static_cast<double>(k.cols) * static_cast<double>(q.cols + v.cols);
    heads_ = LoopNest<5>(views, views[0].rank - 2);

    packed_k_at_ = scratch_.add<float>(checked_mul(round_up(k.cols, kPanelCols), k.rows));
    packed_v_at_ = scratch_.add<float>(checked_mul(round_up(v.cols, kPanelCols), v.rows));
    scores_at_ = scratch_.add<float>(checked_mul(kQueriesAtOnce + 1, k.cols));

    // Each part of a head packs K and V again, so heads are cut only if threads would lack work.
    const int64_t heads = heads_.count();
    const int64_t parts = request.threads == 1 ? 1 : ceil_div(int64_t{3} * request.threads, heads);
    part_rows_ = round_up(ceil_div(q.rows, parts), kQueriesAtOnce);
    parts_ = ceil_div(q.rows, part_rows_);
    const double scores =
        static_cast<double>(heads * (q.rows + 8)) * static_cast<double>(k.cols + 8);
    split_ = Split(heads * parts_, scores * (0.25 + 0.01 * static_cast<double>(q.cols + v.cols)),
                   request.threads);
  }

  Work work() const { return Work::of_product(split_.tasks(), scratch_.bytes(), operations_); }

  void run(Data data, int64_t task, std::byte* scratch) const {
    const Matrix& out = matrices_[kOut];
    const Matrix& q = matrices_[kQ];
    const Matrix& k = matrices_[kK];
    const Matrix& v = matrices_[kV];
    const Matrix& mask = matrices_[kMask];
    auto* packed_k = as<float>(scratch + packed_k_at_);
    auto* packed_v = as<float>(scratch + packed_v_at_);
    auto* weights = as<float>(scratch + scores_at_);
    std::array<const float*, 5> packed_from{};  // heads may share their keys and values
    std::array<float, kQueriesAtOnce> factors;
    for (int64_t unit = split_.begin(task); unit < split_.end(task); ++unit) {
      const auto offsets = heads_.offsets(unit / parts_);
      const auto row_of = [&](size_t operand, int64_t row) {
        return as<float>(data[operand]) + offsets[operand] + row * matrices_[operand].row_stride;
      };
      const auto next = heads_.offsets(unit / parts_ + 1);
      // Multiplies a block of queries. Unless all the heads fit in L2, it fetches the same rows of
      // the next head: those are short runs far apart, which the hardware does not fetch ahead.
      // With few keys it then goes a tile at a time, to spread the fetching out.
      const auto in_steps = [&](int64_t row, int64_t rows, std::array<Operand, 2> fetched,
                                const auto& step) {
        const int64_t height = is_cold_ && k.cols < kManyKeys ? kTileRows : kQueriesAtOnce;
        for (int64_t at = 0; at < rows; at += height) {
          for (const Operand operand : fetched) {
            if (is_cold_) {
              fetch_rows(matrices_[operand], as<float>(data[operand]) + next[operand], row + at,
                         height);
            }
          }
          step(at, std::min(height, rows - at));
        }
      };
      const auto is_new = [&](Operand operand) {
        return std::exchange(packed_from[operand], row_of(operand, 0)) != row_of(operand, 0);
      };
      if (dot_ == nullptr && is_new(kK)) pack(k, row_of(kK, 0), packed_k);
      if (packs_values_ && is_new(kV)) pack(v, row_of(kV, 0), packed_v);
      const int64_t first = unit % parts_ * part_rows_;
      const int64_t end = std::min(q.rows, first + part_rows_);
      std::optional<float> score_limit;
      const auto limit_scores = [&] {
        if (!score_limit) score_limit = largest_score(row_of(kQ, 0), row_of(kK, 0), row_of(kV, 0));
        return *score_limit;
      };
      for (int64_t row = first; row < end; row += kQueriesAtOnce) {
        const int64_t rows = std::min(kQueriesAtOnce, end - row);
        const int64_t keys =
            largest_ != nullptr ? live_keys(row_of(kMask, row), rows, limit_scores) : k.cols;
        float* scores = weights + keys;  // each row of weights replaces the scores before its own
        if (dot_ != nullptr) {
          score_in_place(row_of(kQ, row), rows, row_of(kK, 0),
                         is_new(kK) && k.col_stride > k.rows ? row_of(kV, 0) : nullptr, scores);
        } else {
          in_steps(row, rows, {kQ, kK}, [&](int64_t at, int64_t count) {
            multiply({count, k.rows, keys}, row_of(kQ, row + at), q.row_stride, k, packed_k, true,
                     scores + at * keys, keys);
          });
        }
        softmax_({weights, scores, rows, keys, scale_, masked_ ? row_of(kMask, row) : nullptr,
                  mask.row_stride, mask.col_stride == 0 && k.cols > 0 ? 0 : 1, nan_to_zero_,
                  factors.data(), mask_replaces_});
        in_steps(row, rows, {kV, kOut}, [&](int64_t at, int64_t count) {
          multiply({count, keys, v.cols}, weights + at * keys, keys, v,
                   packs_values_ ? packed_v : row_of(kV, 0), packs_values_, row_of(kOut, row + at),
                   out.row_stride);
        });
        for (int64_t query = 0; query < rows; ++query) {
          for (float& value : std::span(row_of(kOut, row + query), out.cols)) {
            value *= factors[query];
          }
        }
      }
    }
  }

 private:
  enum Operand : uint8_t { kOut, kQ, kK, kV, kMask };

  static constexpr int64_t kQueriesAtOnce = 4 * kTileRows;
  static constexpr int64_t kManyKeys = 256;

  struct Matrix {
    int64_t rows;
    int64_t cols;
    int64_t row_stride;
    int64_t col_stride;
  };

  static void fetch_rows(Matrix matrix, const float* data, int64_t first, int64_t count) {
    if (matrix.row_stride == 1) matrix = {matrix.cols, matrix.rows, matrix.col_stride, 1};
    if (matrix.col_stride != 1) return;
    for (int64_t row = first; row < std::min(first + count, matrix.rows); ++row) {
      fetch_run(data + row * matrix.row_stride, matrix.cols);
    }
  }

  // A few queries take the keys in short turns. Unless `values` is null, each turn fetches the next
  // keys and its own values, which are then short runs far apart.
  void score_in_place(const float* queries, int64_t rows, const float* keys, const float* values,
                      float* scores) const {
    constexpr int64_t kKeysAtOnce = 16;
    const Matrix& k = matrices_[kK];
    const Matrix& v = matrices_[kV];
    for (int64_t first = 0; first < k.cols; first += kKeysAtOnce) {
      const int64_t end = std::min(first + kKeysAtOnce, k.cols);
      for (int64_t key = first; values != nullptr && key < end; ++key) {
        if (key + kKeysAtOnce < k.cols) {
          fetch_run(keys + (key + kKeysAtOnce) * k.col_stride, k.rows);
        }
        if (v.col_stride == 1) fetch_run(values + key * v.row_stride, v.cols);
      }
      for (int64_t query = 0; query < rows; ++query) {
        dot_({scores + query * k.cols + first, queries + query * matrices_[kQ].row_stride,
              keys + first * k.col_stride, k.col_stride, end - first, k.rows});
      }
    }
  }

  // No score of this head is larger. Not finite unless all of Q, K and V is.
  float largest_score(const float* q, const float* k, const float* v) const {
    const auto magnitude = [&](Operand operand, const float* data) {
      const auto [rows, cols, row_stride, col_stride] = matrices_[operand];
      return operand == kQ || col_stride == 1 ? largest_({data, row_stride, rows, cols, true})
                                              : largest_({data, col_stride, cols, rows, true});
    };
    return magnitude(kQ, q) * magnitude(kK, k) * static_cast<float>(matrices_[kQ].cols) *
               std::abs(scale_) +
           0 * magnitude(kV, v);
  }

  // The keys without those at the end that a causal or padding mask hides from all these queries.
  // Only weights that would be exactly 0 are dropped, in whole turns of the softmax's sum, so no
  // bit of the result changes.
  template <class Limit>
  int64_t live_keys(const float* mask, int64_t rows, const Limit& limit_scores) const {
    constexpr int64_t kKeysAtOnce = 64;
    constexpr float kVanishing = 128;  // e to minus this is 0
    const int64_t stride = matrices_[kMask].row_stride;
    const int64_t keys = matrices_[kMask].cols;
    if (stride == 0) rows = 1;
    int64_t live = keys;
    float hidden = -INFINITY;
    while (live > kKeysAtOnce && mask[(rows - 1) * stride + live - 1] < -kVanishing) {
      const int64_t first = (live - 1) / kKeysAtOnce * kKeysAtOnce;
      const float found = largest_({mask + first, stride, rows, live - first, false});
      if (!(found < -kVanishing)) break;
      hidden = std::max(hidden, found);
      live = first;
    }
    if (live == keys) return keys;
    // Each query must see a key that outweighs the hidden ones, whatever their scores.
    const float needed = hidden / 2 + 4 * limit_scores() + kVanishing;
    for (int64_t row = 0; row < rows; ++row) {
      const float* shown = mask + row * stride;
      if (!(*shown > needed || largest_({shown, 0, 1, live, false}) > needed)) return keys;
    }
    return live;
  }

  void pack(const Matrix& matrix, const float* from, float* to) const {
    const auto [rows, cols, row_stride, col_stride] = matrix;
    pack_panels(copy_, {from, rows, cols, row_stride, col_stride, kPanelCols * col_stride}, to,
                rows);
  }

  void multiply(std::array<int64_t, 3> sizes, const float* a, int64_t a_stride, const Matrix& b,
                const float* b_data, bool is_packed, float* c, int64_t c_stride) const {
    const auto [rows, depth, cols] = sizes;
    std::array<const float*, kQueriesAtOnce> table;
    for (int64_t row = 0; row < rows; ++row) table[row] = a + row * a_stride;
    gemm_({.rows = rows,
           .cols = cols,
           .a = table.data(),
           .a_stride = 0,
           .a_offset = 0,
           .segments = 1,
           .depth = depth,
           .zeros = nullptr,
           .b = b_data,
           .panel_stride = is_packed ? b.rows * kPanelCols : kPanelCols,
           .c = c,
           .c_stride = c_stride,
           .resume = false,
           .finish = {},
           .upcoming = b_data,
           .upcoming_floats = 0,
           .b_step = is_packed ? kPanelCols : b.row_stride});
  }

  GemmFn* gemm_;
  SoftmaxFn* softmax_;
  DotFn* dot_;          // null unless the keys are read where they are
  LargestFn* largest_;  // null unless masked keys may be skipped
  CopyFn* copy_;
  std::array<Matrix, 5> matrices_{};
  bool masked_;
  bool is_cold_;
  bool packs_values_;
  double operations_;
  bool nan_to_zero_;
  bool mask_replaces_;
  float scale_;
  LoopNest<5> heads_;
  int64_t parts_;
  int64_t part_rows_;
  ScratchLayout scratch_;
  int64_t packed_k_at_;
  int64_t packed_v_at_;
  int64_t scores_at_;
  Split split_;
};

}  // namespace
}  // namespace corten::kernels

CORTEN_DEFINE_KERNEL(attention, Attention);
