#include <cmath>
#include <optional>
#include <utility>

#include "kernels/catalog.h"
#include "kernels/loop_nest.h"
#include "kernels/panels.h"
#include "kernels/query_lanes.h"
#include "kernels/rows.h"

namespace corten::kernels {
namespace {

// softmax(Q K * scale + mask) V, a few queries at a time, so that the scores stay in cache. Queries
// are the lanes of the vectors, unless they are few or the heads are very large.
//
// Operands, float32 with the same leading axes: output [.., queries, values], Q [.., queries,
// depth], K [.., depth, keys], V [.., keys, values], and perhaps a mask [.., queries, keys]. The
// rows of the output and Q are contiguous, and those of the mask are too or repeat one element.
// Parameters: the scale, whether a row of NaN probabilities becomes zeros, and whether the mask
// replaces scores.
class Attention {
 public:
  explicit Attention(const Request& request)
      : lanes_(kQueryLanes[request.isa]),
        gemm_(kGemm[request.isa]),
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
      const auto stride = [&](int axis) { return view.dim(axis) > 1 ? view.stride(axis) : 1; };
      shapes_[operand] = {nullptr, view.dim(-2), view.dim(-1), view.stride(-2), stride(-1)};
    }
    masked_ = views.size() == 5;
    is_cold_ = views[kOut].count() > 64 * 1024;  // with Q, K and V, a megabyte
    const auto& [out, q, k, v, mask] = shapes_;
    expect(q.rows == out.rows && q.cols == k.rows && k.cols == v.rows && v.cols == out.cols &&
           (!masked_ || (mask.rows == q.rows && mask.cols == k.cols)));
    scale_ = float_param(request.params[0]);
    nan_to_zero_ = request.params[1] != 0;
    mask_replaces_ = request.params[2] != 0;
    // Packing costs about as much as a few queries do.
    constexpr int64_t kFewQueries = 4;
    if (q.rows > kFewQueries || k.row_stride != 1) dot_ = nullptr;
    // Empty lanes cost more with each key, and short rows with each query.
    const bool suits_lanes = q.rows > kFewQueries && (q.rows >= 12 || k.cols <= 32);
    if (!suits_lanes || std::max(q.cols, v.cols) > kLargestHead || q.cols == 0 || k.cols == 0) {
      lanes_ = nullptr;
    }
    const auto has_runs = [](const StridedMatrix& matrix) {
      return matrix.row_stride == 1 || matrix.col_stride == 1;
    };
    if (!masked_ || mask.col_stride != 1 || !has_runs(k) || !has_runs(v)) largest_ = nullptr;
    operations_ = 2 * static_cast<double>(views[kOut].count(0, views[0].rank - 1)) *
                  static_cast<double>(k.cols) * static_cast<double>(q.cols + v.cols);
    heads_ = LoopNest<5>(views, views[0].rank - 2);

    own_k_at_ = scratch_.add<float>(checked_mul(round_up(k.cols, kPanelCols), k.rows));
    own_v_at_ = scratch_.add<float>(checked_mul(spread(v.cols), v.rows));
    scores_at_ = scratch_.add<float>(
        std::max(checked_mul(kRowsAtOnce, k.cols),
                 QueryLanes::kMostQueries *
                     QueryLanes::scratch_for_each_query(std::min(q.cols, kLargestHead),
                                                        std::min(v.cols, kLargestHead))));

    // Each part of a head copies K and V again, so heads are cut only if threads would lack work.
    const int64_t heads = heads_.count();
    const int64_t parts = request.threads == 1 ? 1 : ceil_div(int64_t{3} * request.threads, heads);
    part_rows_ =
        round_up(ceil_div(q.rows, parts), lanes_ != nullptr ? lanes_->queries : kRowsAtOnce);
    parts_ = ceil_div(q.rows, part_rows_);
    const double scores =
        static_cast<double>(heads * (q.rows + 8)) * static_cast<double>(k.cols + 8);
    split_ = Split(heads * parts_, scores * (0.25 + 0.01 * static_cast<double>(q.cols + v.cols)),
                   request.threads);
  }

