// Einsum, as one batched matrix product per further operand.
#include "onnx/lowering.h"

namespace corten::onnx {
namespace {

// A tensor with a label for each axis. The axes of an ellipsis get the digits, counting from its
// end.
struct Labelled {
  Val value;
  std::string labels;

  bool has(char label) const { return labels.contains(label); }
  Dim size(char label) const { return value->shape[labels.find(label)]; }

  Val arranged(std::string_view order) const {
    Ints axes;
    for (const char label : order) axes.push_back(static_cast<int64_t>(labels.find(label)));
    return transpose(value, axes);
  }
};

std::string expand_ellipsis(std::string term, int64_t axes) {
  if (const size_t dots = term.find("..."); dots != std::string::npos) {
    term.replace(
        dots, 3,
        std::string_view("9876543210").substr(kMaxRank - std::clamp<int64_t>(axes, 0, kMaxRank)));
  }
  return term;
}

// Takes the diagonal for each repeated label, and sums over the labels that are not `needed`.
Labelled tidy(Labelled x, std::string_view needed) {
  for (int axis = x.value->rank() - 1; axis >= 0; --axis) {
    const auto first = static_cast<int>(x.labels.find(x.labels[axis]));
    if (first < axis) {
      require(x.value.graph(), equal(x.value->shape[first], x.value->shape[axis]),
              "a repeated label has two sizes in ", x.value->shape);
      Shape shape = x.value->shape;
      shape[axis] = 1;
      x.value = take_along(x.value, coordinates(x.value.graph(), shape, first), axis);
    } else if (!needed.contains(x.labels[axis])) {
      x.value = reduce(ReduceOp::kSum, x.value, {axis});
    } else {
      continue;
    }
    x.value = drop_axes(x.value, {axis});
    x.labels.erase(axis, 1);
  }
  return x;
}

Labelled contract(Labelled a, Labelled b, const std::string& needed) {
  a = tidy(a, needed + b.labels);
  b = tidy(b, needed + a.labels);
  std::string batch;
  std::string rows;
  std::string depth;
  std::string cols;
  for (const char label : a.labels) {
    (!b.has(label) ? rows : needed.contains(label) ? batch : depth) += label;
  }
  std::ranges::copy_if(b.labels, std::back_inserter(cols),
                       [&](char label) { return !a.has(label); });

  const auto sizes = [](const Labelled& x, const std::string& labels) {
    Shape shape;
    for (const char label : labels) shape.push_back(x.size(label));
    return shape;
  };
  const auto as_matrices = [&](const Labelled& x, const std::string& first,
                               const std::string& second) {
    Shape shape = sizes(x, batch);
    shape.insert(shape.end(), {graph::product(sizes(x, first)), graph::product(sizes(x, second))});
    return reshape(x.arranged(batch + first + second), std::move(shape));
  };
  const Val product = matmul(as_matrices(a, rows, depth), as_matrices(b, depth, cols));
  Shape shape(product->shape.begin(), product->shape.end() - 2);
  for (const Shape& part : {sizes(a, rows), sizes(b, cols)}) {
    shape.insert(shape.end(), part.begin(), part.end());
  }
  return {reshape(product, std::move(shape)), batch + rows + cols};
}

Vals einsum(Call& call) {
  std::string equation(call.text("equation", ""));
  std::erase(equation, ' ');
  const auto refuse = [&] {
    fail(ErrorKind::kInvalidModel, "the equation '", equation, "' does not suit the inputs");
  };
  const size_t arrow = equation.find("->");

  std::vector<Labelled> operands;
  std::string all_labels;
  std::string rest = equation.substr(0, arrow) + ",";
  int64_t ellipsis_axes = 0;
  for (const Val input : call.inputs_from(0)) {
    if (rest.empty()) refuse();
    const std::string term = rest.substr(0, rest.find(','));
    rest.erase(0, term.size() + 1);
    const int64_t unnamed =
        input->rank() - std::ranges::count_if(term, [](char c) { return c != '.'; });
    ellipsis_axes = std::max(ellipsis_axes, unnamed);
    operands.push_back({input, expand_ellipsis(term, unnamed)});
    all_labels += operands.back().labels;
    if (std::ssize(operands.back().labels) != input->rank()) refuse();
  }

  // Without an arrow, the output has the labels that appear once, in order.
  std::string output = arrow != std::string::npos ? equation.substr(arrow + 2) : "...";
  for (char label = 'A'; arrow == std::string::npos && label <= 'z'; ++label) {
    if (std::ranges::count(all_labels, label) == 1) output += label;
  }
  output = expand_ellipsis(output, ellipsis_axes);

  Labelled result = operands[0];
  for (size_t index = 1; index < operands.size(); ++index) {
    std::string needed = output;
    for (size_t later = index + 1; later < operands.size(); ++later) {
      needed += operands[later].labels;
    }
    result = contract(result, operands[index], needed);
  }
  result = tidy(result, output);
  if (!rest.empty() || !std::ranges::is_permutation(result.labels, output)) refuse();
  return {result.arranged(output)};
}

}  // namespace

std::vector<Operator> einsum_operators() { return {{"Einsum", einsum}}; }

}  // namespace corten::onnx
