#include "kernels/epilogue.h"

#include <algorithm>

#include "base/elements.h"

namespace corten::kernels {

Epilogue::Epilogue(const Request& request, const Owner& owner, ScratchLayout& scratch)
    : first_map_input_(owner.operands), operand_count_(request.operands.size()) {
  expect(request.params.size() >= owner.params + kParams);
  const auto params = request.params.subspan(owner.params);
  const auto code = params.subspan(kParams);
  std::array<float, kParams - 3> requantization;
  std::ranges::transform(params.subspan(3, requantization.size()), requantization.begin(),
                         float_param);
  requantization_ = std::bit_cast<Requantization>(requantization);
  low_ = float_param(params[1]);
  high_ = float_param(params[2]);

  const View& output = request.operands[0];
  type_ = code.empty() ? output.type : DType::kFloat32;
  expect(type_ == DType::kFloat32 ||
         (owner.has_integer_sums && (type_ == DType::kInt32 || type_ == DType::kUInt8)));
  const auto take = [&](size_t operand) -> const View& {
    expect(operand < operand_count_);
    const View& view = request.operands[operand];
    expect(view.rank == 3 && std::equal(&view.dims[0], &view.dims[3], output.dims.begin()));
    layouts_[operand] = {{view.strides[0], view.strides[1], view.strides[2]}, size_of(view.type)};
    return view;
  };
  expect(take(0).has_dense_rows());
  for (int which = 0; which < kSlotCount; ++which) {
    if ((params[0] >> which & 1) == 0) continue;
    const View& view = take(slots_[which] = first_map_input_++);
    expect((is_by_row(which) || view.has_dense_rows()) &&
           size_of(view.type) == (which == kAddendSlot ? size_of(type_) : 4));
  }
  expect((slots_[kZeroSlot] != 0) == (slots_[kColumnSumSlot] != 0) &&
         operand_count_ - first_map_input_ < kMaxMapInputs);

  output_stride_ = output.stride(1);
  if (output.type != type_) {
    stage_at_ = scratch.add<float>(checked_mul(std::min(owner.rows, output.dim(1)), owner.cols));
    output_stride_ = owner.cols;
  }
  if (code.empty()) return;
  std::array<View, kMaxMapInputs> map_inputs = {output};
  map_inputs[0].type = DType::kFloat32;
  size_t count = 1;
  for (size_t operand = first_map_input_; operand < operand_count_; ++operand) {
    map_inputs[count++] = take(operand);
  }
  program_ = MapProgram(std::span(map_inputs).first(count), code, output.type, request, scratch);
}

IntegerFinish Epilogue::integers(Data data, const Corner& at, std::byte* scratch) const {
  return {slot<float>(data, kZeroSlot, at),
          step_of(kZeroSlot),
          slot<int32_t>(data, kColumnSumSlot, at),
          slot<int32_t>(data, kOffsetSlot, at),
          slot<float>(data, kRowScaleSlot, at),
          step_of(kRowScaleSlot),
          finish(data, at),
          &requantization_,
          type_,
          reinterpret_cast<std::byte*>(output(data, at, scratch)),
          output_stride_};
}

uint8_t Epilogue::padding(Data data) const {
  const auto* zero = slot<float>(data, kZeroSlot, {});
  return zero != nullptr ? convert<uint8_t>(*zero) : 0;
}

void Epilogue::fetch(Data data, const Corner& at, int64_t rows, int64_t cols) const {
  const auto fetch_operand = [&](size_t operand) {
    const auto& [strides, size] = layouts_[operand];
    if (size == sizeof(float) && strides[1] > 0 && strides[2] == 1) {
      fetch_runs(as<float>(locate(data, operand, at)), rows, strides[1], cols);
    }
  };
  fetch_operand(0);
  if (slots_[kAddendSlot] != 0) fetch_operand(slots_[kAddendSlot]);
  for (size_t operand = first_map_input_; operand < operand_count_; ++operand) {
    fetch_operand(operand);
  }
}

void Epilogue::run_program(Data data, const Corner& at, int64_t rows, int64_t cols,
                           std::byte* scratch) const {
  std::array<MapProgram::Source, kMaxMapInputs> inputs;
  inputs[0] = {reinterpret_cast<std::byte*>(output(data, at, scratch)), output_stride_, 1};
  for (size_t operand = first_map_input_; operand < operand_count_; ++operand) {
    const auto& strides = layouts_[operand].strides;
    inputs[1 + operand - first_map_input_] = {locate(data, operand, at), strides[1], strides[2]};
  }
  program_.run(locate(data, 0, at), layouts_[0].strides[1], inputs.data(), rows, cols, scratch);
}

}  // namespace corten::kernels
