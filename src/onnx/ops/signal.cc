// Fourier transforms and window functions.
#include <numbers>

#include "onnx/axes.h"
#include "onnx/lowering.h"
#include "onnx/tensors.h"

namespace corten::onnx {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

Val real(Val x) { return cast(x, DType::kFloat64); }

// Takes [.., samples, 1 or 2] to [.., bins, 2], in float64.
Val transform(Val x, Dim bins, bool is_inverse = false) {
  if (x->dim(-1) != 1 && x->dim(-1) != 2) {
    fail(ErrorKind::kShape, "expected a last axis of 1 or 2, got shape ", x->shape);
  }
  Shape shape(x->shape.begin(), x->shape.end() - 2);
  const Dim rows = graph::product(shape);
  shape.insert(shape.end(), {bins, 2});
  const Val samples = reshape(real(x), {rows, x->dim(-2), x->dim(-1)});
  return reshape(
      emit(x.graph(), graph::op::Fourier{is_inverse}, {samples}, samples->type, {rows, bins, 2}),
      std::move(shape));
}

Dim bins_of(Dim length, bool one_sided) { return one_sided ? floor_div(length, 2) + 1 : length; }

// From one side of a spectrum, each bin but the first and the middle one counts twice.
Val inverse_transform(Val x, Dim length, bool one_sided) {
  const Val period = literal(x.graph(), length);
  x = real(x);
  if (one_sided) {
    const Val bin = unsqueeze(iota(x.graph(), x->dim(-2)), 1);
    x = select(equal(bin, 0) | equal(bin * 2, period), x, x * 2);
  }
  const Val y = transform(crop_or_pad(x, -2, 0, length), length, true) / real(period);
  return one_sided ? slice(y, -1, 0, 1) : y;
}

Vals dft(Call& call) {
  const Val x = call[0];
  const Axes axis(call.graph(),
                  {call.opset() < 20  ? call.integer("axis", 1)
                   : call.optional(2) ? read_dim(call[2])
                                      : -2},
                  x->rank());
  require(call.graph(), less(axis[0], x->rank() - 1), "the last axis cannot be transformed");
  const bool inverse = call.flag("inverse");
  const bool one_sided = call.flag("onesided");
  Shape grouped = around_axis({x->shape.begin(), x->shape.end() - 1}, axis[0]);
  const Dim stated = call.optional(1)       ? read_dim(call[1])
                     : inverse && one_sided ? 2 * grouped[1] - 2
                                            : grouped[1];
  require(call.graph(), less(0, stated), "the length is ", stated);
  const Dim length = max(stated, 1);
  grouped.push_back(x->dim(-1));
  const Val samples = crop_or_pad(move_axis(reshape(x, grouped), 1, 2), 2, 0,
                                  bins_of(length, inverse && one_sided));
  const Val y = inverse ? inverse_transform(samples, length, one_sided)
                        : transform(samples, bins_of(length, one_sided));

  Shape shape = x->shape;
  for (int other = 0; other < x->rank(); ++other) {
    shape[other] = select(axis.has(other), y->dim(2), shape[other]);
  }
  shape.back() = y->dim(3);
  return {cast(reshape(move_axis(y, 2, 1), std::move(shape)), x->type)};
}

Vals stft(Call& call) {
  graph::Graph& graph = call.graph();
  const Val x = call[0]->rank() == 2 ? unsqueeze(call[0], -1) : call[0];
  if (x->rank() != 3) fail(ErrorKind::kShape, "expected a signal of 3 axes, got shape ", x->shape);
  const Dim step = read_dim(call[1]);
  const Dim length = call.optional(2)   ? call[2]->count()
                     : call.optional(3) ? read_dim(call[3])
                                        : x->dim(1);
  require(graph, both(less(0, step), both(less(0, length), less_equal(length, x->dim(1)))),
          "frames of ", length, " with a step of ", step, " do not suit a signal of shape ",
          x->shape);
  const Val starts =
      iota(graph, max(floor_div(x->dim(1) - length, step) + 1, 0)) * literal(graph, step);
  Val frames = gather(x, unsqueeze(starts, 1) + iota(graph, max(length, 0)), 1);
  if (call.optional(2)) frames = frames * along(call[2], 0, 2);
  return {cast(transform(frames, bins_of(frames->dim(-2), call.flag("onesided", true))), x->type)};
}

Vals cosine_window(Call& call, double a0, double a1, double a2) {
  const Dim size = max(read_dim(call[0]), 0);
  const Val angle = real(iota(call.graph(), size)) * kTurn /
                    real(literal(call.graph(), size - (call.flag("periodic", true) ? 0 : 1)));
  const Val window =
      a0 - graph::map(MapOp::kCos, {angle}) * a1 + graph::map(MapOp::kCos, {angle * 2}) * a2;
  return {cast(window, dtype_of_code(call.integer("output_datatype", 1)))};
}

// Triangles between points that are evenly spaced in mels, each moved down to a whole bin.
Vals mel_weight_matrix(Call& call) {
  graph::Graph& graph = call.graph();
  const Dim bands = max(read_dim(call[0]), 0);
  const auto number = [&](size_t input) { return real(reshape(call[input], {})); };
  const auto mels = [&](size_t input) {
    return graph::map(MapOp::kLog, {number(input) / 700 + 1});
  };
  const Val step = (mels(4) - mels(3)) / (number(0) + 2);
  const Val hertz =
      (graph::map(MapOp::kExp, {real(iota(graph, bands + 2)) * step + mels(3)}) - 1) * 700;
  const Val points = graph::map(MapOp::kFloor, {(number(1) + 1) * hertz / number(2)});
  const Val low = slice(points, 0, 0, bands);
  const Val peak = slice(points, 0, 1, bands);
  const Val high = slice(points, 0, 2, bands);
  const Val bin = unsqueeze(real(iota(graph, bins_of(max(read_dim(call[1]), 0), true))), 1);
  const Val slope = select(bin < peak, (bin - low) / (peak - low), (high - bin) / (high - peak));
  return {cast(select(equal(bin, peak), like(bin, 1), max(slope, 0)),
               dtype_of_code(call.integer("output_datatype", 1)))};
}

}  // namespace

std::vector<Operator> signal_operators() {
  return {
      {"BlackmanWindow", [](Call& call) { return cosine_window(call, 0.42, 0.5, 0.08); }},
      {"DFT", dft},
      {"HammingWindow", [](Call& call) { return cosine_window(call, 25.0 / 46, 21.0 / 46, 0); }},
      {"HannWindow", [](Call& call) { return cosine_window(call, 0.5, 0.5, 0); }},
      {"MelWeightMatrix", mel_weight_matrix},
      {"STFT", stft},
  };
}

}  // namespace corten::onnx