  Work work() const { return Work::of_product(split_.tasks(), scratch_.bytes(), operations_); }

  void run(Data data, int64_t task, std::byte* scratch) const {
    const auto head_at = [&](int64_t index) {
      const auto offsets = heads_.offsets(index);
      Head head = shapes_;
      for (size_t operand = 0; operand < (masked_ ? 5U : 4U); ++operand) {
        head[operand].data = as<float>(data[operand]) + offsets[operand];
      }
      return head;
    };
    Head before{};  // heads may share their keys and values
    Head head = head_at(split_.begin(task) / parts_);
    for (int64_t unit = split_.begin(task); unit < split_.end(task); ++unit) {
      const Head next = head_at((unit + 1) / parts_);
      const int64_t first = unit % parts_ * part_rows_;
      const Part part{head, first, std::min(head[kQ].rows, first + part_rows_),
                      head[kK].data != before[kK].data, head[kV].data != before[kV].data};
      lanes_ != nullptr ? attend_in_lanes(part, next, scratch) : attend_in_rows(part, scratch);
      before = std::exchange(head, next);
    }
  }

 private:
  enum Operand : uint8_t { kOut, kQ, kK, kV, kMask };
  using Head = std::array<StridedMatrix, 5>;

  // Some queries of a head.
  struct Part {
    const Head& head;
    int64_t first;
    int64_t end;
    bool has_new_keys;
    bool has_new_values;
  };

  static constexpr int64_t kRowsAtOnce = 4 * kTileRows;
  static constexpr int64_t kLargestHead = 192;

  // Rows this far apart use all the sets of a cache.
  static int64_t spread(int64_t cols) { return round_up(cols, kPanelCols) | kPanelCols; }

  // Some of a matrix's rows, or of its columns if those are contiguous.
  static StridedMatrix runs_of(StridedMatrix matrix, int64_t first, int64_t count) {
    if (matrix.col_stride != 1) matrix = matrix.transposed();
    if (matrix.col_stride != 1 || first >= matrix.rows) return {};
    return matrix.rows_from(first, std::min(count, matrix.rows - first));
  }

  // The runs that the next queries take, and these rows' share of the next head's keys. They are
  // short and far apart, so the hardware does not fetch them ahead.
  Head what_follows(const Head& head, const Head& next, int64_t row, int64_t rows) const {
    constexpr int64_t kLongRun = 256;
    const int64_t then = row + rows < head[kQ].rows ? row + rows : 0;
    const auto next_rows = [&](Operand operand) {
      return runs_of((then > 0 ? head : next)[operand], then, lanes_->queries);
    };
    const bool fetches_mask = head[kMask].row_stride != 0 && head[kMask].cols <= kLongRun;
    return {next_rows(kOut), next_rows(kQ), runs_of(next[kK], row, rows),
            runs_of(next[kV], row, rows), fetches_mask ? next_rows(kMask) : StridedMatrix()};
  }

