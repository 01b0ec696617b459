// Written as plain products and a softmax, which the compiler recognises and fuses.
#include <cmath>

#include "onnx/formulas.h"
#include "onnx/lowering.h"

namespace corten::onnx {
namespace {

// To [batch, heads, length, size].
Val split_heads(Val x, Dim heads) {
  if (x->rank() == 4) return x;
  if (x->rank() != 3 || heads.facts().high <= 0) {
    fail(ErrorKind::kShape, "expected 4 axes, or 3 and a number of heads; got shape ", x->shape);
  }
  return transpose(reshape(x, {x->dim(0), x->dim(1), heads, floor_div(x->dim(2), heads)}),
                   {0, 2, 1, 3});
}

Val join_heads(Val x) {
  return reshape(transpose(x, {0, 2, 1, 3}), {x->dim(0), x->dim(2), x->dim(1) * x->dim(3)});
}

// Gives each query head its key or value head.
Val repeat_heads(Val x, Dim heads) {
  if (x->dim(1) == heads || x->dim(1) == 1) return x;
  const Shape grouped = {x->dim(0), x->dim(1), floor_div(heads, x->dim(1)), x->dim(2), x->dim(3)};
  return reshape(broadcast_to(unsqueeze(x, 2), grouped), {x->dim(0), heads, x->dim(2), x->dim(3)});
}

// The steps that every attention operator takes, with heads split.
class Attender {
 public:
  Attender(Val q, Val k, Val v) : keys(k), values(v), queries_(q) {}

  void prepend(Val past_keys, Val past_values) {
    keys = graph::concat({past_keys, keys}, 2);
    values = graph::concat({past_values, values}, 2);
    past_ = past_keys->dim(2);
  }

  void add_bias(Val more) { bias = bias ? bias + wide(more) : wide(more); }

  // A finite `blocked` is added, as ONNX Runtime adds it.
  void allow_only(Val allowed, double blocked = -INFINITY) {
    const Val zero = like(wide(queries_), 0);
    add_bias(select(allowed, zero, like(zero, blocked)));
  }

  Val key_positions() const { return iota(keys.graph(), keys->dim(2)); }
  Val is_causal() const {
    return key_positions() <=
           unsqueeze(iota(keys.graph(), queries_->dim(2)) + literal(keys.graph(), past_), 1);
  }
  Val is_within(Val lengths) const {
    return key_positions() < along(cast(lengths, DType::kInt64), 0, 4);
  }

  // A scale of 0 is the usual one, and a cap of 0 is none.
  Val attend(float scale, float cap = 0) {
    const Dim heads = queries_->dim(1);
    Val scores = matmul(wide(queries_), transpose(repeat_heads(wide(keys), heads), {0, 1, 3, 2}));
    scores = scale != 0 ? scores * scale
                        : scores / graph::map(MapOp::kSqrt,
                                              {wide(literal(keys.graph(), queries_->dim(3)))});
    const Val capped = cap > 0 ? graph::map(MapOp::kTanh, {scores / cap}) * cap : scores;
    const Val masked = bias ? capped + bias : capped;
    stages = {scores, cap > 0 ? scores : masked, masked, weights_of(masked)};
    return cast(matmul(stages.back(), repeat_heads(wide(values), heads)), queries_->type);
  }

  Val keys;
  Val values;
  Val bias;
  Val sinks;  // for each head, the score of a further key that has no value
  Vals stages;

 private:
  Val wide(Val x) const { return cast(x, graph::computed_type(queries_->type)); }

  Val weights_of(Val scores) const {
    if (!sinks) return softmax(scores, -1);
    Shape column = scores->shape;
    column.back() = 1;
    const Val all = graph::concat({scores, broadcast_to(along(wide(sinks), 1, 4), column)}, 3);
    return slice(softmax(all, -1), 3, 0, scores->dim(3));
  }

