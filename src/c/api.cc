#include <atomic>
#include <cstdio>

#include "base/elements.h"
#include "corten.h"
#include "corten/compile.h"
#include "corten/info.h"

using namespace corten;  // NOLINT(google-build-using-namespace)

struct corten_options {
  ModelOptions value;
};

struct corten_model {
  Model value;
};

struct corten_context {
  corten_context(const Model& model, int threads) : value(model, Device({.threads = threads})) {
    value.set_interrupt([this] { return is_cancelled.load(); });
  }

  Context value;
  std::atomic<bool> is_cancelled = false;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::vector<Tensor> last_outputs;  // which the caller may pass back as inputs
};

namespace {

static_assert(CORTEN_MAX_RANK == kMaxRank &&
              CORTEN_CANCELLED == 1 + static_cast<int>(ErrorKind::kCancelled));

// Of fixed size, so that running out of memory can be reported.
thread_local std::array<char, 2048> last_error;

corten_status note(corten_status status, const char* message) noexcept {
  std::snprintf(last_error.data(), last_error.size(), "%s", message);
  return status;
}

template <class Body>
corten_status guarded(const Body& body) noexcept {
  try {
    body();
    return CORTEN_OK;
  } catch (const Error& error) {
    return note(static_cast<corten_status>(1 + static_cast<int>(error.kind())), error.what());
  } catch (const std::bad_alloc&) {
    return note(CORTEN_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return note(CORTEN_INTERNAL_ERROR, error.what());
  } catch (...) {
    return note(CORTEN_INTERNAL_ERROR, "an unknown exception was thrown");
  }
}

template <class T>
T* given(T* pointer, const char* name) {
  if (pointer == nullptr) fail(ErrorKind::kInvalidArgument, "the argument '", name, "' is null");
  return pointer;
}

template <class T>
std::span<T> given(T* first, size_t count, const char* name) {
  return {count > 0 ? given(first, name) : first, count};
}

ModelOptions value_of(const corten_options* options) {
  return options != nullptr ? options->value : ModelOptions();
}

Tensor view_of(const corten_tensor& tensor) {
  const std::optional<DType> type = dtype_from_code(tensor.type);
  if (!type || tensor.rank < 0 || tensor.rank > kMaxRank) {
    fail(ErrorKind::kInvalidArgument, "a tensor has the type ", tensor.type, " and the rank ",
         tensor.rank, "; expected an element type, and a rank from 0 to ", kMaxRank);
  }
  return {*type, tensor.data, Extents(std::span(tensor.shape, tensor.rank))};
}

void describe(const std::vector<TensorInfo>& ports, size_t index, corten_port* port) {
  if (index >= ports.size()) {
    fail(ErrorKind::kInvalidArgument, "the index is ", index, "; expected less than ",
         ports.size());
  }
  const TensorInfo& info = ports[index];
  *given(port, "port") = {info.name.c_str(),
                          static_cast<int32_t>(info.dtype),
                          static_cast<int32_t>(info.shape.size()),
                          {},
                          {}};
  for (size_t axis = 0; axis < info.shape.size(); ++axis) {
    port->shape[axis] = info.shape[axis].size;
    port->axis_names[axis] = info.shape[axis].name.c_str();
  }
}

void run(corten_context& context, std::span<const corten_tensor> inputs,
         std::span<corten_tensor> outputs) {
  context.is_cancelled = false;
  context.inputs.clear();
  context.outputs.clear();
  for (const corten_tensor& input : inputs) context.inputs.push_back(view_of(input));
  for (const corten_tensor& output : outputs) {
    // Such memory would be freed under the caller.
    const auto holds_it = [&](const Tensor& last) {
      return last.owner() && last.raw_data() == output.data;
    };
    const bool is_new =
        output.data == nullptr || std::ranges::any_of(context.last_outputs, holds_it);
    context.outputs.push_back(is_new ? Tensor() : view_of(output));
  }
  context.value.run(context.inputs, context.outputs);
  for (size_t index = 0; index < outputs.size(); ++index) {
    const Tensor& result = context.outputs[index];
    outputs[index] = {static_cast<int32_t>(result.dtype()), result.rank(), {}, result.raw_data()};
    std::ranges::copy(result.shape(), outputs[index].shape);
  }
  context.last_outputs.swap(context.outputs);
  context.outputs.clear();
}

}  // namespace

const char* corten_version() { return version().data(); }
const char* corten_last_error() { return last_error.data(); }

corten_status corten_options_create(corten_options** options) {
  return guarded([&] {
    given(options, "options");
    *options = new corten_options;
  });
}

void corten_options_destroy(corten_options* options) { delete options; }

corten_status corten_options_set_shape(corten_options* options, const char* name,
                                       const int64_t* sizes, size_t count) {
  return guarded([&] {
    given(options, "options")->value.shapes[given(name, "name")] = given(sizes, count, "sizes");
  });
}

corten_status corten_options_set_precision(corten_options* options, const char* precision) {
  return guarded([&] {
    given(options, "options")->value.precision = parse_precision(given(precision, "precision"));
  });
}

corten_status corten_options_set_memory_limit(corten_options* options, int64_t bytes) {
  return guarded([&] { given(options, "options")->value.memory_limit = bytes; });
}

corten_status corten_compile(const char* source, const char* target,
                             const corten_options* options) {
  return guarded(
      [&] { compile(given(source, "source"), given(target, "target"), value_of(options)); });
}

corten_status corten_model_load(const char* path, const corten_options* options,
                                corten_model** model) {
  return guarded([&] {
    given(model, "model");
    *model = new corten_model{Model::load(given(path, "path"), value_of(options))};
  });
}

corten_status corten_model_from_bytes(const void* bytes, size_t size, const corten_options* options,
                                      corten_model** model) {
  return guarded([&] {
    given(model, "model");
    *model = new corten_model{Model::from_bytes(
        given(static_cast<const std::byte*>(bytes), size, "bytes"), value_of(options))};
  });
}

void corten_model_destroy(corten_model* model) { delete model; }

size_t corten_model_input_count(const corten_model* model) {
  return model != nullptr ? model->value.inputs().size() : 0;
}
size_t corten_model_output_count(const corten_model* model) {
  return model != nullptr ? model->value.outputs().size() : 0;
}

corten_status corten_model_input(const corten_model* model, size_t index, corten_port* port) {
  return guarded([&] { describe(given(model, "model")->value.inputs(), index, port); });
}

corten_status corten_model_output(const corten_model* model, size_t index, corten_port* port) {
  return guarded([&] { describe(given(model, "model")->value.outputs(), index, port); });
}

corten_status corten_context_create(const corten_model* model, int threads,
                                    corten_context** context) {
  return guarded([&] {
    given(context, "context");
    *context = new corten_context(given(model, "model")->value, threads);
  });
}

void corten_context_destroy(corten_context* context) { delete context; }

corten_status corten_context_bind_state(corten_context* context, const char* input,
                                        const char* output, const corten_tensor* initial) {
  return guarded([&] {
    given(context, "context")
        ->value.bind_state(given(input, "input"), given(output, "output"),
                           initial != nullptr ? view_of(*initial) : Tensor());
  });
}

void corten_context_cancel(corten_context* context) {
  if (context != nullptr) context->is_cancelled = true;
}

corten_status corten_run(corten_context* context, const corten_tensor* inputs, size_t input_count,
                         corten_tensor* outputs, size_t output_count) {
  return guarded([&] {
    run(*given(context, "context"), given(inputs, input_count, "inputs"),
        given(outputs, output_count, "outputs"));
  });
}