  void attend_in_lanes(const Part& part, const Head& next, std::byte* scratch) const {
    const auto& [out, q, k, v, mask] = part.head;
    StridedMatrix keys = k;
    StridedMatrix values = v;
    // Many rows far apart would push each other out of the cache before the next queries come.
    if (k.cols > 128 && part_rows_ > 2 * lanes_->queries) {
      keys = {as<float>(scratch + own_k_at_), k.rows, k.cols, 1, k.rows};
      values = {as<float>(scratch + own_v_at_), v.rows, v.cols, spread(v.cols), 1};
      if (part.has_new_keys) copy_matrix(copy_, keys.transposed(), k.transposed());
      if (part.has_new_values) copy_matrix(copy_, values, v);
    }
    std::optional<float> score_limit;
    const auto limit_scores = [&] {
      if (!score_limit) score_limit = largest_score(part.head);
      return *score_limit;
    };
    // Keys that do not fit L2 go by in spans, each of which serves several blocks of queries.
    const int64_t each = lanes_->queries;
    const bool is_long = k.cols * (k.rows + v.cols) > 64 * 1024;
    const int64_t height = is_long ? QueryLanes::kMostQueries : each;
    const int64_t span = is_long ? 2 * QueryLanes::kKeysAtOnce : k.cols;
    std::array<int64_t, QueryLanes::kMostQueries / QueryLanes::kFewestQueries> live;
    const auto take_span = [&](int64_t block, int64_t row, int64_t key) {
      const int64_t rows = std::min(each, part.end - row);
      const StridedMatrix own_mask = mask.rows_from(row, rows);
      if (key == 0) live[block] = largest_ != nullptr ? live_keys(own_mask, limit_scores) : k.cols;
      if (key >= live[block]) return;
      const bool fetches = is_cold_ && !is_long;
      const Head upcoming = fetches ? what_follows(part.head, next, row, rows) : Head();
      const int64_t own_floats = each * QueryLanes::scratch_for_each_query(k.rows, v.cols);
      lanes_->attend({.out = out.rows_from(row, rows),
                      .queries = q.rows_from(row, rows),
                      .keys = keys,
                      .values = values.rows_from(0, live[block]),
                      .mask = own_mask,
                      .first_key = key,
                      .end_key = std::min(key + span, live[block]),
                      .scale = scale_,
                      .nan_to_zero = nan_to_zero_,
                      .mask_replaces = mask_replaces_,
                      .copy = copy_,
                      .scratch = as<float>(scratch + scores_at_) + block * own_floats,
                      .upcoming = std::span(upcoming).first(fetches ? upcoming.size() : 0)});
    };
    for (int64_t top = part.first; top < part.end; top += height) {
      const int64_t blocks = ceil_div(std::min(height, part.end - top), each);
      for (int64_t key = 0; key < k.cols; key += span) {
        for (int64_t block = 0; block < blocks; ++block) take_span(block, top + block * each, key);
      }
    }
  }

  void attend_in_rows(const Part& part, std::byte* scratch) const {
    const auto& [out, q, k, v, mask] = part.head;
    auto* packed_k = as<float>(scratch + own_k_at_);
    auto* packed_v = as<float>(scratch + own_v_at_);
    const bool packs_values = q.rows > kTileRows || v.col_stride != 1 || v.cols % kPanelCols != 0;
    if (dot_ == nullptr && part.has_new_keys) pack(k, packed_k);
    if (packs_values && part.has_new_values) pack(v, packed_v);
    for (int64_t row = part.first; row < part.end; row += kRowsAtOnce) {
      const int64_t rows = std::min(kRowsAtOnce, part.end - row);
      const StridedMatrix scores{as<float>(scratch + scores_at_), rows, k.cols, k.cols, 1};
      if (dot_ != nullptr) {
        score_in_place(part.head, part.has_new_keys && k.col_stride > k.rows, scores.data);
      } else {
        multiply(q.rows_from(row, rows), k, packed_k, scores);
      }
      softmax_({scores.data, scores.data, rows, k.cols, scale_, mask.rows_from(row, rows).data,
                mask.row_stride, mask.col_stride == 0 ? 0 : 1, nan_to_zero_, mask_replaces_});
      multiply(scores, v, packs_values ? packed_v : nullptr, out.rows_from(row, rows));
    }
  }

  // A few queries take the keys in short turns. If it `fetches`, each turn asks for the next keys
  // and its own values, which are then short runs far apart.
  void score_in_place(const Head& head, bool fetches, float* scores) const {
    constexpr int64_t kKeysAtOnce = 16;
    const auto& [out, q, k, v, mask] = head;
    for (int64_t first = 0; first < k.cols; first += kKeysAtOnce) {
      const int64_t end = std::min(first + kKeysAtOnce, k.cols);
      for (int64_t key = first; fetches && key < end; ++key) {
        if (key + kKeysAtOnce < k.cols) {
          fetch_run(k.data + (key + kKeysAtOnce) * k.col_stride, k.rows);
        }
        if (v.col_stride == 1) fetch_run(v.data + key * v.row_stride, v.cols);
      }
      for (int64_t query = 0; query < q.rows; ++query) {
        dot_({scores + query * k.cols + first, q.data + query * q.row_stride,
              k.data + first * k.col_stride, k.col_stride, end - first, k.rows});
      }
    }
  }