  Val queries_;
  Dim past_ = 0;
};

Vals attention(Call& call) {
  call.ignore("softmax_precision");  // always float32 or better
  const int64_t key_heads = call.integer("kv_num_heads", 0);
  Attender attender(split_heads(call[0], call.integer("q_num_heads", 0)),
                    split_heads(call[1], key_heads), split_heads(call[2], key_heads));
  if (call.optional(4)) attender.prepend(call[4], call[5]);
  if (const Val mask = call.optional(3)) {
    mask->type == DType::kBool ? attender.allow_only(mask) : attender.add_bias(mask);
    if (const Val bias = attender.bias; call.opset() >= 24 && bias->rank() > 0) {
      Shape after(bias->rank(), 0);  // a short mask blocks the keys that it omits
      after.back() = max(attender.keys->dim(2) - bias->dim(-1), 0);
      attender.bias = pad(bias, Shape(bias->rank(), 0), after, like(bias, -INFINITY));
    }
  }
  if (call.flag("is_causal")) attender.allow_only(attender.is_causal());
  if (call.optional(6)) attender.allow_only(attender.is_within(call[6]));
  const float cap = call.real("softcap", 0);
  // ONNX caps after masking, which lets masked keys through; the models that use it cap before.
  if (cap > 0 && attender.bias) {
    fail(ErrorKind::kUnsupported, "softcap together with a mask is not supported");
  }

  const Val result = attender.attend(call.real("scale", 0), cap);
  const Val stage =
      attender.stages[std::clamp<int64_t>(call.integer("qk_matmul_output_mode", 0), 0, 3)];
  return {call[0]->rank() == 3 ? join_heads(result) : result, attender.keys, attender.values,
          cast(stage, result->type)};
}

// What ONNX Runtime's two attention operators share. A mask holds lengths, or 0 for each blocked
// key.
Val attend_with_key_mask(Call& call, Attender& attender, Val mask, Val bias) {
  const float blocked = call.real("mask_filter_value", -10000);
  if (mask && mask->rank() == 1) {
    require(call.graph(), equal(mask->dim(0), attender.keys->dim(0)),
            "a mask with start positions is not supported");
    attender.allow_only(attender.is_within(mask), blocked);
  } else if (mask) {
    if (mask->rank() > 3 || mask->rank() < 1) {
      fail(ErrorKind::kUnsupported, "a mask of shape ", mask->shape, " is not supported");
    }
    attender.allow_only(unsqueeze(mask->rank() == 2 ? unsqueeze(0 < mask, 1) : 0 < mask, 1),
                        blocked);
  }
  if (call.flag("unidirectional")) attender.allow_only(attender.is_causal());
  if (bias) attender.add_bias(bias);
  return join_heads(attender.attend(call.real("scale", 0)));
}

Vals projected_attention(Call& call) {
  const Val product = matmul(call[0], call[1]);
  return attend_to_projection(call, call.optional(2) ? product + call[2] : product,
                              call.optional(3), call.optional(4), call.optional(5));
}

Vals multi_head_attention(Call& call) {
  if (!call.optional(2) || call.optional(8)) {
    fail(ErrorKind::kUnsupported, "packed inputs and shared buffers are not supported");
  }
  const Dim width = call[0]->rank() > 0 ? call[0]->dim(-1) : 0;
  const Vals biases =
      call.optional(3) ? split(call[3], 0, {width, width, call[3]->count() - 2 * width}) : Vals(3);
  const auto heads = [&](size_t input) {
    return split_heads(
        biases[input] && call[input]->rank() == 3 ? call[input] + biases[input] : call[input],
        call.integer("num_heads"));
  };
  Attender attender(heads(0), heads(1), heads(2));
  if (call.optional(6)) attender.prepend(call[6], call[7]);
  const Val result = attend_with_key_mask(call, attender, call.optional(4), call.optional(5));
  return {result, attender.keys, attender.values};
}

// Turns pairs of the first elements of each head. The angles are [batch, length, pairs].
Val rotate_heads(Val x, Dim pairs, bool interleaved, Val cosines, Val sines) {
  const Vals parts = split(x, 3, {2 * pairs, x->dim(3) - 2 * pairs});
  const int member_axis = interleaved ? 4 : 3;
  Shape paired = {x->dim(0), x->dim(1), x->dim(2), pairs};
  paired.insert(paired.begin() + member_axis, 2);
  const Vals members = split(reshape(parts[0], paired), member_axis, {1, 1});
  const auto angles = [&](Val table) {
    return unsqueeze(unsqueeze(crop_or_pad(table, -1, 0, pairs), 1), member_axis);
  };
  const Val c = angles(cosines);
  const Val s = angles(sines);
  const Val turned = graph::concat(
      {members[0] * c - members[1] * s, members[0] * s + members[1] * c}, member_axis);
  const Val y = reshape(turned, parts[0]->shape);
  return parts[1]->dim(3) != 0 ? graph::concat({y, parts[1]}, 3) : y;
}

Val rotate(Call& call, Val input, Dim heads, Val cosines, Val sines) {
  const Val x = split_heads(input, heads);
  const int64_t stated = call.integer("rotary_embedding_dim", 0);
  const Val y = rotate_heads(x, floor_div(stated > 0 ? stated : x->dim(3), 2),
                             call.flag("interleaved"), cosines, sines);
  return input->rank() == 3 ? join_heads(y) : y;
}

Vals rotary_embedding(Call& call) {
  const auto table = [&](size_t input) {
    return call.optional(3) ? gather(call[input], call[3], 0) : call[input];
  };
  return {rotate(call, call[0], call.integer("num_heads", 0), table(1), table(2))};
}

Vals microsoft_rotary_embedding(Call& call) {
  if (call.real("scale", 1) != 1 || call.flag("is_packed_batching")) {
    fail(ErrorKind::kUnsupported, "a scale and packed batches are not supported");
  }
  const Val x = call[0];
  if (x->rank() < 3 || call[2]->rank() != 2) {
    fail(ErrorKind::kShape, "a table of shape ", call[2]->shape, " does not suit the shape ",
         x->shape);
  }
  // A single position is the first of a run.
  const Val positions = call[1]->rank() == 2
                            ? call[1]
                            : unsqueeze(iota(call.graph(), x->dim(-2)) + reshape(call[1], {}), 0);
  const int64_t heads = call.integer("num_heads", 0);
  return {rotate(call, x, heads > 0 ? heads : floor_div(x->dim(-1), 2 * call[2]->dim(1)),
                 gather(call[2], positions, 0), gather(call[3], positions, 0))};
}

// The queries, keys and values, with heads split. They may come as one input.
Vals grouped_inputs(Call& call) {
  const int64_t heads = call.integer("num_heads");
  const int64_t key_heads = call.integer("kv_num_heads");
  if (!call.optional(1)) {
    return split(split_heads(call[0], Dim(heads) + Dim(key_heads) * 2), 1,
                 {heads, key_heads, key_heads});
  }
  return {split_heads(call[0], heads), split_heads(call[1], key_heads),
          split_heads(call[2], key_heads)};
}

// The past, grown to `length`, with `fresh` at `positions`, [batch, queries].
Val updated_cache(Val past, Val fresh, Val positions, Dim length) {
  Shape room = fresh->shape;
  room[2] = past ? max(length - past->dim(2), 0) : length;
  const Val zeros = broadcast_to(like(fresh, 0), room);
  const Val places =
      broadcast_to(unsqueeze(positions, 1), {fresh->shape.begin(), fresh->shape.end() - 1});
  return scatter(past ? graph::concat({past, zeros}, 2) : zeros, element_tuples(places, 2), fresh);
}

// Input 5 holds the last position of each sequence, and input 6 the length of the longest.
Vals group_query_attention(Call& call) {
  graph::Graph& graph = call.graph();
  if (call.integer("qk_output", 0) != 0) Call::refuse("qk_output", cat(call.integer("qk_output")));
  for (size_t input = 12; input < call.input_count(); ++input) {
    if (call.optional(input)) fail(ErrorKind::kUnsupported, "input ", input, " is not supported");
  }
  Vals parts = grouped_inputs(call);
  const Dim queries = parts[0]->dim(2);
  const Val lengths = reshape(cast(call[5], DType::kInt64), {parts[0]->dim(0), 1}) + 1;
  const Val positions = max(lengths - literal(graph, queries), 0) + iota(graph, queries);
  const bool interleaved = call.flag("rotary_interleaved");
  if (call.flag("do_rotary")) {
    const Val turns = call.optional(9) ? call[9] : positions;
    const Val cosines = gather(call[7], turns, 0);
    const Val sines = gather(call[8], turns, 0);
    for (Val& x : std::span(parts).first(2)) {
      x = rotate_heads(x, cosines->dim(-1), interleaved, cosines, sines);
    }
  }
  const Dim length = max(read_dim(call[6]), queries);
  Attender attender(parts[0], updated_cache(call.optional(3), parts[1], positions, length),
                    updated_cache(call.optional(4), parts[2], positions, length));

  const Val distance = unsqueeze(unsqueeze(positions, 1), -1) - attender.key_positions();
  const int64_t window = call.integer("local_window_size", -1);
  attender.allow_only(window >= 0 ? (0 <= distance) & (distance < literal(graph, window))
                                  : 0 <= distance);
  if (call.optional(10)) attender.add_bias(crop_or_pad(call[10], -1, 0, attender.keys->dim(2)));
  if (call.integer("smooth_softmax", 0) == 1) attender.sinks = like(parts[0], 0);
  if (call.optional(11)) attender.sinks = call[11];
  const Val result = attender.attend(call.real("scale", 0), call.real("softcap", 0));
  return {join_heads(result), attender.keys, attender.values};
}

}  // namespace

Vals attend_to_projection(Call& call, Val projected, Val mask, Val past, Val bias) {
  for (const char* option : {"do_rotary", "past_present_share_buffer"}) {
    if (call.flag(option)) Call::refuse(option, "1");
  }
  const Dim third = floor_div(projected->dim(-1), 3);
  const Shape widths = call.list("qkv_hidden_sizes", SIZE_MAX).value_or(Shape(3, third));
  const Vals parts = split(projected, -1, widths);
  if (parts.size() != 3) fail(ErrorKind::kInvalidModel, "expected 3 hidden sizes");
  const int64_t heads = call.integer("num_heads");
  Attender attender(split_heads(parts[0], heads), split_heads(parts[1], heads),
                    split_heads(parts[2], heads));
  if (past) {
    const Vals halves = split(past, 0, {1, 1});
    attender.prepend(drop_axes(halves[0], {0}), drop_axes(halves[1], {0}));
  }
  Vals outputs = {attend_with_key_mask(call, attender, mask, bias)};
  if (call.output_count() > 1) {
    outputs.push_back(
        graph::concat({unsqueeze(attender.keys, 0), unsqueeze(attender.values, 0)}, 0));
  }
  return outputs;
}

std::vector<Operator> attention_operators() {
  return {
      {"Attention", attention},
      {"RotaryEmbedding", rotary_embedding},
      {"Attention", projected_attention, kMicrosoft},
      {"GroupQueryAttention", group_query_attention, kMicrosoft},
      {"MultiHeadAttention", multi_head_attention, kMicrosoft},
      {"RotaryEmbedding", microsoft_rotary_embedding, kMicrosoft},
  };
}

}  // namespace corten::onnx
