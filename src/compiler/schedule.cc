// Buffers, copies, and the primitives that are not products or control flow.
#include "compiler/passes.h"
#include "compiler/scheduler.h"

namespace corten::compiler {

using graph::product;
using Kind = BufferInfo::Kind;

Schedule make_schedule(const Region& main, bool optimizes) {
  return Scheduler(optimizes).schedule(main);
}

Schedule Scheduler::schedule(const Region& main) {
  int64_t parameter = 0;
  for (const Value* input : main.params) {
    const Place& place = places_[input] =
        new_buffer(Kind::kEntryParameter, input->type, input->shape);
    result_.buffers[place.buffer].parameter = parameter++;
    result_.inputs.push_back(place);
  }
  for (size_t output = 0; output < main.results.size(); ++output) find_growth(main, output);
  final_results_.insert(main.results.begin(), main.results.end());
  has_lone_window_ = has_lone_window(main);
  schedule_nodes(main);
  for (const Value* output : main.results) result_.outputs.push_back(deliver(output, parameter++));
  add(action::Label{labels_++});
  for (const Place& output : result_.outputs) touch(output.buffer);
  return std::move(result_);
}

void Scheduler::schedule_nodes(const Region& region) {
  const Node* outer = node_;
  if (optimizes_) {
    find_shares(region);
    find_nests(region);
  }
  for (size_t index = 0; index < region.nodes.size(); ++index) {
    const Node* node = node_ = region.nodes[index];
    if (node->as<op::Conv>() != nullptr) {
      const auto next =
          std::find_if(region.nodes.begin() + index + 1, region.nodes.end(),
                       [](const Node* later) { return later->as<op::Require>() == nullptr; });
      next_node_ = next != region.nodes.end() ? *next : nullptr;
    }
    std::visit(
        [&](const auto& op) {
          if constexpr (requires { this->perform(op); }) {
            perform(op);
          } else {
            Place placed = place(op);
            places_[node->outputs[0]] = std::move(placed);
          }
        },
        node->op);
  }
  node_ = outer;
}

// Where it can, the buffer that a result was computed in becomes the caller's.
Place Scheduler::deliver(const Value* result, int64_t parameter) {
  Place place = place_of(result);
  const ScheduledBuffer& home = result_.buffers[place.buffer];
  const bool is_late = has_late_size(place.dims);
  const bool fills_it = home.kind == Kind::kTemporary && place.offset == 0 && place.is_dense() &&
                        place.bytes() == home.bytes && home.in_slot() == is_late;
  if (!fills_it && !homes_.contains(result)) {
    const Place from = std::exchange(place, new_temporary(place.type, place.dims));
    copy(place, from);
  }
  if (ScheduledBuffer& buffer = result_.buffers[place.buffer]; !buffer.in_slot()) {
    buffer.kind = Kind::kEntryParameter;
    buffer.parameter = parameter;
  }
  return place;
}

Place Scheduler::place_of(const Value* value) {
  if (!value->data) return places_.at(value);
  const auto [found, is_new] =
      constants_.emplace(std::tuple(value->data->data(), value->data->size(), value->type),
                         static_cast<int>(result_.buffers.size()));
  if (is_new) {
    result_.buffers[new_buffer(Kind::kConstant, value->type, value->shape).buffer].source =
        value->data;
  }
  return {found->second, value->type, 0, value->shape, dense_strides(value->shape)};
}

Place Scheduler::new_buffer(Kind kind, DType type, const Shape& shape) {
  Place place{static_cast<int>(result_.buffers.size()), type, 0, shape, dense_strides(shape)};
  // An empty tensor may still have a size that is not known until run time.
  Dim bytes = place.bytes();
  for (const Dim size : shape) {
    if (size.facts().late && !bytes.facts().late) bytes = bytes + size;
  }
  result_.buffers.push_back({.kind = kind, .type = type, .bytes = bytes});
  return place;
}

Place Scheduler::new_temporary(DType type, const Shape& shape) {
  Place place = new_buffer(Kind::kTemporary, type, shape);
  reserve(place, place.bytes());
  return place;
}

void Scheduler::reserve(const Place& place, Dim bytes, bool keep_contents) {
  if (!result_.buffers[place.buffer].in_slot()) return;
  add(action::Reserve{place.buffer, bytes, keep_contents});
  touch(place.buffer);
}

Place Scheduler::new_temporary(const Value* value, const Order& order) {
  Shape shape;
  for (const int axis : order) shape.push_back(value->shape[axis]);
  return new_temporary(value->type, shape).permuted(inverse(order));
}

Place Scheduler::new_output(const Order& order) {
  const auto home = homes_.find(node_->outputs[0]);
  return home != homes_.end() ? home->second : new_temporary(node_->outputs[0], order);
}

// That of the fullest input, so that channels-last data stays so.
Order Scheduler::order_like_inputs() {
  const int rank = node_->outputs[0]->rank();
  Order order = logical_order(rank);
  if (final_results_.contains(node_->outputs[0])) return order;
  std::pair<int64_t, bool> best(-1, false);
  for (size_t index = 0; index < node_->inputs.size(); ++index) {
    const Place place = input(index);
    const std::pair fullness(
        std::ranges::count_if(place.strides, [](Dim stride) { return stride != 0; }) -
            std::ranges::count(place.dims, Dim(1)),
        place.order() != logical_order(rank));
    if (place.rank() != rank || fullness <= best) continue;
    best = fullness;
    order = place.order();
  }
  return order;
}

void Scheduler::add(Action action) { result_.actions.push_back(std::move(action)); }

// Notes a use by the latest action.
void Scheduler::touch(int index) {
  ScheduledBuffer& buffer = result_.buffers[index];
  buffer.last_use = static_cast<int>(result_.actions.size()) - 1;
  if (buffer.first_use < 0) buffer.first_use = buffer.last_use;
}

void Scheduler::run(Call call) {
  // What a step wrote there would never reach its output.
  if (reshaped_copies_.contains(call.operands[0].buffer)) {
    fail(ErrorKind::kUnsupported, node_->origin,
         ": its sizes are too involved; fix the inputs' shapes");
  }
  if (call.label.empty()) call.label = kernels::kKernelNames[static_cast<size_t>(call.kernel)];
  add(action::Run{call.kernel, call.operands, std::move(call.params), std::move(call.label), node_,
                  call.earlier});
  for (const Place& operand : call.operands) touch(operand.buffer);
}

void Scheduler::add_code(Call& call, std::span<const MapInstruction> code) {
  for (const MapInstruction& instruction : code) {
    call.params.emplace_back(instruction.encode());
    result_.map_ops.insert(instruction.op);
  }
}

Place Scheduler::room_for(const Place& source, const Shape& shape) {
  // A broadcast constant is spread at run time instead of stored.
  const ScheduledBuffer& home = result_.buffers[source.buffer];
  const bool is_constant =
      home.kind == Kind::kConstant && source.is_fixed() &&
      source.bytes().constant() <= std::max<int64_t>(home.bytes.constant(), 1 << 16);
  return is_constant ? new_buffer(Kind::kConstant, source.type, shape)
                     : new_temporary(source.type, shape);
}

void Scheduler::copy(const Place& to, const Place& from) {
  if (product(to.dims) == 0 || to == from) return;
  if (ScheduledBuffer& target = result_.buffers[to.buffer]; target.kind == Kind::kConstant) {
    target.copies.emplace_back(to, from);
  } else {
    run({KernelId::kCopy, {to, from}});
  }
}

Place Scheduler::copy_of(const Place& source) {
  Place from = source;
  // Turning an image and repeating each element are quick only one after the other.
  if (const int last = source.rank() - 1; last > 1 && source.strides[last] == 0 &&
                                          source.dims[last] == 2 && source.strides[last - 1] != 0 &&
                                          source.strides[last - 1] != 1) {
    from = copy_of(source.sliced(last, 0, 1)).broadcast_to(source.dims);
  }
  Place place = room_for(source, source.dims);
  copy(place, from);
  return place;
}

// A large tensor has only its borders filled. A small one is filled whole, which is fewer steps.
void Scheduler::pad_into(const Place& whole, const Shape& before, const Place& source,
                         const Place& filler) {
  constexpr int64_t kMostFilled = 16 * 1024;
  const auto fill = [&](const Place& part) { copy(part, filler.broadcast_to(part.dims)); };
  const bool is_small = product(whole.dims).facts().high <= kMostFilled;
  if (is_small && whole.dims != source.dims) fill(whole);
  Place inside = whole;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    const Dim end = before[axis] + source.dims[axis];
    if (!is_small) {
      fill(inside.sliced(axis, 0, before[axis]));
      fill(inside.sliced(axis, end, whole.dims[axis] - end));
    }
    inside = inside.sliced(axis, before[axis], source.dims[axis]);
  }
  copy(inside, source);
}

