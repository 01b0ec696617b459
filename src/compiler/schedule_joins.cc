// Concatenation, and the parts that are made where it needs them.
#include <ranges>

#include "compiler/scheduler.h"

namespace corten::compiler {
namespace {

using Kind = BufferInfo::Kind;

// Whether it joins the channels of images that are known to be of one size before any is made.
// Outside branches and loops, binding checks that.
bool joins_channels(const Node& node, bool is_checked_by_binding) {
  const auto* concat = node.as<op::Concat>();
  if (concat == nullptr || concat->axis != 1 || node.outputs[0]->rank() < 3) return false;
  return std::ranges::all_of(node.inputs, [&](const Value* part) {
    Shape shape = node.outputs[0]->shape;
    shape[1] = part->dim(1);
    return part->dim(1).is_constant() && !has_late_size(part->shape) &&
           (is_checked_by_binding || part->shape == shape);
  });
}

// The same dense image, with its sizes written as those of a part are.
Place in_sizes_of(const Value* part, const Place& whole) {
  const Order order = channels_last(whole.rank());
  Place pixels = whole;
  pixels.dims = part->shape;
  pixels.dims[1] = whole.dims[1];
  return dense_in(whole, pixels.permuted(order).dims).permuted(inverse(order));
}

// One with fewer channels may be made in planes.
bool is_wide_convolution(const Value* image) {
  return image->producer != nullptr && image->producer->as<op::Conv>() != nullptr &&
         image->dim(1).constant() >= 8;
}

}  // namespace

// A result that joins an input and new elements, and then perhaps writes into that, can be made
// where the input is.
void Scheduler::find_growth(const Region& main, size_t output) {
  const Value* result = main.results[output];
  const Node* join = result->producer;
  const Node* scatter = join != nullptr && join->as<op::Scatter>() != nullptr ? join : nullptr;
  if (scatter != nullptr) join = sole_producer<op::Concat>(scatter->inputs[0], *scatter);
  if (join == nullptr || join->as<op::Concat>() == nullptr) return;
  const int axis = join->as<op::Concat>()->axis;
  const Value* past = join->inputs[0];
  const size_t input = std::ranges::find(main.params, past) - main.params.begin();
  if (input == main.params.size() || past->uses != 1 || past->shape[axis].is_constant() ||
      result->shape[axis].facts().late || std::ranges::count(main.results, result) > 1 ||
      (scatter != nullptr && scatter->inputs[1]->dim(-1).constant() <= axis)) {
    return;
  }
  const Dim capacity = past->graph->dims.symbol("capacity", {0, graph::kMaxAxisSize, 0});
  const auto with_room = [&](Place place) {
    Shape room = place.dims;
    room[axis] = max(room[axis], capacity);
    place.strides = dense_strides(room);
    return place;
  };
  places_[past] = result_.inputs[input] = with_room(result_.inputs[input]);
  homes_[result] = homes_[join->outputs[0]] =
      with_room(new_buffer(Kind::kTemporary, result->type, result->shape));
  capacities_[past] = capacity;
  result_.growths.push_back({input, output, axis, capacity});
}

// Gives the parts of each joined image their channels in it. The last joins come first, because
// an earlier one may be a part of a later one, or join some of the same parts.
void Scheduler::find_shares(const Region& region) {
  for (size_t index = region.nodes.size(); index-- > 0;) {
    const Node& node = *region.nodes[index];
    if (!joins_channels(node, node_ == nullptr) ||
        std::ranges::none_of(node.inputs, is_wide_convolution)) {
      continue;
    }
    const auto is_free = [&](const Value* image) {
      return image->producer != nullptr && image->producer->region == node.region &&
             !final_results_.contains(image) && !homes_.contains(image);
    };
    const Value* whole = node.outputs[0];
    if (!is_free(whole)) continue;

    const auto leader = shares_.find(node.inputs[0]);
    // A branch may not run, so it does not fill the images outside it.
    bool is_joined =
        leader != shares_.end() && leader->second.whole->producer->region == node.region;
    int64_t channel = 0;
    for (const Value* part : node.inputs) {
      const auto own = shares_.find(part);
      is_joined = is_joined && own != shares_.end() && own->second.whole == leader->second.whole &&
                  own->second.start == leader->second.start + channel;
      channel += part->dim(1).constant();
    }
    Share share = is_joined ? leader->second : Share{whole, 1, 0, true};
    share = shares_.try_emplace(whole, share).first->second;
    for (const Value* part : node.inputs) {
      if (is_free(part)) shares_.try_emplace(part, share);
      share.start = share.start + part->dim(1);
    }
  }
}

// A concatenation that is otherwise only sliced is made inside the one that it is a part of.
void Scheduler::find_nests(const Region& region) {
  std::unordered_map<const Value*, int64_t> slices;
  for (const Node* node : region.nodes) {
    if (node->as<op::Slice>() != nullptr) ++slices[node->inputs[0]];
  }
  const auto is_free = [&](const Value* value) {
    const auto share = shares_.find(value);
    return !homes_.contains(value) && (share == shares_.end() || !share->second.is_image) &&
           !has_late_size(value->shape);
  };
  for (const Node* node : region.nodes) {
    const auto* concat = node->as<op::Concat>();
    if (concat == nullptr || !is_free(node->outputs[0])) continue;
    const Value* whole = node->outputs[0];
    Shape shape = whole->shape;
    Dim start = 0;
    for (const Value* part : node->inputs) {
      shape[concat->axis] = part->dim(concat->axis);
      if (part->producer != nullptr && part->producer->as<op::Concat>() != nullptr &&
          part->producer->region == node->region && part->uses == 1 + slices[part] &&
          part->shape == shape && is_free(part)) {
        shares_.try_emplace(whole, Share{whole, concat->axis, 0, false});
        shares_.insert_or_assign(part, Share{whole, concat->axis, start, false});
      }
      start = start + part->dim(concat->axis);
    }
  }
}

// If the outermost concatenation has no place yet and is no image, it takes `order`.
std::optional<Place> Scheduler::share_of(const Value* value, const Order& order) {
  if (!shares_.contains(value)) return std::nullopt;
  std::vector<const Value*> unplaced;
  for (const Value* at = value; !shares_.at(at).place; at = shares_.at(at).whole) {
    if (Share& share = shares_.at(at); share.whole != at) {
      unplaced.push_back(at);
    } else {
      share.place = new_temporary(at, share.is_image                ? channels_last(at->rank())
                                      : final_results_.contains(at) ? logical_order(at->rank())
                                                                    : order);
    }
  }
  for (const Value* part : unplaced | std::views::reverse) {
    Share& share = shares_.at(part);
    share.place = shares_.at(share.whole).place.transform([&](const Place& whole) {
      return (share.is_image ? in_sizes_of(part, whole) : whole)
          .sliced(share.axis, share.start, part->dim(share.axis));
    });
  }
  return shares_.at(value).place;
}

// Channels-last room for the node's output, whose pixels may lie apart.
Place Scheduler::new_image() {
  const std::optional<Place> share = share_of(node_->outputs[0]);
  return share ? *share : new_output(channels_last(node_->outputs[0]->rank()));
}

Place Scheduler::place(const op::Concat& concat) {
  Order order = order_like_inputs();
  const std::optional<Place> share = share_of(node_->outputs[0], order);
  Place out = share ? *share : new_output(order);
  if (share) order = out.order();
  Dim start = 0;
  for (const Value* value : node_->inputs) {
    const Place part = place_of(value);
    const Dim size = part.dims[concat.axis];
    const auto capacity = capacities_.find(value);
    const Dim moved = capacity != capacities_.end() ? select(capacity->second, 0, size) : size;
    const Place to = out.sliced(concat.axis, start, moved);
    const std::optional<Place> own = share ? share_of(value) : std::nullopt;
    const bool is_own = own && own->buffer == to.buffer && own->offset == to.offset;
    if (!is_own || (part != own && !std::exchange(shares_.at(value).is_filled, true))) {
      copy(to.permuted(order), part.sliced(concat.axis, 0, moved).permuted(order));
    }
    start = start + size;
  }
  return out;
}

}  // namespace corten::compiler
