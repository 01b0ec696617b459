// Tensors: typed, strided views of memory that either the caller or the tensor owns.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "corten/dtype.h"
#include "corten/error.h"

#pragma GCC visibility push(default)
namespace corten {

inline constexpr int kMaxRank = 10;

// Sizes or strides, one per axis, held without allocation.
class Extents {
 public:
  Extents() = default;
  Extents(std::initializer_list<int64_t> values) : Extents(std::span(values)) {}
  Extents(const std::vector<int64_t>& values) : Extents(std::span(values)) {}
  Extents(std::span<const int64_t> values) {
    for (const int64_t value : values) push_back(value);
  }

  void push_back(int64_t value) {
    if (size_ == kMaxRank) refuse_another_axis();
    values_[size_++] = value;
  }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t& operator[](size_t axis) { return values_[axis]; }
  int64_t operator[](size_t axis) const { return values_[axis]; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return begin() + size_; }
  bool operator==(const Extents& other) const { return std::ranges::equal(*this, other); }

 private:
  [[noreturn]] static void refuse_another_axis();

  std::array<int64_t, kMaxRank> values_{};
  size_t size_ = 0;
};

// Such as "[2, 3]".
std::string to_string(const Extents& extents);

// Copies of a Tensor share its elements.
class Tensor {
 public:
  // An undefined tensor: a place for Context::run to put a new output.
  Tensor() = default;

  // Views `data` in row-major order, or with `strides` counted in elements. The memory must
  // outlive the tensor unless `owner` keeps it alive.
  Tensor(DType type, void* data, const Extents& shape, std::shared_ptr<void> owner = {});
  Tensor(DType type, void* data, const Extents& shape, const Extents& strides,
         std::shared_ptr<void> owner = {});

  // Views the caller's elements. Corten never writes to a tensor that is passed as an input.
  template <class T>
  Tensor(T* data, const Extents& shape)
      : Tensor(dtype_of<T>(), const_cast<std::remove_cv_t<T>*>(data), shape) {}

  // New zeroed memory, owned by the tensor.
  static Tensor zeros(DType type, const Extents& shape);

  // A copy of `values`, owned by the tensor.
  template <class T>
  static Tensor of(const std::vector<T>& values, const Extents& shape) {
    Tensor tensor = zeros(dtype_of<T>(), shape);
    tensor.expect_size(values.size());
    std::ranges::copy(values, tensor.data<T>());
    return tensor;
  }
  template <class T>
  static Tensor of(const std::vector<T>& values) {
    return of(values, {static_cast<int64_t>(values.size())});
  }

  bool defined() const { return size_ >= 0; }
  DType dtype() const { return type_; }
  const Extents& shape() const { return shape_; }
  const Extents& strides() const { return strides_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t size() const { return size_; }
  int64_t bytes() const { return size_ * size_of(type_); }
  bool is_contiguous() const { return contiguous_; }
  const std::shared_ptr<void>& owner() const { return owner_; }

  void* raw_data() const { return data_; }

  // The first element. Throws if T is not the tensor's type.
  template <class T>
  T* data() const {
    expect_type(dtype_of<T>());
    return static_cast<T*>(data_);
  }

  // All elements of a contiguous tensor.
  template <class T>
  std::span<T> values() const {
    expect_contiguous();
    return {data<T>(), static_cast<size_t>(size_)};
  }

 private:
  void expect_type(DType type) const;
  void expect_size(size_t count) const;
  void expect_contiguous() const;

  DType type_ = DType::kFloat32;
  bool contiguous_ = true;
  int64_t size_ = -1;
  void* data_ = nullptr;
  Extents shape_;
  Extents strides_;
  std::shared_ptr<void> owner_;
};

}  // namespace corten
#pragma GCC visibility pop
