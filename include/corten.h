/* Corten's C API.
 *
 * A function that returns a status writes its results only on CORTEN_OK. No exception leaves any of
 * them. A model may be shared by threads; a context serves one call at a time. */
#pragma once

/* NOLINTBEGIN(modernize-deprecated-headers,modernize-use-using,readability-identifier-naming) */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef enum corten_status {
  CORTEN_OK,
  CORTEN_INVALID_ARGUMENT,
  CORTEN_SHAPE_ERROR,
  CORTEN_INVALID_MODEL,
  CORTEN_UNSUPPORTED,
  CORTEN_IO_ERROR,
  CORTEN_OUT_OF_MEMORY,
  CORTEN_INTERNAL_ERROR,
  CORTEN_CANCELLED
} corten_status;

/* Element types. The numbers are those of ONNX's TensorProto.DataType, whose 8-, 4- and 2-bit types
 * also serve, at one element to a byte. */
enum {
  CORTEN_FLOAT32 = 1,
  CORTEN_UINT8 = 2,
  CORTEN_INT8 = 3,
  CORTEN_UINT16 = 4,
  CORTEN_INT16 = 5,
  CORTEN_INT32 = 6,
  CORTEN_INT64 = 7,
  CORTEN_BOOL = 9,
  CORTEN_FLOAT16 = 10,
  CORTEN_FLOAT64 = 11,
  CORTEN_UINT32 = 12,
  CORTEN_UINT64 = 13,
  CORTEN_BFLOAT16 = 16
};

enum { CORTEN_MAX_RANK = 10 };

/* Dense elements in row-major order. */
typedef struct corten_tensor {
  int32_t type;
  int32_t rank;
  int64_t shape[CORTEN_MAX_RANK];
  void* data;
} corten_tensor;

/* An input or output. A dynamic size is -1. The names last as long as the model. */
typedef struct corten_port {
  const char* name;
  int32_t type;
  int32_t rank;
  int64_t shape[CORTEN_MAX_RANK];
  const char* axis_names[CORTEN_MAX_RANK];
} corten_port;

typedef struct corten_options corten_options;
typedef struct corten_model corten_model;
typedef struct corten_context corten_context;

const char* corten_version(void);
/* The cause of this thread's last failure. It lasts until the next. */
const char* corten_last_error(void);

/* Each destroy function takes null too. Wherever options are taken, null gives the defaults. */
corten_status corten_options_create(corten_options** options);
void corten_options_destroy(corten_options* options);
/* Fixes an input's dynamic axes, or with one size a named axis. -1 leaves an axis as it is. */
corten_status corten_options_set_shape(corten_options* options, const char* name,
                                       const int64_t* sizes, size_t count);
/* "f32", "bf16" or "int8". */
corten_status corten_options_set_precision(corten_options* options, const char* precision);
/* The most bytes that the weights may take, and the most that each context may. */
corten_status corten_options_set_memory_limit(corten_options* options, int64_t bytes);

/* Each takes an ONNX file or a compiled one. */
corten_status corten_compile(const char* source, const char* target, const corten_options* options);
corten_status corten_model_load(const char* path, const corten_options* options,
                                corten_model** model);
corten_status corten_model_from_bytes(const void* bytes, size_t size, const corten_options* options,
                                      corten_model** model);
void corten_model_destroy(corten_model* model);

size_t corten_model_input_count(const corten_model* model);
size_t corten_model_output_count(const corten_model* model);
corten_status corten_model_input(const corten_model* model, size_t index, corten_port* port);
corten_status corten_model_output(const corten_model* model, size_t index, corten_port* port);

/* 0 threads is one per usable core. A context may outlive its model's handle. */
corten_status corten_context_create(const corten_model* model, int threads,
                                    corten_context** context);
void corten_context_destroy(corten_context* context);
/* Feeds an output back to an input from call to call, starting from `initial` or, if that is null,
 * from nothing. corten_run then takes and gives only the others. */
corten_status corten_context_bind_state(corten_context* context, const char* input,
                                        const char* output, const corten_tensor* initial);
/* Stops the call that is running, which returns CORTEN_CANCELLED. Any thread or signal handler may.
 */
void corten_context_cancel(corten_context* context);

/* Takes the inputs, and gives the outputs, in the model's order. An output with data is written
 * there, and must have the result's type and shape. One with null data is filled in, with memory
 * that lasts until the context's next successful call, which may be given it as an input. Passed
 * back as an output, such memory counts as null. */
corten_status corten_run(corten_context* context, const corten_tensor* inputs, size_t input_count,
                         corten_tensor* outputs, size_t output_count);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-deprecated-headers,modernize-use-using,readability-identifier-naming) */
