// The state of make_schedule. Its work is in schedule.cc (buffers and data movement) and the
// schedule_*.cc files.
#pragma once

#include <bit>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "compiler/schedule.h"

namespace corten::compiler {

inline Dim float_param(float value) { return std::bit_cast<uint32_t>(value); }
inline Dim flag_param(bool value) { return value ? 1 : 0; }

// As [all axes but the last, the last].
inline Shape as_rows(const Shape& shape) {
  return {graph::product(shape, 0, shape.size() - 1), shape.back()};
}

inline Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

inline Shape leading(const Shape& shape, size_t dropped) {
  return {shape.begin(), shape.end() - static_cast<int>(dropped)};
}

inline bool has_late_size(const Shape& shape) {
  return std::ranges::any_of(shape, [](Dim size) { return size.facts().late; });
}

class Scheduler {
 public:
  explicit Scheduler(bool optimizes) : optimizes_(optimizes) {}
  Schedule schedule(const Region& main);

 private:
  using KernelId = kernels::KernelId;

  // A kernel call that is being put together.
  struct Call {
    KernelId kernel;
    std::vector<Place> operands;
    std::vector<Dim> params{};
    std::string label{};
    const Node* earlier = nullptr;  // a node before the current one, that it also serves
  };

  // Where a value lies in a concatenation. The outermost one is its own `whole`.
  struct Share {
    const Value* whole;
    int axis;
    Dim start;
    bool is_image;  // then it is channels-last, and windows write straight into it
    bool is_filled = false;
    std::optional<Place> place{};
  };

  void schedule_nodes(const Region& region);
  void find_growth(const Region& main, size_t output);
  void find_shares(const Region& region);
  void find_nests(const Region& region);
  std::optional<Place> share_of(const Value* value, const Order& order = {});
  Place new_image();
  Place deliver(const Value* result, int64_t parameter);

  Place place(const op::Literal& literal);
  Place place(const op::Iota& iota);
  Place place(const op::Map& map);
  Place place(const op::Reinterpret& reinterpret);
  Place place(const op::Reshape& reshape);
  Place place(const op::Broadcast& broadcast);
  Place place(const op::Transpose& transpose);
  Place place(const op::Slice& slice);
  Place place(const op::Concat& concat);
  Place place(const op::Pad& pad);
  Place place(const op::Gather& gather);
  Place place(const op::Blend& blend);
  Place place(const op::Scatter& scatter);
  Place place(const op::NonZero& nonzero);
  Place place(const op::TopK& top_k);
  Place place(const op::Suppress& suppress);
  Place place(const op::Accumulate& accumulate);
  Place place(const op::Reduce& reduce);
  Place place(const op::Softmax& softmax);
  Place place(const op::LogSoftmax& softmax);
  Place place(const op::Norm& norm);
  Place place(const op::Moments& moments);
  Place place(const op::Fourier& fourier);
  Place place(const op::Range& range);
  Place place(const op::MatMul& matmul);
  Place place(const op::Conv& conv);
  Place place(const op::Pool& pool);
  Place place(const op::Attention& attention);
  void perform(const op::ReadDim& read);
  void perform(const op::Draw& draw);
  void perform(const op::Require& require);
  void perform(const op::If& branches);
  void perform(const op::Loop& loop);

  // Of the node being scheduled.
  Place input(size_t index) { return place_of(node_->inputs[index]); }
  const Shape& output_shape() const { return node_->outputs[0]->shape; }
  Place new_output(const Order& order);
  Place new_output() { return new_output(logical_order(node_->outputs[0]->rank())); }
  Order order_like_inputs();
  Place run_on_rows(Call call);

  Place place_of(const Value* value);
  Place new_buffer(BufferInfo::Kind kind, DType type, const Shape& shape);
  Place new_temporary(DType type, const Shape& shape);
  Place new_temporary(const Value* value, const Order& order);
  void reserve(const Place& place, Dim bytes, bool keep_contents = false);
  void add(Action action);
  void touch(int buffer);
  void run(Call call);
  void add_code(Call& call, std::span<const MapInstruction> code);

  // Room for a rearranged copy of `source`: a new constant if that can be made now.
  Place room_for(const Place& source, const Shape& shape);
  void copy(const Place& to, const Place& from);
  Place copy_of(const Place& source);
  void pad_into(const Place& whole, const Shape& before, const Place& source, const Place& filler);
  Place dense(const Place& source) { return source.is_dense() ? source : copy_of(source); }
  Place with_dense_rows(const Place& source) {
    return source.has_dense_rows() ? source : copy_of(source);
  }
  Place in_dense_rows(const Place& operand);
  Place in_long_rows(const Place& operand);
  Place reshaped(const Place& source, const Shape& shape);
  Place dense_as(const Place& source, const Shape& shape) { return reshaped(dense(source), shape); }

  static void choose_arithmetic(Call& call, DType type);
  Place in_words(const Place& source);
  Place pack(const Place& matrix, int depth_axes, int group = 1);
  Place pack_words(const Place& matrix, int depth_axes);
  void pair_steps(Call& call, Dim cols);
  static Call for_columns(Call call, Dim first, Dim count);
  Call multiply_blocks(const op::Blocks& blocks);
  void use_winograd(Call& call, const op::Conv& conv, std::span<const op::WindowAxis> window);
  bool has_few_outputs(const op::Conv& conv) const;
  bool runs_in_bands(const op::Conv& conv) const;
  void run_window(Call call);
  Place padded(const Place& image, const Shape& shape, const Shape& before, const float& padding);
  bool suits_planes(const std::vector<op::WindowAxis>& window);
  Call call_on_planes(KernelId kernel, const Place& image,
                      const std::vector<op::WindowAxis>& window, const float& padding);
  Place as_lines(const Place& planes);
  Place convolve_planes(const op::Conv& conv, const Place& weights);
  Place pool_planes(const op::Pool& pool, const std::string& label);
  Place input_pixels();
  Place padded_pixels(const Place& image, std::vector<op::WindowAxis>& window);
  void add_epilogue(Call& call, const std::function<Place(const Place&)>& as_matrix,
                    std::optional<int> column_axis = {});

  void hand_over(const Place& to, const Place& from);
  void carry_over(const op::Loop& loop, const std::vector<Place>& carried, action::Assign assign);
  void stack(const op::Loop& loop, const Place& stacked, const Place& element);

  bool optimizes_;
  bool has_lone_window_ = false;
  Schedule result_;
  const Node* node_ = nullptr;
  const Node* next_node_ = nullptr;  // after a convolution, checks aside
  std::optional<Call> waiting_;      // a convolution that runs in bands with the next node
  std::unordered_map<const Value*, Place> places_;
  std::unordered_map<const Value*, Place> homes_;     // chosen before their values are made
  std::unordered_map<const Value*, Dim> capacities_;  // of the inputs that grow
  std::unordered_map<const Value*, Share> shares_;
  std::unordered_set<const Value*> final_results_;
  std::unordered_set<int> reshaped_copies_;  // buffers
  std::map<std::tuple<const std::byte*, size_t, DType>, int> constants_;
  std::map<std::vector<int64_t>, Place> packed_;
  std::map<std::pair<const Value*, int64_t>, Place> turned_;  // by image and region
  int labels_ = 0;
};

}  // namespace corten::compiler