Place Scheduler::reshaped(const Place& source, const Shape& shape) {
  if (auto view = source.reshaped(shape)) return *std::move(view);
  const Place copied = copy_of(source);
  reshaped_copies_.insert(copied.buffer);
  return dense_in(copied, shape);
}

Place Scheduler::place(const op::Literal& literal) {
  Place out = new_output();
  run({KernelId::kLiteral, {out}, literal.elements});
  return out;
}

Place Scheduler::place(const op::Iota& /*iota*/) {
  Place out = new_output();
  run({KernelId::kIota, {out}});
  return out;
}

// A constant that repeats each element over a short row would be spread out again and again, as the
// scales of small planes are. It is stored that way instead.
Place Scheduler::in_long_rows(const Place& operand) {
  constexpr int64_t kShortRow = 256;
  constexpr int64_t kMostStored = 16 * 1024;
  const auto varies = [&](int axis) {
    return operand.strides[axis] != 0 && operand.dims[axis] != 1;
  };
  int first = 0;
  int end = operand.rank();
  while (first < end && !varies(first)) ++first;
  while (first < end && !varies(end - 1)) --end;
  const Dim row = product(operand.dims, end);
  if (!optimizes_ || result_.buffers[operand.buffer].kind != Kind::kConstant || first == end ||
      row == 1 || row.facts().high > kShortRow || product(operand.dims, 0, first) == 1 ||
      product(operand.dims, first).facts().high > kMostStored) {
    return operand;
  }
  Place once = operand;
  for (int axis = 0; axis < first; ++axis) once = once.sliced(axis, 0, 1);
  return once.is_fixed() ? copy_of(once).broadcast_to(operand.dims) : operand;
}