  // No score of this head is larger. Not finite unless all of Q, K and V is.
  float largest_score(const Head& head) const {
    const auto magnitude = [&](StridedMatrix matrix) {
      if (matrix.col_stride != 1) matrix = matrix.transposed();
      return largest_({matrix.data, matrix.row_stride, matrix.rows, matrix.cols, true});
    };
    return magnitude(head[kQ]) * magnitude(head[kK]) * static_cast<float>(head[kQ].cols) *
               std::abs(scale_) +
           0 * magnitude(head[kV]);
  }

  // The keys without those at the end that a causal or padding mask hides from all these queries.
  // Only weights that would be exactly 0 are dropped, so no bit of the result changes.
  template <class Limit>
  int64_t live_keys(const StridedMatrix& mask, const Limit& limit_scores) const {
    constexpr int64_t kKeysAtOnce = 16;
    constexpr float kVanishing = 128;  // e to minus this is 0
    const int64_t stride = mask.row_stride;
    const int64_t rows = stride == 0 ? 1 : mask.rows;
    int64_t live = mask.cols;
    float hidden = -INFINITY;
    while (live > kKeysAtOnce && mask.data[(rows - 1) * stride + live - 1] < -kVanishing) {
      const int64_t first = (live - 1) / kKeysAtOnce * kKeysAtOnce;
      const float found = largest_({mask.data + first, stride, rows, live - first, false});
      if (!(found < -kVanishing)) break;
      hidden = std::max(hidden, found);
      live = first;
    }
    if (live == mask.cols) return live;
    // Each query must see a key that outweighs the hidden ones, whatever their scores.
    const float needed = hidden / 2 + 4 * limit_scores() + kVanishing;
    for (int64_t row = 0; row < rows; ++row) {
      const float* shown = mask.data + row * stride;
      if (!(*shown > needed || largest_({shown, 0, 1, live, false}) > needed)) return mask.cols;
    }
    return live;
  }

  void pack(const StridedMatrix& matrix, float* to) const {
    const auto [from, rows, cols, row_stride, col_stride] = matrix;
    pack_panels(copy_, {from, rows, cols, row_stride, col_stride, kPanelCols * col_stride}, to,
                rows);
  }

  // `packed` is b's panels, or null to read it where it is.
  void multiply(const StridedMatrix& a, const StridedMatrix& b, const float* packed,
                const StridedMatrix& c) const {
    std::array<const float*, kRowsAtOnce> table;
    for (int64_t row = 0; row < a.rows; ++row) table[row] = a.data + row * a.row_stride;
    gemm_({.rows = a.rows,
           .cols = b.cols,
           .a = table.data(),
           .a_stride = 0,
           .a_offset = 0,
           .segments = 1,
           .depth = a.cols,
           .zeros = nullptr,
           .b = packed != nullptr ? packed : b.data,
           .panel_stride = packed != nullptr ? b.rows * kPanelCols : kPanelCols,
           .c = c.data,
           .c_stride = c.row_stride,
           .resume = false,
           .finish = {},
           .upcoming = b.data,
           .upcoming_floats = 0,
           .b_step = packed != nullptr ? kPanelCols : b.row_stride});
  }

  const QueryLanes* lanes_;  // null where the queries are rows
  GemmFn* gemm_;
  SoftmaxFn* softmax_;
  DotFn* dot_;          // null unless the keys are read where they are
  LargestFn* largest_;  // null unless masked keys may be skipped
  CopyFn* copy_;
  Head shapes_{};  // without addresses
  bool masked_;
  bool is_cold_;
  double operations_;
  bool nan_to_zero_;
  bool mask_replaces_;
  float scale_;
  LoopNest<5> heads_;
  int64_t parts_;
  int64_t part_rows_;
  ScratchLayout scratch_;
  int64_t own_k_at_;
  int64_t own_v_at_;
  int64_t scores_at_;
  Split split_;
};

}  // namespace
}  // namespace corten::kernels

CORTEN_DEFINE_KERNEL(attention, Attention);
