// Loading a model and running it.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <chrono>
#include <functional>
#include <set>
#include "corten/buffers.h"
#include "corten/device.h"
#include "corten/precision.h"
#include "corten/sequence.h"
#include "corten/tensor.h"

#pragma GCC visibility push(default)
namespace corten {

struct ModelOptions {
  // By input name, which may be empty for a model's only input. A negative size leaves its axis as
  // the model declares it. The first two also take the name of an axis, with one size.
  std::map<std::string, Extents> shapes{};      // fixes dynamic axes
  std::map<std::string, Extents> max_shapes{};  // limits them
  std::map<std::string, double> scalars{};      // turns one-element inputs into constants

  bool optimize = true;  // false runs each operator as it is written, and ignores the two below
  Precision precision = Precision::kFloat32;
  std::map<std::string, Precision, std::less<>>
      layer_precisions{};  // exceptions, by StepInfo::origin
  // The most bytes that the weights may take, and the most that each context may; 0 is no limit.
  int64_t memory_limit = 0;

  std::set<std::string, std::less<>> overridden{};  // initializers to take as inputs instead

  // Whether any layer is to have this precision.
  bool asks_for(Precision wanted) const;
  bool asks_for_narrowing() const {
    return asks_for(Precision::kBFloat16) || asks_for(Precision::kInt8);
  }
};

// An input or output.
struct TensorInfo {
  struct Axis {
    int64_t size;      // -1 if dynamic
    std::string name;  // may be empty
  };
  std::string name;
  DType dtype;
  std::vector<Axis> shape;  // where an output's rank varies, the highest
  PortKind kind = PortKind::kTensor;
};

// Such as "float32[batch, 3]".
std::string to_string(const TensorInfo& info);

// One kernel call of the compiled program.
struct StepInfo {
  std::string operation;              // such as "matmul + bias + gelu"
  std::string origin;                 // the model's node that it came from
  std::vector<std::string> absorbed;  // the others that it stands for
  std::string kernel;
};

// A step that has just run.
struct StepRun {
  struct Extent {
    size_t buffer;  // in Model::buffers
    int64_t offset;
    int64_t bytes;
  };

  size_t step;  // in Model::steps
  std::chrono::steady_clock::time_point start;
  std::chrono::steady_clock::time_point end;
  int64_t tasks;
  double operations;     // of a product: twice the multiply-adds that it did
  int64_t bytes;         // that it read and wrote
  int64_t weight_bytes;  // those of them that are constants
  // The output first. They are valid until the observer returns; one of too many axes is undefined.
  std::vector<Tensor> operands;
  std::vector<Extent> arena;  // the parts that it used
};

// In bytes, for inputs of `input_shapes`: the fixed or largest sizes, else typical ones.
struct MemoryInfo {
  std::vector<Extents> input_shapes;
  int64_t weights;
  int64_t arena;      // per context
  int64_t peak_live;  // the largest set of temporaries that are alive at once
};

// What the file says of itself.
struct Metadata {
  // By their names in onnx.proto: producer_name, producer_version, domain, model_version,
  // doc_string, graph.name and graph.doc_string. Those that the file lacks are absent.
  std::map<std::string, std::string> fields;
  std::map<std::string, std::string> properties;  // its metadata_props
};

// A compiled model. It is immutable; copies share it, and so may any number of threads.
class Model {
 public:
  // Opens an ONNX file or a compiled one, telling them apart by their contents.
  static Model load(const std::filesystem::path& path, const ModelOptions& options = {});

  // The same from memory, which is not needed afterwards.
  static Model from_bytes(std::span<const std::byte> bytes, const ModelOptions& options = {});

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;

  // Both throw, listing the names, if there is no such one.
  size_t input_index(std::string_view name) const;
  size_t output_index(std::string_view name) const;

  // Puts named inputs in the model's order. Throws if one is unknown or missing.
  std::vector<Tensor> arrange(const std::map<std::string, Tensor>& inputs) const;

  // The initializers that the file lists among its inputs. See ModelOptions::overridden.
  std::vector<TensorInfo> overridable_initializers() const;
  Metadata metadata() const;

  std::vector<StepInfo> steps() const;
  MemoryInfo memory() const;

  // The program's buffer table at the same shapes. Outputs are numbered after the inputs.
  std::vector<BufferInfo> buffers() const;

  // Those that it was loaded with, joined with those of a compiled file.
  const ModelOptions& options() const;
  // Whether the program came ready from a compiled file.
  bool was_precompiled() const;

  struct [[gnu::visibility("hidden")]] Loaded;

 private:
  friend class Context;
  explicit Model(std::shared_ptr<const Loaded> loaded) : loaded_(std::move(loaded)) {}

  std::shared_ptr<const Loaded> loaded_;
};

// Reads a file that holds one of ONNX's TensorProto messages.
Tensor read_onnx_tensor(const std::filesystem::path& path);

// The working memory for running a model. It serves one call at a time, so give each thread its
// own.
class Context {
 public:
  explicit Context(const Model& model, const Device& device = {});
  Context(Context&&) noexcept;
  Context& operator=(Context&&) noexcept;
  ~Context();

  // Feeds an output back to an input from call to call; `run` then takes and gives only the others.
  // The state starts as a copy of `initial`, or as zeros, with size 0 along an axis that grows and
  // 1 along other dynamic ones. Binding the pair again restarts it. What the model only appends to,
  // such as a cache of keys, is not copied at each call. A call that fails leaves the states alone.
  void bind_state(std::string_view input, std::string_view output, const Tensor& initial = {});
  // A copy of what `input` will get next.
  Tensor state(std::string_view input) const;

  // As the model's, less those that are bound as state.
  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  size_t input_index(std::string_view name) const;
  size_t output_index(std::string_view name) const;

  // Calls `observer` after each step of later calls, on the thread that runs them. An empty
  // function ends that.
  void observe(std::function<void(const StepRun&)> observer);

  // Later calls ask `should_stop` between steps, about once for each millisecond of work. If it
  // says yes, the call throws an error of kind kCancelled, and the context stays usable.
  void set_interrupt(std::function<bool()> should_stop);

  // Takes the inputs in the model's order, and returns new tensors.
  std::vector<Tensor> run(std::span<const Tensor> inputs);
  std::vector<Tensor> run(std::initializer_list<Tensor> inputs) { return run(std::span(inputs)); }

  // Writes into each defined output, which must have the result's type and shape, and replaces each
  // undefined one with a new tensor. With all defined, a repeated call allocates nothing.
  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs);

 private:
  struct [[gnu::visibility("hidden")]] State;
  std::unique_ptr<State> state_;
};

}  // namespace corten
#pragma GCC visibility pop
