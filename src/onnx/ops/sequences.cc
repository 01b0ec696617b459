// Operators on sequences and optional values.
#include "onnx/lowering.h"

namespace corten::onnx {
namespace {

Vals give(Call& call, Sequence sequence, PortKind kind = PortKind::kSequence) {
  sequence.kind = kind;
  return {call.importer().stand_in(std::move(sequence))};
}

// Calls `use` with the rank of the tensor at `position`, in a variant for each that it may have.
Vals with_rank(const Sequence& sequence, Dim position, Sequence::Ranks ranks,
               const std::function<Vals(int)>& use) {
  if (ranks == 0) ranks = Sequence::kAnyRank;
  const int lowest = std::countr_zero(ranks);
  if (std::has_single_bit(ranks)) return use(lowest);
  const Dim rank = sequence.rank_at(position);
  if (rank.is_constant()) return use(static_cast<int>(std::max<int64_t>(rank.constant(), 0)));
  throw Fork{equal(rank, lowest), [=] { return use(lowest); },
             [=] { return with_rank(sequence, position, ranks & (ranks - 1), use); }};
}

Vals tensor_at(const Sequence& sequence, Dim position) {
  return with_rank(sequence, position, sequence.ranks(),
                   [=](int rank) { return Vals{sequence.at(position, rank)}; });
}

Vals sequence_insert(Call& call) {
  const Sequence& sequence = call.sequence(0);
  return give(call,
              sequence.with(call.optional(2) ? read_dim(call[2]) : sequence.length(), call[1]));
}

Vals split_to_sequence(Call& call) {
  const Val x = call[0];
  const int axis = graph::resolve_axis(call.integer("axis", 0), x->rank());
  const bool keeps_axis = call.flag("keepdims", true) || call.optional(1);
  Val lengths = call.optional(1) ? cast(call[1], DType::kInt64) : literal(call.graph(), 1);
  if (lengths->rank() == 0) {
    const Dim each = read_dim(lengths);
    require(call.graph(), less(0, each), "cannot split into parts of size ", each);
    const Val starts = iota(call.graph(), max(ceil_div(x->shape[axis], each), 0)) * lengths;
    lengths = min(literal(call.graph(), x->shape[axis]) - starts, lengths);
  }
  return give(call, Sequence::split(x, axis, reshape(lengths, {lengths->count()}), keeps_axis));
}

Vals concat_from_sequence(Call& call) {
  const Sequence& sequence = call.sequence(0);
  const int64_t axis = call.integer("axis");
  const bool is_new_axis = call.flag("new_axis");
  if (sequence.list()) return {sequence.joined(axis, is_new_axis)};
  return with_rank(sequence, 0, sequence.ranks(), [=](int rank) {
    return Vals{
        Sequence(sequence.elements(), sequence.shapes(), 1U << rank).joined(axis, is_new_axis)};
  });
}

// The body's results for the tensors at `position`. Its first arguments are `known`.
Vals map_position(Call& call, Dim position, Vals known) {
  const size_t input = known.size();
  if (input == call.input_count()) {
    Vals results = call.importer().tensors(call.lower_graph("body", known));
    for (Val& result : results) result = give(call, {call.graph(), result->type, {result}})[0];
    return results;
  }
  const Sequence* sequence = call.importer().sequence_of(call.any(input));
  if (sequence != nullptr) {
    require(call.graph(), equal(sequence->length(), call.sequence(0).length()),
            "the sequences differ in length");
  }
  return call.importer().chain(
      [&] { return sequence != nullptr ? tensor_at(*sequence, position) : Vals{call[input]}; },
      [&](const Vals& argument) {
        Vals arguments = known;
        arguments.push_back(argument[0]);
        return map_position(call, position, arguments);
      });
}

Vals sequence_map(Call& call) {
  Importer& importer = call.importer();
  Vals empties;
  for (const ValueDef& output : call.graph_attribute("body").outputs) {
    empties.push_back(give(call, {call.graph(), dtype_of_code(output.type), {}})[0]);
  }
  Vals like;
  const Vals packed = loop(call.graph(), call.sequence(0).length(), 1, importer.pack(empties),
                           [&](Dim turn, Vals carried) {
                             like = map_position(call, turn, {});
                             const Vals added = importer.pack(like);
                             for (size_t index = 0; index < carried.size(); ++index) {
                               carried[index] = graph::concat({carried[index], added[index]}, 0);
                             }
                             return graph::Turn{1, carried, {}};
                           });
  return importer.unpack(packed, like);
}

Vals optional_op(Call& call) {
  const AttributeDef* stated = call.attribute("type");
  if (const Val value = call.any(0)) {
    const Sequence* sequence = call.importer().sequence_of(value);
    return sequence != nullptr
               ? give(call, *sequence, PortKind::kOptionalSequence)
               : give(call, {call.graph(), value->type, {value}}, PortKind::kOptionalTensor);
  }
  if (stated == nullptr || !stated->type) {
    fail(ErrorKind::kInvalidModel, "an absent value needs the attribute 'type'");
  }
  const ValueDef& type = *stated->type;
  return give(
      call, Sequence::absent(call.graph(), dtype_of_code(type.type), 0),
      type.kind == PortKind::kTensor ? PortKind::kOptionalTensor : PortKind::kOptionalSequence);
}

Vals optional_has_element(Call& call) {
  const Sequence* sequence = call.importer().sequence_of(call.any(0));
  return {sequence != nullptr ? sequence->is_present()
                              : scalar(call.graph(), DType::kBool, call.any(0) ? 1 : 0)};
}

Vals optional_get_element(Call& call) {
  const Sequence* sequence = call.importer().sequence_of(call.any(0));
  if (sequence == nullptr) return {call[0]};
  require(call.graph(), read_dim(sequence->is_present()), "the optional value is absent");
  return sequence->kind == PortKind::kOptionalTensor ? tensor_at(*sequence, 0)
                                                     : give(call, *sequence);
}

}  // namespace

std::vector<Operator> sequence_operators() {
  return {
      {"ConcatFromSequence", concat_from_sequence},
      {"Optional", optional_op},
      {"OptionalGetElement", optional_get_element},
      {"OptionalHasElement", optional_has_element},
      {"SequenceAt", [](Call& call) { return tensor_at(call.sequence(0), read_dim(call[1])); }},
      {"SequenceConstruct",
       [](Call& call) { return give(call, {call.graph(), call[0]->type, call.inputs_from(0)}); }},
      {"SequenceEmpty",
       [](Call& call) {
         return give(call, {call.graph(), dtype_of_code(call.integer("dtype", 1)), {}});
       }},
      {"SequenceErase",
       [](Call& call) {
         return give(call, call.sequence(0).without(call.optional(1) ? read_dim(call[1]) : -1));
       }},
      {"SequenceInsert", sequence_insert},
      {"SequenceLength",
       [](Call& call) { return Vals{literal(call.graph(), call.sequence(0).length())}; }},
      {"SequenceMap", sequence_map},
      {"SplitToSequence", split_to_sequence},
  };
}

}  // namespace corten::onnx
