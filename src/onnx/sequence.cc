#include "onnx/sequence.h"

namespace corten::onnx {
namespace {

using graph::Dim;
using graph::product;
using graph::Shape;
using graph::Val;
using graph::Vals;

Val shape_row(graph::Graph& graph, Dim rank, Shape sizes) {
  sizes.insert(sizes.begin(), rank);
  sizes.resize(kShapeRowSize, 1);
  return literal(graph, std::move(sizes), {1, kShapeRowSize});
}

Val column(Val rows, int index) { return reshape(slice(rows, 1, index, 1), {rows->dim(0)}); }

Val total(Val x) { return reduce(ReduceOp::kSum, reshape(x, {x->count()}), {0}); }

Dim read_size(Val x) { return read_dim(x, 0, graph::kMaxAxisSize); }

// For parts [outer, length, inner] laid one after another: where the run of `inner` elements at
// each place of the joined [outer, size] is among them.
Val run_positions(Val lengths, Dim outer, Dim size) {
  graph::Graph& graph = lengths.graph();
  const Val ends = reshape(accumulate(ReduceOp::kSum, along(lengths, 1, 3)), lengths->shape);
  const Val places = iota(graph, size);
  const Val part = drop_axes(
      reduce(ReduceOp::kSum, cast(ends <= unsqueeze(places, 1), DType::kInt64), {1}), {1});
  const Val length = gather(lengths, part, 0);
  const Val start = gather(ends, part, 0) - length;
  return unsqueeze(iota(graph, outer), 1) * length + (start * literal(graph, outer - 1) + places);
}

}  // namespace

Sequence::Sequence(graph::Graph& graph, DType type, Vals list)
    : graph_(&graph), type_(type), list_(std::move(list)) {
  for (const Val tensor : *list_) {
    if (tensor->type != type) {
      fail(ErrorKind::kInvalidModel, "a sequence of ", type, " cannot hold ", tensor->type);
    }
    ranks_ |= 1U << tensor->rank();
  }
}

Sequence::Sequence(Val elements, Val shapes, Ranks ranks)
    : graph_(&elements.graph()),
      type_(elements->type),
      ranks_(ranks),
      elements_(elements),
      shapes_(shapes) {}

Sequence Sequence::absent(graph::Graph& graph, DType type, Ranks ranks) {
  return {Sequence(graph, type, {}).elements(), shape_row(graph, -1, {}), ranks};
}

Sequence Sequence::split(Val x, int axis, Val lengths, bool kept) {
  graph::Graph& graph = x.graph();
  constexpr int64_t kLongestList = 64;
  if (const Dim count = lengths->count(); count.is_constant() && count.constant() <= kLongestList) {
    Vals parts = graph::split(x, axis, read_dims(lengths));
    for (Val& part : parts) part = kept ? part : drop_axes(part, {axis});
    return {graph, x->type, parts};
  }
  const Dim size = x->shape[axis];
  require(graph,
          both(equal(read_dim(total(lengths)), size),
               equal(read_dim(total(cast(lengths < 0, DType::kInt64))), 0)),
          "the lengths do not add up to an axis of size ", size);
  const Dim outer = product(x->shape, 0, axis);
  const Val runs = reshape(x, {outer * size, product(x->shape, axis + 1)});
  const Val elements =
      scatter(runs, reshape(run_positions(lengths, outer, size), {outer * size, 1}), runs);
  Shape sizes = x->shape;
  if (!kept) sizes.erase(sizes.begin() + axis);
  const Val is_length = equal(iota(graph, kShapeRowSize), kept ? axis + 1 : -1);
  return {reshape(elements, {x->count()}),
          select(is_length, unsqueeze(lengths, 1), shape_row(graph, std::ssize(sizes), sizes)),
          1U << sizes.size()};
}

Val Sequence::elements() const {
  if (!list_) return elements_;
  Vals parts = {broadcast_to(scalar(*graph_, type_, 0), {0})};
  for (const Val tensor : *list_) parts.push_back(reshape(tensor, {tensor->count()}));
  return concat(parts, 0);
}

Val Sequence::shapes() const {
  if (!list_) return shapes_;
  Vals rows = {literal(*graph_, {}, {0, kShapeRowSize})};
  for (const Val tensor : *list_) rows.push_back(shape_row(*graph_, tensor->rank(), tensor->shape));
  return concat(rows, 0);
}

Val Sequence::is_present() const {
  if (list_) return scalar(*graph_, DType::kBool, 1);
  return 0 <= reshape(crop_or_pad(column(shapes_, 0), 0, 0, 1), {});
}

Dim Sequence::resolve(Dim position, Dim last) const {
  require(*graph_, both(less_equal(-length(), position), less_equal(position, last)),
          "the position ", position, " is out of range for a sequence of length ", length());
  return position + less(position, 0) * length();
}

Dim Sequence::elements_before(Dim position) const {
  if (position == 0) return 0;
  if (position == length()) return elements()->dim(0);
  const Val sizes = slice(slice(shapes(), 0, 0, position), 1, 1, kMaxRank);
  const Dim count = read_size(total(reduce(ReduceOp::kProduct, sizes, {1})));
  require(*graph_, less_equal(count, elements()->dim(0)),
          "the shapes of a sequence do not suit its elements");
  return count;
}

Dim Sequence::rank_at(Dim position) const {
  position = resolve(position, length() - 1);
  if (list_ && position.is_constant()) return (*list_)[position.constant()]->rank();
  return read_dim(slice(column(shapes(), 0), 0, position, 1));
}

Val Sequence::at(Dim position, int rank) const {
  position = resolve(position, length() - 1);
  if (list_ && position.is_constant()) return (*list_)[position.constant()];
  const Val row = reshape(slice(shapes(), 0, position, 1), {kShapeRowSize});
  const Dim found = read_dim(slice(row, 0, 0, 1));
  require(*graph_, less_equal(0, found), "the optional value is absent");
  require(*graph_, equal(found, rank), "a tensor of the sequence has ", found, " axes; expected ",
          Dim(rank));
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) shape.push_back(read_size(slice(row, 0, 1 + axis, 1)));
  const Dim start = elements_before(position);
  const Val all = elements();
  require(*graph_, less_equal(start + product(shape), all->dim(0)),
          "the shapes of a sequence do not suit its elements");
  return reshape(slice(all, 0, start, product(shape)), shape);
}

