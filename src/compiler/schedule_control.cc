// Checks, branches and loops, as jumps.
#include "compiler/scheduler.h"

namespace corten::compiler {
namespace {

using Kind = BufferInfo::Kind;

void assign_differences(action::Assign& assign, const Shape& symbols, const Shape& values) {
  for (size_t axis = 0; axis < symbols.size(); ++axis) {
    if (symbols[axis] != values[axis] && symbols[axis].facts().late) {
      assign.symbols_and_values.emplace_back(symbols[axis], values[axis]);
    }
  }
}

}  // namespace

void Scheduler::perform(const op::ReadDim& read) {
  const Place element = input(0);
  add(action::Read{read.symbol, element});
  touch(element.buffer);
}

void Scheduler::perform(const op::Draw& draw) { add(draw); }

void Scheduler::perform(const op::Require& require) {
  add(action::Check{require.condition, require.message});
}

// Copies a value into a buffer that several values may fill, and sets that buffer's sizes.
void Scheduler::hand_over(const Place& to, const Place& from) {
  reserve(to, from.bytes());
  copy(dense_in(to, from.dims), from);
  action::Assign assign;
  assign_differences(assign, to.dims, from.dims);
  add(std::move(assign));
}

void Scheduler::perform(const op::If& branches) {
  const std::vector<Value*>& outputs = node_->outputs;
  for (const Value* output : outputs) {
    places_[output] = new_buffer(Kind::kTemporary, output->type, output->shape);
  }
  const auto schedule_branch = [&](const Region& branch) {
    add(action::Enter{});
    schedule_nodes(branch);
    for (size_t index = 0; index < outputs.size(); ++index) {
      hand_over(places_[outputs[index]], place_of(branch.results[index]));
    }
    add(action::Leave{});
  };
  const int otherwise = labels_++;
  const int end = labels_++;
  add(action::JumpUnless{branches.condition, otherwise});
  schedule_branch(branches.then_branch);
  add(action::JumpUnless{0, end});
  add(action::Label{otherwise});
  schedule_branch(branches.else_branch);
  add(action::Label{end});
}

void Scheduler::stack(const op::Loop& loop, const Place& stacked, const Place& element) {
  const Shape sizes(stacked.dims.begin() + 1, stacked.dims.end());
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == element.dims[axis]) continue;
    graph::Message message = {cat(node_->origin, ": a stacked output changes its shape from ")};
    graph::append_to(message, sizes);
    graph::append_to(message, " to ");
    graph::append_to(message, element.dims);
    add(action::Check{either(equal(loop.turn, 0), equal(sizes[axis], element.dims[axis])),
                      std::move(message)});
  }
  reserve(stacked, element.bytes() * (loop.turn + 1), true);
  Place slot = dense_in(stacked, element.dims);
  slot.offset = loop.turn * graph::product(element.dims);
  copy(slot, element);
}

// Ends a turn. Sizes change in the middle of this, so it closes the body's scope.
void Scheduler::carry_over(const op::Loop& loop, const std::vector<Place>& carried,
                           action::Assign assign) {
  std::vector<Place> next;
  for (size_t index = 0; index < carried.size(); ++index) {
    Place result = place_of(loop.body.results[index]);
    assign_differences(assign, carried[index].dims, result.dims);
    // A result that is, or is a view of, a carried value would be overwritten while it is read.
    const bool is_at_risk =
        result != carried[index] && std::ranges::contains(carried, result.buffer, &Place::buffer);
    const bool may_move = result.offset.facts().late || has_late_size(result.strides) ||
                          result.dims != carried[index].dims;
    if (is_at_risk || (may_move && (result.offset != 0 || !result.is_dense()))) {
      result = copy_of(result);
    }
    next.push_back(may_move ? dense_in(result, carried[index].dims) : result);
  }
  add(std::move(assign));
  add(action::Leave{});
  add(action::Enter{});
  for (size_t index = 0; index < carried.size(); ++index) {
    if (next[index].buffer != carried[index].buffer) hand_over(carried[index], next[index]);
  }
  add(action::Leave{});
}

void Scheduler::perform(const op::Loop& loop) {
  const std::vector<Value*>& outputs = node_->outputs;
  const size_t carried_count = loop.body.params.size();
  std::vector<Place> carried;
  action::Assign start{{{loop.turn, 0}, {loop.going, loop.starts}}};
  for (size_t index = 0; index < outputs.size(); ++index) {
    const Place place = places_[outputs[index]] =
        new_buffer(Kind::kTemporary, outputs[index]->type, outputs[index]->shape);
    if (index < carried_count) {
      hand_over(place, input(index));
      carried.push_back(places_[loop.body.params[index]] = place);
    } else {
      reserve(place, 0);
      const Shape& element = loop.body.results[index]->shape;
      for (size_t axis = 0; axis < element.size(); ++axis) {
        if (place.dims[axis + 1] != element[axis]) {
          start.symbols_and_values.emplace_back(place.dims[axis + 1], 0);
        }
      }
    }
  }
  add(std::move(start));

  const int again = labels_++;
  const int end = labels_++;
  const int first_action = static_cast<int>(result_.actions.size());
  add(action::Label{again});
  for (const Value* output : outputs) touch(places_[output].buffer);
  add(action::Enter{});
  add(action::JumpUnless{both(loop.going, less(loop.turn, loop.limit)), end});
  schedule_nodes(loop.body);
  action::Assign advance{{{loop.turn, loop.turn + 1}, {loop.going, loop.continues}}};
  for (size_t index = carried_count; index < outputs.size(); ++index) {
    const Place stacked = places_[outputs[index]];
    const Place element = place_of(loop.body.results[index]);
    stack(loop, stacked, element);
    assign_differences(advance, {stacked.dims.begin() + 1, stacked.dims.end()}, element.dims);
  }
  carry_over(loop, carried, std::move(advance));
  add(action::JumpUnless{0, again});
  add(action::Label{end});

  // What comes from before the loop must last through every turn.
  for (int index = 0; index < std::ssize(result_.buffers); ++index) {
    const ScheduledBuffer& buffer = result_.buffers[index];
    if (buffer.first_use >= 0 && buffer.first_use <= first_action &&
        buffer.last_use >= first_action) {
      touch(index);
    }
  }
}

}  // namespace corten::compiler