// An operand that repeats, and whose rows have gaps, would be gathered again and again.
Place Scheduler::in_dense_rows(const Place& operand) {
  if (!optimizes_ || operand.has_dense_rows() || operand.strides.back() == 0) return operand;
  Place once = operand;
  for (int axis = 0; axis < operand.rank(); ++axis) {
    if (operand.strides[axis] == 0 && operand.dims[axis] != 0) once = once.sliced(axis, 0, 1);
  }
  return once == operand ? operand : copy_of(once).broadcast_to(operand.dims);
}

Place Scheduler::place(const op::Map& map) {
  const Order order = order_like_inputs();
  Place out = new_output(order);
  Call call{KernelId::kMap,
            {out.permuted(order)},
            {flag_param(tolerates_flushing(map.code, node_->inputs))},
            cat("map: ", graph::describe(map.code))};
  for (size_t index = 0; index < node_->inputs.size(); ++index) {
    call.operands.push_back(
        in_long_rows(in_dense_rows(input(index).broadcast_to(output_shape()).permuted(order))));
  }
  add_code(call, map.code);
  run(std::move(call));
  return out;
}

Place Scheduler::place(const op::Reinterpret& /*reinterpret*/) {
  Place place = input(0);
  place.type = node_->outputs[0]->type;
  return place;
}

Place Scheduler::place(const op::Reshape& /*reshape*/) {
  return reshaped(input(0), output_shape());
}
Place Scheduler::place(const op::Broadcast& /*broadcast*/) {
  return input(0).broadcast_to(output_shape());
}
Place Scheduler::place(const op::Transpose& transpose) {
  return input(0).permuted(transpose.order);
}

Place Scheduler::place(const op::Slice& slice) {
  Place place = input(0);
  for (int axis = 0; axis < place.rank(); ++axis) {
    place = place.sliced(axis, slice.starts[axis], output_shape()[axis], slice.steps[axis]);
  }
  return place;
}

