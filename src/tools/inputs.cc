// Making inputs for a model from nothing but their declarations.
#include <cctype>
#include <random>

#include "base/fail.h"
#include "corten/bench.h"
#include "corten/ops.h"

namespace corten {
namespace {

bool mentions(std::string name, std::initializer_list<std::string_view> words) {
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  return std::ranges::any_of(words, [&](std::string_view word) { return name.contains(word); });
}

int64_t last_size(const Extents& shape) { return shape.empty() ? 1 : shape[shape.size() - 1]; }

class ShapeChooser {
 public:
  ShapeChooser(const Model& model, const std::map<std::string, Extents>& shapes,
               const std::map<std::string, Tensor>& given)
      : inputs_(model.inputs()), shapes_(model.memory().input_shapes), stated_(inputs_.size()) {
    for (const auto& [name, sizes] : shapes) {
      const bool is_axis =
          sizes.size() == 1 && std::ranges::any_of(inputs_, [&](const TensorInfo& input) {
            return input.name != name &&
                   std::ranges::contains(input.shape, name, &TensorInfo::Axis::name);
          });
      if (is_axis && !name.empty()) {
        named_[name] = sizes[0];
      } else {
        state(name.empty() && inputs_.size() == 1 ? 0 : model.input_index(name), sizes);
      }
    }
    for (const auto& [name, tensor] : given) state(model.input_index(name), tensor.shape());
  }

  std::vector<Extents> choose() {
    std::optional<int64_t> cached;
    int64_t tokens = 0;
    for_open_axes(
        [&](const TensorInfo& input, size_t axis, std::optional<int64_t> stated, int64_t& size) {
          const bool is_cache = input.shape.size() > 2 && mentions(input.name, {"past"}) &&
                                mentions(input.shape[axis].name, {"past"});
          const bool is_batch = mentions(input.shape[axis].name, {"batch"});
          size = stated.value_or(is_cache ? 0 : is_batch ? 1 : size);
          if (is_cache) cached = size;
          if (axis == 1 && mentions(input.name, {"input_ids"})) tokens = size;
        });
    // A generator's mask covers its cache as well as the new tokens.
    for_open_axes(
        [&](const TensorInfo& input, size_t axis, std::optional<int64_t> stated, int64_t& size) {
          if (cached && !stated && axis == 1 && input.name == "attention_mask") {
            size = *cached + tokens;
          }
        });
    return shapes_;
  }

 private:
  void state(size_t input, const Extents& sizes) {
    const TensorInfo& info = inputs_[input];
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      if (sizes.size() != info.shape.size() || (std::min(sizes[axis], info.shape[axis].size) >= 0 &&
                                                sizes[axis] != info.shape[axis].size)) {
        fail(ErrorKind::kShape, "input '", info.name, "' was given the shape ", sizes,
             "; expected ", info);
      }
      if (sizes[axis] >= 0 && !info.shape[axis].name.empty()) {
        named_.emplace(info.shape[axis].name, sizes[axis]);
      }
    }
    stated_[input] = sizes;
  }

  template <class Visit>
  void for_open_axes(const Visit& visit) {
    for (size_t input = 0; input < inputs_.size(); ++input) {
      for (size_t axis = 0; axis < shapes_[input].size(); ++axis) {
        const TensorInfo::Axis& declared = inputs_[input].shape[axis];
        std::optional<int64_t> stated;
        if (const auto found = named_.find(declared.name);
            found != named_.end() && found->second >= 0) {
          stated = found->second;
        }
        if (!stated_[input].empty() && stated_[input][axis] >= 0) stated = stated_[input][axis];
        if (declared.size < 0) visit(inputs_[input], axis, stated, shapes_[input][axis]);
      }
    }
  }

  const std::vector<TensorInfo>& inputs_;
  std::vector<Extents> shapes_;
  std::vector<Extents> stated_;
  std::map<std::string, int64_t> named_;
};

// `length` is that of the model's first input.
Tensor make_values(const TensorInfo& input, const Extents& shape, int64_t length,
                   std::mt19937& random) {
  if (input.kind != PortKind::kTensor) {
    fail(ErrorKind::kInvalidArgument, "input '", input.name,
         "' is a sequence or optional, which must be given");
  }
  const Tensor tensor = Tensor::zeros(DType::kFloat32, shape);
  const std::span<float> values = tensor.values<float>();
  const std::string& name = input.name;
  if (mentions(name, {"mask", "scale", "speed", "temperature"})) {
    std::ranges::fill(values, 1);
  } else if (is_float(input.dtype)) {
    std::ranges::generate(values, [&, normal = std::normal_distribution<float>()]() mutable {
      return normal(random);
    });
  } else if (mentions(name, {"position"})) {
    for (size_t index = 0; index < values.size(); ++index) {
      values[index] = static_cast<float>(index % last_size(shape));
    }
  } else if (mentions(name, {"length", "lens"})) {
    std::ranges::fill(values, static_cast<float>(length));
  } else if (name == "sr" || mentions(name, {"rate"})) {
    std::ranges::fill(values, 16000);
  } else if (input.dtype != DType::kBool && values.size() > 1 &&
             !mentions(name, {"type", "segment"})) {
    // Even a vocabulary of letters has this many.
    std::ranges::generate(values, [&] { return static_cast<float>(1 + random() % 20); });
  }
  return ops::cast(tensor, input.dtype, Device({.threads = 1}));
}

}  // namespace

std::vector<Tensor> make_inputs(const Model& model, const std::map<std::string, Extents>& shapes,
                                const std::map<std::string, Tensor>& given) {
  const std::vector<Extents> chosen = ShapeChooser(model, shapes, given).choose();
  std::mt19937 random;  // NOLINT(cert-msc51-cpp): the same inputs each time
  std::vector<Tensor> inputs;
  for (const TensorInfo& input : model.inputs()) {
    const auto found = given.find(input.name);
    inputs.push_back(found != given.end()
                         ? found->second
                         : make_values(input, chosen[inputs.size()], last_size(chosen[0]), random));
  }
  return inputs;
}

Model Workload::load() const {
  ModelOptions dynamic = options;
  dynamic.shapes.clear();
  try {
    return Model::load(path, dynamic);
  } catch (const Error& error) {
    // Some models cannot be compiled until their inputs' ranks or sizes are known.
    if (error.kind() != ErrorKind::kUnsupported || options.shapes.empty()) throw;
    return Model::load(path, options);
  }
}

std::vector<Tensor> Workload::inputs_for(const Model& model) const {
  return make_inputs(model, options.shapes,
                     inputs ? inputs(model) : std::map<std::string, Tensor>());
}

}  // namespace corten