Sequence Sequence::spliced(Dim position, Dim removed, const Sequence& added) const {
  if (list_ && position.is_constant()) {
    Vals list = *list_;
    const auto place = list.begin() + position.constant();
    list.insert(list.erase(place, place + removed.constant()), added.list_->begin(),
                added.list_->end());
    return {*graph_, type_, list};
  }
  const auto splice = [](Val x, Dim begin, Dim end, Val middle) {
    return graph::concat({slice(x, 0, 0, begin), middle, slice(x, 0, end, x->dim(0) - end)}, 0);
  };
  return {splice(elements(), elements_before(position), elements_before(position + removed),
                 added.elements()),
          splice(shapes(), position, position + removed, added.shapes()), ranks_ | added.ranks_};
}

Sequence Sequence::with(Dim position, Val tensor) const {
  return spliced(resolve(position, length()), 0, Sequence(*graph_, type_, {tensor}));
}

Sequence Sequence::without(Dim position) const {
  return spliced(resolve(position, length() - 1), 1, Sequence(*graph_, type_, {}));
}

Val Sequence::joined(int64_t axis, bool is_new_axis) const {
  require(*graph_, less(0, length()), "an empty sequence cannot be joined");
  if (list_) {
    Vals parts = *list_;
    axis = graph::resolve_axis(axis, parts[0]->rank() + (is_new_axis ? 1 : 0));
    for (Val& part : parts) part = is_new_axis ? unsqueeze(part, static_cast<int>(axis)) : part;
    return concat(parts, static_cast<int>(axis));
  }
  Shape shape = at(0, std::countr_zero(ranks_))->shape;
  const int along =
      graph::resolve_axis(axis, static_cast<int>(shape.size()) + (is_new_axis ? 1 : 0));
  const Val may_differ = equal(iota(*graph_, kShapeRowSize), is_new_axis ? -1 : along + 1);
  const Val differs = logical_not(equal(shapes_, slice(shapes_, 0, 0, 1)) | may_differ);
  require(*graph_, equal(read_dim(total(cast(differs, DType::kInt64))), 0),
          "the tensors of the sequence differ in shape from the first, ", shape);
  if (is_new_axis) {
    shape.insert(shape.begin(), length());
    return move_axis(reshape(elements_, shape), 0, along);
  }
  const Val lengths = column(shapes_, along + 1);
  shape[along] = read_size(total(lengths));
  const Dim outer = product(shape, 0, along);
  const Val runs = reshape(elements_, {outer * shape[along], product(shape, along + 1)});
  return reshape(gather(runs, run_positions(lengths, outer, shape[along]), 0), shape);
}

}  // namespace corten::onnx
