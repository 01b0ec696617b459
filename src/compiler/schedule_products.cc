// Packing, epilogues, matrix products and attention.
#include <cmath>

#include "compiler/scheduler.h"
#include "graph/product.h"
#include "kernels/blocks.h"
#include "kernels/pairs.h"

namespace corten::compiler {
namespace {

using graph::product;
using kernels::kPanelCols;

// The same memory as 32-bit words, of which the last axis is made.
Place as_words(Place place) {
  const int group = 4 / size_of(place.type);
  if (group == 1) return place;
  place.type = DType::kUInt32;
  place.offset = floor_div(place.offset, group);
  place.dims.back() = floor_div(place.dims.back(), group);
  for (Dim& stride : place.strides) stride = floor_div(stride, group);
  place.strides.back() = 1;
  return place;
}

// Such as "int8 ".
std::string_view arithmetic_of(DType type) {
  return type == DType::kUInt8 ? "int8 " : type == DType::kBFloat16 ? "bf16 " : "";
}

}  // namespace

// For a product whose A has elements of `type`.
void Scheduler::choose_arithmetic(Call& call, DType type) {
  call.label.insert(0, arithmetic_of(type));
  if (type == DType::kFloat32 || call.kernel == KernelId::kDepthwise) return;
  call.kernel = call.kernel == KernelId::kConv ? KernelId::kNarrowConv : KernelId::kNarrowMatMul;
  call.params.insert(call.params.begin(), static_cast<int64_t>(type));
}

Place Scheduler::in_words(const Place& source) {
  const int group = 4 / size_of(source.type);
  const auto is_whole = [&](Dim count) { return floor_div(count, group) * group == count; };
  const bool suits = source.has_dense_rows() && is_whole(source.offset) &&
                     std::all_of(source.strides.begin(), source.strides.end() - 1, is_whole);
  return as_words(suits ? source : copy_of(source));
}

// As `pack`, with as many steps of the last depth axis to a word as it holds.
Place Scheduler::pack_words(const Place& matrix, int depth_axes) {
  return as_words(pack(matrix, depth_axes, 4 / size_of(matrix.type)));
}

// From [batch axes, depth axes, columns] to [batch axes, panels, depth / group, 16 * group].
// Packing is nothing but two copies, so a constant is packed at compile time and anything else at
// run time.
Place Scheduler::pack(const Place& matrix, int depth_axes, int group) {
  std::vector<int64_t> key;
  const bool is_constant =
      result_.buffers[matrix.buffer].kind == BufferInfo::Kind::kConstant && matrix.is_fixed();
  if (is_constant) {
    key = *constants_of(joined(
        joined({matrix.buffer, static_cast<int>(matrix.type), matrix.offset, depth_axes, group},
               matrix.dims),
        matrix.strides));
    if (const auto found = packed_.find(key); found != packed_.end()) return found->second;
  }
  const int last = matrix.rank() - 1;
  const int batch_axes = last - depth_axes;
  const Dim cols = matrix.dims[last];
  const Dim whole = floor_div(cols, kPanelCols);
  const Dim panels = ceil_div(cols, kPanelCols);
  const Place grouped = move_axis(
      split_axis(matrix, last - 1, floor_div(matrix.dims[last - 1], group), group), last, last + 1);
  Shape shape = joined(leading(grouped.dims, 2), {kPanelCols, group});
  shape.insert(shape.begin() + batch_axes, panels);
  const Place packed = room_for(matrix, shape);
  const auto copy_panels = [&](Dim first, Dim count, Dim width) {
    const Place from =
        split_axis(grouped.sliced(last, first * kPanelCols, count * width), last, count, width);
    copy(packed.sliced(batch_axes, first, count).sliced(last + 1, 0, width),
         move_axis(from, last, batch_axes));
  };
  copy_panels(0, whole, kPanelCols);
  copy_panels(whole, 1, cols - whole * kPanelCols);

  const Place result = reshaped(
      packed, joined(leading(matrix.dims, depth_axes + 1),
                     {panels, product(grouped.dims, batch_axes, last), kPanelCols * group}));
  if (result_.buffers[packed.buffer].kind == BufferInfo::Kind::kConstant) packed_[key] = result;
  return result;
}

// Gives a float32 product with one B for all its rows a copy of that B, prepared for pairs. Chosen
// from the weights alone, so that fixing a shape does not change a result.
void Scheduler::pair_steps(Call& call, Dim cols) {
  // Scaling a row costs as much as pairing saves on 32 columns, and its sums as 32 steps more.
  constexpr int64_t kFewest = 128;
  // Such a matrix often meets one row at a time, and then the scaling does not pay.
  constexpr int64_t kSmallMatrix = 256 * 256;
  const Place packed = call.operands[2];

  if (!optimizes_ || call.kernel != KernelId::kMatMul ||
      result_.buffers[packed.buffer].kind != BufferInfo::Kind::kConstant || !packed.is_fixed()) {
    return;
  }
  const int64_t panels = packed.dims.rbegin()[2].constant();
  const int64_t depth = packed.dims.rbegin()[1].constant();

  if (std::min(cols.constant(), depth) < kFewest || cols.constant() * depth <= kSmallMatrix ||
      depth % kernels::kPairPeriod != 0) {
    return;
  }
  const int64_t weights = panels * depth * kPanelCols;
  const int64_t terms = kernels::PairedColumns<float>::floats(panels, depth);
  const auto [found, is_new] = packed_.try_emplace({packed.buffer, 1});
  if (is_new) {
    found->second = new_buffer(BufferInfo::Kind::kConstant, packed.type, {weights + terms});
    ScheduledBuffer& buffer = result_.buffers[found->second.buffer];
    buffer.copies = result_.buffers[packed.buffer].copies;
    for (auto& [to, from] : buffer.copies) to.offset = to.offset + terms;
    buffer.function = [=](std::byte* to, const std::byte*) {
      kernels::pair_columns(panels, depth, kernels::as<float>(to));
    };
  }
  call.kernel = KernelId::kPairedMatMul;
  call.operands[2].buffer = found->second.buffer;
  call.operands[2].offset = terms;
  call.operands.insert(call.operands.begin() + 3, found->second.sliced(0, 0, terms));
}

// `as_matrix` takes a place of the output's shape, or of that with one column, to [batch, rows,
// cols].
void Scheduler::add_epilogue(Call& call, const std::function<Place(const Place&)>& as_matrix,
                             std::optional<int> column_axis) {
  graph::Product parts = *graph::Product::of(node_);
  const op::Epilogue& epilogue = parts.epilogue();
  const int columns = column_axis.value_or(parts.column_axis());
  for (int slot = 0; slot < kSlotCount; ++slot) {
    if (!parts.slots[slot]) continue;
    Place place = place_of(parts.slots[slot].get());
    Shape shape = output_shape();
    if (is_by_row(slot)) shape[columns] = 1;
    if (is_by_column(slot)) {
      Shape own = joined(Shape(shape.size() - place.rank(), 1), place.dims);
      own[columns] = shape[columns];
      place = dense(place.broadcast_to(own));
    }
    place = as_matrix(place.broadcast_to(shape));
    call.operands.push_back(is_by_row(slot) ? place : with_dense_rows(place));
  }
  for (const Val extra : parts.map_inputs) {
    call.operands.push_back(as_matrix(place_of(extra.get()).broadcast_to(output_shape())));
  }

  call.params.insert(call.params.end(),
                     {epilogue.slots, float_param(epilogue.low), float_param(epilogue.high)});
  for (const float value : std::bit_cast<std::array<float, sizeof(Requantization) / sizeof(float)>>(
           epilogue.requantization)) {
    call.params.push_back(float_param(value));
  }
  add_code(call, epilogue.code);

  const bool gives_bytes = parts.type == DType::kUInt8 && epilogue.code.empty();
  if (parts.slots[kScaleSlot] && !parts.has_integer_sums()) call.label += " + scale";
  if (parts.slots[kBiasSlot] || parts.slots[kOffsetSlot]) call.label += " + bias";
  if (parts.slots[kAddendSlot]) call.label += " + add";
  if (gives_bytes) {
    call.label += " + requantize";
  } else if (epilogue.low != -INFINITY || epilogue.high != INFINITY) {
    call.label += epilogue.low == 0 && epilogue.high == INFINITY ? " + relu" : " + clip";
  }
  if (!epilogue.code.empty()) call.label += cat(" + ", graph::describe(epilogue.code));
}

Scheduler::Call Scheduler::multiply_blocks(const op::Blocks& blocks) {
  Place a = with_dense_rows(input(0));
  if (blocks.quantizes_rows) {
    const Dim count = input(2).dims[0];
    const Dim all = product(leading(a.dims, 1)) * count;
    const int64_t words = kernels::WeightBlocks{blocks.bits, blocks.size}.quantized_words();
    const Place rows = dense_as(a, {all, blocks.size});
    a = new_temporary(DType::kUInt32, joined(leading(a.dims, 1), {count * words}));
    run({KernelId::kQuantizeBlocks, {reshaped(a, {all, words}), rows}, {blocks.bits}});
  }
  return {
      KernelId::kBlockMatMul,
      {{}, a, pack_words(input(1), 1), pack(input(2), 1), pack(input(3), 1)},
      {blocks.bits, blocks.size, flag_param(blocks.has_zeros), flag_param(blocks.quantizes_rows)},
      cat(blocks.quantizes_rows ? "int8 " : "", "matmul by ", blocks.bits, "-bit blocks")};
}

// Narrows the output and the epilogue of a plain matrix product; its B is the caller's to choose.
Scheduler::Call Scheduler::for_columns(Call call, Dim first, Dim count) {
  for (size_t index = 0; index < call.operands.size(); index += index == 0 ? 3 : 1) {
    call.operands[index] = call.operands[index].sliced(2, first, count);
  }
  return call;
}

Place Scheduler::place(const op::MatMul& matmul) {
  const Shape& shape = output_shape();
  const Shape batch = leading(shape, 2);
  const Dim rows = shape[shape.size() - 2];
  const DType type = node_->inputs[0]->type;
  const auto spread_rows = [&](const Place& a) {
    return a.broadcast_to(joined(batch, {rows, a.dims.back()}));
  };
  Place b = input(1);
  const Shape b_matrix = {b.dims[b.rank() - 2], b.dims.back()};
  if (size_of(type) == 8) {
    b = with_dense_rows(b).broadcast_to(joined(batch, b_matrix));
    Place out = new_output();
    run({KernelId::kWideMatMul, {out, spread_rows(input(0)), b}});
    return out;
  }

  // With one B for all, the batch is just more rows.
  const bool is_shared = product(b.dims, 0, b.rank() - 2) == 1;
  const Shape matrix = is_shared ? Shape{1, product(batch) * rows} : Shape{product(batch), rows};
  const auto for_each_batch = [&](const Place& panels) {
    return is_shared
               ? panels
               : panels.broadcast_to(joined(batch, {panels.dims.end() - 3, panels.dims.end()}));
  };
  // For one block of rows, a packed copy of all of B would only make a trip through memory. The
  // kernel takes its whole panels where they are.
  constexpr int64_t kMostRows = 132;
  // A second step for the last few columns would cost more than packing them all.
  const bool is_narrow_and_ragged = shape.back().is_constant() &&
                                    shape.back().constant() < 4 * kPanelCols &&
                                    shape.back().constant() % kPanelCols != 0;
  Dim unpacked = 0;
  Call call;
  if (matmul.blocks) {
    call = multiply_blocks(*matmul.blocks);
  } else {
    if (is_shared) b = reshaped(b, b_matrix);
    if (type == DType::kFloat32 && result_.buffers[b.buffer].kind != BufferInfo::Kind::kConstant &&
        b.has_dense_rows() && matrix[1].facts().high <= kMostRows && !is_narrow_and_ragged) {
      unpacked = floor_div(shape.back(), kPanelCols) * kPanelCols;
    }
    const Place packed = pack_words(b.sliced(b.rank() - 1, unpacked, shape.back() - unpacked), 1);
    call = {KernelId::kMatMul,
            {{}, spread_rows(in_words(input(0))), for_each_batch(packed)},
            {},
            "matmul"};
    choose_arithmetic(call, type);
  }
  const auto as_matrix = [&](const Place& place) {
    return reshaped(place, joined(matrix, {place.dims.back()}))
        .broadcast_to(joined(matrix, {shape.back()}));
  };
  add_epilogue(call, as_matrix);
  if (is_shared) pair_steps(call, shape.back());
  Place out = new_output();
  call.operands[0] = as_matrix(out);
  if (unpacked != 0) {
    const int last = b.rank() - 1;
    const Place panels =
        split_axis(b.sliced(last, 0, unpacked), last, floor_div(unpacked, kPanelCols), kPanelCols);
    Call first = for_columns(call, 0, unpacked);
    first.operands[2] = for_each_batch(move_axis(panels, last, last - 1));
    run(std::move(first));
    if (unpacked == shape.back()) return out;
    call = for_columns(std::move(call), unpacked, shape.back() - unpacked);
  }
  run(std::move(call));
  return out;
}

Place Scheduler::place(const op::Attention& attention) {
  const Shape& shape = output_shape();
  const Shape batch = leading(shape, 2);
  const Dim queries = shape[shape.size() - 2];
  const Dim depth = input(0).dims.back();
  const Dim keys = node_->inputs[2]->dim(-2);
  const auto matrices = [&](const Place& place, Dim rows, Dim cols) {
    return place.broadcast_to(joined(batch, {rows, cols}));
  };
  Call call{KernelId::kAttention,
            {{},
             matrices(with_dense_rows(input(0)), queries, depth),
             matrices(input(1), node_->inputs[1]->dim(-2), keys),
             matrices(input(2), keys, shape.back())},
            {float_param(attention.scale), flag_param(attention.nan_to_zero),
             flag_param(attention.mask_replaces)}};
  if (node_->inputs.size() == 4) {
    call.operands.push_back(matrices(with_dense_rows(input(3)), queries, keys));
  }
  // With heads inside queries, joining the heads afterwards moves nothing.
  Order order = logical_order(static_cast<int>(shape.size()));
  if (shape.size() >= 4 && !final_results_.contains(node_->outputs[0])) {
    std::rotate(order.begin() + 1, order.end() - 2, order.end() - 1);
  }
  Place out = new_output(order);
  call.operands[0] = out;
  run(std::move(call));
  return out;
}

}  // namespace corten::compiler