Place Scheduler::place(const op::Pad& pad) {
  const Order order = order_like_inputs();
  const Place source = input(0);
  Place out = new_output(order);
  Shape before;
  for (const int axis : order) before.push_back(pad.before[axis]);
  pad_into(out.permuted(order), before, source.permuted(order), input(1));
  return out;
}

Place Scheduler::place(const op::Accumulate& accumulate) {
  const Place source = dense(input(0));
  Place out = new_output();
  run({KernelId::kAccumulate, {out, source}, {static_cast<int64_t>(accumulate.op)}});
  return out;
}

Place Scheduler::place(const op::Fourier& fourier) {
  const Place samples = dense(input(0));
  Place out = new_output();
  run({KernelId::kFourier, {out, samples}, {flag_param(fourier.is_inverse)}});
  return out;
}

Place Scheduler::place(const op::Reduce& reduce) {
  // The kernel needs the reduced axes side by side in memory. Axes of size 1 may go anywhere.
  Place source = input(0);
  Order order = source.order();
  const auto is_kept = [&](int axis) { return !reduce.axes[axis]; };
  const auto is_single = [&](int axis) { return source.dims[axis] == 1; };
  auto first = std::stable_partition(order.begin(), order.end(), is_single);
  auto begin = std::find_if_not(first, order.end(), is_kept);
  auto end = std::find_if(begin, order.end(), is_kept);
  if (!std::all_of(end, order.end(), is_kept)) {
    begin = std::stable_partition(first, order.end(), is_kept);
    end = order.end();
  }
  source = source.permuted(order);
  const size_t reduced = begin - order.begin();
  const size_t inner = end - order.begin();
  Shape lines = {product(source.dims, 0, reduced), product(source.dims, reduced, inner)};
  Shape results = {lines[0]};
  if (end != order.end()) {
    lines.push_back(product(source.dims, inner));
    results.push_back(lines.back());
  }
  source = reshaped(source, lines);
  const bool has_rows_apart = lines.size() == 3 && source.has_dense_rows() &&
                              source.strides[1].is_constant() && source.strides[1] != 0;
  if (!has_rows_apart) source = dense(source);
  Place out = new_output(order);
  run({KernelId::kReduce,
       {reshaped(out.permuted(order), results), source},
       {static_cast<int64_t>(reduce.op), flag_param(reduce.of_squares)},
       cat("reduce: ", kReduceOpNames[static_cast<size_t>(reduce.op)],
           reduce.of_squares ? " of squares" : "")});
  return out;
}

// Puts the output and the first input, as dense rows, before the call's other operands.
Place Scheduler::run_on_rows(Call call) {
  const Place source = dense_as(input(0), as_rows(node_->inputs[0]->shape));
  Place out = new_output();
  call.operands.insert(call.operands.begin(), {reshaped(out, as_rows(out.dims)), source});
  run(std::move(call));
  return out;
}

Place Scheduler::place(const op::Softmax& /*softmax*/) {
  return run_on_rows({KernelId::kSoftmax, {}, {flag_param(false)}});
}

Place Scheduler::place(const op::LogSoftmax& /*softmax*/) {
  return run_on_rows({KernelId::kSoftmax, {}, {flag_param(true)}, "log_softmax"});
}

Place Scheduler::place(const op::Range& range) {
  return run_on_rows({KernelId::kRange, {}, {flag_param(range.gives_steps)}});
}

Place Scheduler::place(const op::Norm& norm) {
  Call call{KernelId::kNorm,
            {},
            {float_param(norm.epsilon), flag_param(norm.centred), flag_param(norm.has_scale),
             flag_param(norm.has_bias), flag_param(norm.is_by_row)},
            cat(norm.centred ? "norm" : "rms_norm", norm.has_scale ? " + scale" : "",
                norm.has_bias ? " + bias" : "")};
  for (size_t index = 1; index < node_->inputs.size(); ++index) {
    call.operands.push_back(dense_as(input(index), {node_->inputs[index]->count()}));
  }
  return run_on_rows(std::move(call));
}

}  // namespace corten::compiler
