// The contract between the executor and a kernel.
//
// A kernel is a plain struct. Its constructor, which runs when dimensions are bound, checks the
// operands and decides how to divide the work; its `run` does one task. Neither allocates. The
// arithmetic is in leaf routines, which exist once as plain loops and once as Highway code.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <new>
#include <span>
#include <string>
#include <type_traits>

#include "base/arithmetic.h"
#include "corten/capability.h"
#include "corten/dtype.h"
#include "corten/tensor.h"
#include "host/dot_products.h"

namespace corten::kernels {

// Which build of a leaf routine runs.
enum class Isa : uint8_t { kPlain, kBaseline, kAvx2, kAvx512 };

Isa isa_of(Capability capability);

// The name that the routines built for `isa` give themselves, such as "AVX2".
const char* target_name(Isa isa);

template <class Function>
struct Variants {
  std::array<Function*, 4> builds;
  Function* operator[](Isa isa) const { return builds[static_cast<size_t>(isa)]; }
};

// Packing splits axes, so operands may have more than tensors do.
inline constexpr int kMaxAxes = kMaxRank + 2;
inline constexpr int kMaxOperands = 24;
inline constexpr int kMaxParams = 112;  // two windows, each with an epilogue

// An operand's layout. Strides count elements.
struct View {
  DType type;
  int rank;
  std::array<int64_t, kMaxAxes> dims;
  std::array<int64_t, kMaxAxes> strides;

  // Negative axes count from the end.
  int64_t dim(int axis) const { return dims[axis < 0 ? axis + rank : axis]; }
  int64_t stride(int axis) const { return strides[axis < 0 ? axis + rank : axis]; }
  int64_t count(int first_axis, int end_axis) const;
  int64_t count() const { return count(0, rank); }
  bool is_dense(int first_axis = 0) const;
  bool has_dense_rows() const { return rank > 0 && is_dense(rank - 1); }
};

struct MapRoutine;

struct Request {
  std::span<const View> operands;  // the output first; it is never empty
  std::span<const int64_t> params;
  Isa isa;
  int threads;
  std::span<const MapRoutine* const> map_routines;  // by MapOp; null for one that is not linked
  host::DotProducts dots{};                         // that go with `isa`
};

// Scratch must not depend on the instruction set, nor shrink as dimensions grow: an ahead-of-time
// program reserves it for the largest dimensions.
struct Work {
  int64_t tasks = 1;
  int64_t scratch_bytes = 0;  // per worker
  bool flush_subnormals = false;
  // While no other product comes between its runs, every other run has its tasks numbered from
  // `tasks` on. They then take the weights backwards, and find the first of them still in cache.
  bool reverses = false;
  double operations = 0;  // of a product: twice the multiply-adds that it does

  static Work of_product(int64_t tasks, int64_t scratch_bytes, double operations,
                         bool reverses = false) {
    return {tasks, scratch_bytes, true, reverses, operations};
  }
};

// The address of each operand's first element.
using Data = std::byte* const*;

struct Kernel {
  size_t plan_bytes;
  Work (*plan)(const Request& request, void* plan);
  void (*run)(const void* plan, Data data, int64_t task, std::byte* scratch);
};

template <class Plan>
constexpr Kernel make_kernel() {
  static_assert(std::is_trivially_destructible_v<Plan>);
  return {sizeof(Plan),
          [](const Request& request, void* plan) { return (new (plan) Plan(request))->work(); },
          [](const void* plan, Data data, int64_t task, std::byte* scratch) {
            static_cast<const Plan*>(plan)->run(data, task, scratch);
          }};
}

// What kernels throw. The executor adds the step's name and turns it into an Error.
struct Failure {
  ErrorKind kind;
  std::string message;
};

// For what the compiler guarantees, and so only a damaged program breaks.
[[noreturn]] void refuse_operands();
inline void expect(bool condition) {
  if (!condition) refuse_operands();
}

template <class T>
T* as(std::byte* data) {
  return reinterpret_cast<T*>(data);
}

// Floats travel among a step's parameters as their bits.
inline float float_param(int64_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }

// Divides equal units of work into tasks.
class Split {
 public:
  Split() = default;
  // `nanoseconds` is a rough time for all the units on one core.
  Split(int64_t units, double nanoseconds, int threads);

  static Split into(int64_t units, int64_t tasks);

  int64_t tasks() const { return tasks_; }
  int64_t begin(int64_t task) const { return task * share_ + std::min(task, remainder_); }
  int64_t end(int64_t task) const { return begin(task + 1); }

  // Whether work of this length is worth the time it takes to hand a part to another core.
  static bool is_worth_sharing(double nanoseconds, int threads) {
    return threads > 1 && nanoseconds >= 3000;
  }

 private:
  int64_t tasks_ = 1;
  int64_t share_ = 0;
  int64_t remainder_ = 0;
};

// Hands out aligned offsets within a worker's scratch.
class ScratchLayout {
 public:
  template <class T>
  int64_t add(int64_t count) {
    const int64_t offset = bytes_;
    bytes_ = checked_add(checked_add(offset, checked_mul(count, sizeof(T))), 63) / 64 * 64;
    return offset;
  }
  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

}  // namespace corten::kernels
