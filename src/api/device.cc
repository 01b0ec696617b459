#include "corten/device.h"

#include "api/device_state.h"
#include "kernels/copy.h"

namespace corten {
namespace {

DeviceOptions with_defaults(DeviceOptions options) {
  if (options.pitch_alignment != 0 &&
      (!std::has_single_bit(options.pitch_alignment) || options.pitch_alignment > INT32_MAX)) {
    fail(ErrorKind::kInvalidArgument, "the pitch alignment is ", options.pitch_alignment,
         "; expected 0 or a power of two below 2^31");
  }
  if (!options.dispatcher) options.dispatcher = pool_dispatcher(options.threads);
  if (!options.allocator) options.allocator = default_allocator();
  options.threads = options.dispatcher->threads();
  options.capability =
      options.capability ? best_capability(*options.capability) : best_capability();
  if (options.level != KernelLevel::kNative) options.capability = Capability::kDefault;
  return options;
}

kernels::View view_of(const Tensor& tensor) {
  kernels::View view{tensor.dtype(), tensor.rank(), {}, {}};
  std::ranges::copy(tensor.shape(), view.dims.begin());
  std::ranges::copy(tensor.strides(), view.strides.begin());
  return view;
}

std::pair<uintptr_t, uintptr_t> span_of(const Tensor& tensor) {
  auto first = reinterpret_cast<uintptr_t>(tensor.raw_data());
  if (tensor.is_contiguous()) return {first, first + tensor.bytes()};
  uintptr_t end = first + size_of(tensor.dtype());
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const int64_t reach =
        (tensor.shape()[axis] - 1) * tensor.strides()[axis] * size_of(tensor.dtype());
    (reach < 0 ? first : end) += reach;
  }
  return {first, end};
}

void expect_alike(const Tensor& from, const Tensor& to) {
  if (!from.defined() || !to.defined()) fail(ErrorKind::kInvalidArgument, "a tensor is undefined");
  if (from.dtype() != to.dtype()) {
    fail(ErrorKind::kInvalidArgument, "cannot write ", from.dtype(), " to a tensor of ",
         to.dtype());
  }
  if (from.shape() != to.shape()) {
    fail(ErrorKind::kShape, "cannot copy shape ", from.shape(), " to shape ", to.shape());
  }
}

}  // namespace

kernels::Isa isa_of(const DeviceOptions& device) {
  return device.level == KernelLevel::kReference
             ? kernels::Isa::kPlain
             : kernels::isa_of(device.capability.value_or(Capability::kDefault));
}

host::DotProducts dots_of(const DeviceOptions& device) {
  return device.level == KernelLevel::kNative && device.dot_products
             ? host::dot_products(device.capability.value_or(Capability::kDefault))
             : host::DotProducts();
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  if (a.size() <= 0 || b.size() <= 0) return false;
  const auto [a_first, a_end] = span_of(a);
  const auto [b_first, b_end] = span_of(b);
  return a_first < b_end && b_first < a_end;
}

void copy_now(const Tensor& from, const Tensor& to, const DeviceOptions& device) {
  kernels::copy_views(view_of(to), static_cast<std::byte*>(to.raw_data()), view_of(from),
                      static_cast<const std::byte*>(from.raw_data()), isa_of(device),
                      *device.dispatcher);
}

Device::Device() {
  // Never destroyed and not counted, so that it serves during exit and is cheap to copy.
  static auto* const state = new State(with_defaults({}));
  state_ = {Memory(), state};
}

Device::Device(DeviceOptions options)
    : state_(std::make_shared<State>(with_defaults(std::move(options)))) {}

const DeviceOptions& Device::options() const { return state_->options; }

std::string_view Device::kernel_target() const { return kernels::target_name(isa_of(options())); }

Tensor Device::empty(DType type, const Extents& shape) const {
  std::byte placeholder{};
  const Tensor dense(type, &placeholder, shape);  // checks the type and the shape
  Extents strides = dense.strides();
  const int64_t pitch =
      dense.rank() >= 2 ? std::max<int64_t>(static_cast<int64_t>(options().pitch_alignment), 1) : 1;
  int64_t bytes = size_of(type);
  for (int axis = dense.rank() - 1; axis >= 0; --axis) {
    strides[axis] = bytes / size_of(type);
    bytes = checked_mul(bytes, shape[axis]);
    if (axis == dense.rank() - 1) bytes = checked_add(bytes, pitch - 1) / pitch * pitch;
  }
  // The first row is aligned to the pitch as well.
  const int64_t slack = bytes > 0 ? std::max<int64_t>(pitch - int64_t{kAlignment}, 0) : 0;
  const Memory memory = allocate(options().allocator, checked_add(bytes, slack));
  return {type, memory.get() + -reinterpret_cast<uintptr_t>(memory.get()) % pitch, shape, strides,
          memory};
}

void Device::copy(const Tensor& from, const Tensor& to) const {
  expect_alike(from, to);
  const Tensor between = may_overlap(from, to) ? empty(from.dtype(), from.shape()) : Tensor();
  dispatcher().submit([device = *this, from, between, to] {
    if (between.defined()) copy_now(from, between, device.options());
    copy_now(between.defined() ? between : from, to, device.options());
  });
}

void Device::fill_from(const Tensor& tensor, const Tensor& value) const {
  copy(Tensor(value.dtype(), value.raw_data(), tensor.shape(), std::vector<int64_t>(tensor.rank()),
              value.owner()),
       tensor);
}

}  // namespace corten
