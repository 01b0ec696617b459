// Narrows the operands of float products, where the user has asked for it.
#include <cmath>
#include "compiler/passes.h"
#include "compiler/winograd_choice.h"
#include "graph/narrow.h"
#include "graph/product.h"

namespace corten::compiler {
namespace {

using graph::Quantized;

// Whether it follows a ReLU.
bool is_never_negative(const Value* value) {
  for (const Node* node = value->producer; node != nullptr; node = node->inputs[0]->producer) {
    const auto* map = node->as<op::Map>();
    const bool has_bound =
        map != nullptr && node->inputs.size() == 2 && scalar_of(node->inputs[1]) >= 0.0;
    if (has_bound && map->code[0].op == MapOp::kMax) return true;
    if (node->as<op::Pool>() == nullptr && !(has_bound && map->code[0].op == MapOp::kMin)) break;
  }
  return false;
}

std::vector<int64_t> axes_from(int first, int end) {
  std::vector<int64_t> axes;
  for (int axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

// With one zero for all, and a scale that fits the largest size over these axes.
Quantized quantize_by_size(Val x, const std::vector<int64_t>& axes, bool is_signed) {
  Val size = reduce(ReduceOp::kMax, x, axes);
  if (is_signed) size = max(size, 0 - reduce(ReduceOp::kMin, x, axes));
  const Val scale = select(size <= 0, like(x, 1), size / (is_signed ? 127 : 255));
  const Val zero = like(x, is_signed ? 128 : 0);
  return {quantize(x, scale, zero, DType::kUInt8), scale, zero};
}

class Narrower {
 public:
  explicit Narrower(PrecisionOf choose) : choose_(std::move(choose)) {}

  Val operator()(const Node& node) {
    if (!is_worth_narrowing(node)) return {};
    switch (choose_(node.origin)) {
      case Precision::kBFloat16: return in_bfloat16(node);
      case Precision::kInt8: return in_int8(node);
      default: return {};
    }
  }

 private:
  enum Form : uint8_t { kRounded, kByRow, kByImage, kByColumn, kByOutput };

  // Short sums and small layers gain less than narrowing their input costs.
  static bool is_worth_narrowing(const Node& node) {
    const std::optional<graph::Product> product = graph::Product::of(&node);
    if (!product || product->operands.size() != 2 ||
        product->operands[0]->type != DType::kFloat32) {
      return false;
    }
    const Value* weights = node.inputs[1];
    if (!is_weight(weights) || weights->count().constant() < 2048) return false;
    if (node.as<op::Conv>() != nullptr) {
      return weights->dim(1).constant() >= 16 && weights->dim(1).constant() % 2 == 0;
    }
    return weights->rank() == 2 && weights->dim(0).constant() >= 16;
  }

  // Products that read one value share its narrow form.
  template <class Make>
  const Quantized& shared(const Node& node, size_t input, Form form, const Make& make) {
    const auto [found, is_new] = forms_.try_emplace({node.inputs[input], node.region, form});
    if (is_new) found->second = make(Val(node.inputs[input]));
    return found->second;
  }

  Val in_bfloat16(const Node& node) {
    // Tiles of 4 save more in float32 than bfloat16 does.
    const auto* conv = node.as<op::Conv>();
    if (conv != nullptr && winograd_tile(*conv, node.inputs[1]->shape) == 4) return {};
    const auto rounded = [&](size_t input) {
      return shared(node, input, kRounded,
                    [](Val x) { return Quantized{cast(x, DType::kBFloat16), {}, {}}; })
          .steps;
    };
    return bfloat16_product(node, rounded(0), rounded(1));
  }

  Val in_int8(const Node& node) {
    const auto* conv = node.as<op::Conv>();
    const int rank = node.outputs[0]->rank();
    const Dim depth = conv != nullptr ? product(node.inputs[1]->shape, 1) : node.inputs[1]->dim(0);
    if (depth.constant() > INT32_MAX / (255 * 127)) return {};
    const Quantized b = shared(node, 1, conv != nullptr ? kByOutput : kByColumn, [&](Val x) {
      return quantize_by_size(x, conv != nullptr ? axes_from(1, rank) : axes_from(0, 1), true);
    });
    // The pixels under a window must share a scale, and the padding is one value for all images.
    const bool is_by_row =
        conv == nullptr ||
        (conv->groups == 1 && std::ranges::all_of(conv->window, [](const op::WindowAxis& axis) {
           return axis.is_pointwise() && axis.stride == 1;
         }));
    const int columns = conv != nullptr ? 1 : rank - 1;
    const Quantized a = shared(node, 0,
                               !is_by_row        ? kByImage
                               : conv != nullptr ? kByRow
                                                 : kByColumn,
                               [&](Val x) {
                                 return is_by_row ? quantize_by_range(x, columns)
                                                  : quantize_by_size(x, axes_from(1, rank),
                                                                     !is_never_negative(x.get()));
                               });
    const Val sums =
        conv != nullptr ? integer_conv(a.steps, a.zero, b.steps, b.zero, conv->window, conv->groups)
                        : integer_matmul(a.steps, a.zero, b.steps, b.zero);
    return cast(sums, DType::kFloat32) * a.scale * along(b.scale, columns, rank);
  }

  PrecisionOf choose_;
  std::map<std::tuple<const Value*, int64_t, Form>, Quantized> forms_;
};

}  // namespace

void lower_precision(Graph& graph, const PrecisionOf& choose) { rewrite(graph, Narrower(choose)); }

}  // namespace corten::compiler
