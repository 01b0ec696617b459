#include "kernels/window.h"

#include <algorithm>
#include <cstring>

namespace corten::kernels {

Window::Window(const View& input, std::span<const int64_t> params) : input_(input) {
  expect(input.rank == 5 && size_of(input.type) == 4 && input.has_dense_rows() &&
         params.size() >= kParams);
  std::memcpy(axes_.data(), params.data(), sizeof(axes_));
  check_axes();
}

void Window::check_axes() const {
  int64_t volume = std::max<int64_t>(input_.dims[0], 1);
  for (const Axis& axis : axes_) {
    expect(std::min({axis.outputs, axis.taps, axis.stride, axis.dilation}) > 0 &&
           std::min(axis.pad_before, axis.pad_after) >= 0);
    // Proves that no position or count below overflows.
    volume = checked_mul(checked_mul(volume, axis.outputs), axis.taps);
    checked_add(
        checked_add(checked_mul(axis.outputs, axis.stride), checked_mul(axis.taps, axis.dilation)),
        checked_add(axis.pad_before, axis.pad_after));
  }
}

Window Window::with_axis(int index, const Axis& axis) const {
  Window changed = *this;
  changed.axes_[index] = axis;
  changed.check_axes();
  return changed;
}

Window Window::tiled(int64_t size) const {
  Window tiles = *this;
  for (Axis& axis : std::span(tiles.axes_).subspan(1)) {
    expect(axis.stride == 1 && axis.dilation == 1);
    axis = {ceil_div(axis.outputs, size),
            axis.taps + size - 1,
            size,
            1,
            axis.pad_before,
            axis.pad_after};
  }
  return tiles;
}

Window Window::in_groups(int64_t size) const {
  Window groups = *this;
  Axis& axis = groups.axes_[2];
  axis.outputs = ceil_div(axis.outputs, size);
  axis.taps += (size - 1) * axis.stride;
  axis.stride *= size;
  return groups;
}

inline Window::Stretch Window::stretch_at(const float* input, int64_t pixel, int64_t most) const {
  const auto& [deep, tall, wide] = axes_;
  const int64_t line = pixel / wide.outputs;
  const int64_t plane = line / tall.outputs;
  const int64_t x = pixel % wide.outputs;
  return {input + plane / deep.outputs * input_.strides[0], plane % deep.outputs,
          line % tall.outputs, x, std::min(most, wide.outputs - x)};
}

void Window::point(const float* input, int64_t first, int64_t count, const float* padding,
                   const float** table) const {
  const auto& [deep, tall, wide] = axes_;
  const int64_t width = input_.dims[3];
  const int64_t step = wide.stride * input_.strides[3];
  // One stretch of an output row at a time: each tap is then an even run of pointers.
  for (int64_t done = 0; done < count;) {
    const auto [image, z, y, x, length] = stretch_at(input, first + done, count - done);
    const float** entries = table + done;
    for (int64_t tap_z = 0; tap_z < deep.taps; ++tap_z) {
      const int64_t in_z = z * deep.stride + tap_z * deep.dilation - deep.pad_before;
      for (int64_t tap_y = 0; tap_y < tall.taps; ++tap_y) {
        const int64_t in_y = y * tall.stride + tap_y * tall.dilation - tall.pad_before;
        const bool inside =
            in_z >= 0 && in_z < input_.dims[1] && in_y >= 0 && in_y < input_.dims[2];
        for (int64_t tap_x = 0; tap_x < wide.taps; ++tap_x, entries += count) {
          const int64_t in_x = x * wide.stride + tap_x * wide.dilation - wide.pad_before;
          int64_t begin = 0;
          int64_t end = length;
          while (begin < end && (!inside || in_x + begin * wide.stride < 0)) {
            entries[begin++] = padding;
          }
          while (begin < end && in_x + (end - 1) * wide.stride >= width) entries[--end] = padding;
          const int64_t at =
              in_z * input_.strides[1] + in_y * input_.strides[2] + in_x * input_.strides[3];
          for (int64_t index = begin; index < end; ++index) {
            entries[index] = image + (at + index * step);
          }
        }
      }
    }
    done += length;
  }
}

void Window::point_by_pixel(const float* input, int64_t first, int64_t count, const float* padding,
                            const float** table) const {
  const auto [deep, tall, wide] = axes_;
  const int64_t step = input_.strides[3];
  const int64_t width = input_.dims[3];
  const int64_t taps_each = taps();
  for (int64_t done = 0; done < count;) {
    const auto [image, z, y, x, length] = stretch_at(input, first + done, count - done);
    for (int64_t row = 0, tap_z = 0; tap_z < deep.taps; ++tap_z) {
      const int64_t in_z = z * deep.stride + tap_z * deep.dilation - deep.pad_before;
      for (int64_t tap_y = 0; tap_y < tall.taps; ++tap_y, ++row) {
        const int64_t in_y = y * tall.stride + tap_y * tall.dilation - tall.pad_before;
        const bool inside =
            in_z >= 0 && in_z < input_.dims[1] && in_y >= 0 && in_y < input_.dims[2];
        for (int64_t pixel = 0; pixel < length; ++pixel) {
          const float** entries = table + (done + pixel) * taps_each + row * wide.taps;
          const int64_t in_x = (x + pixel) * wide.stride - wide.pad_before;
          const int64_t end = inside ? std::min(wide.taps, width - in_x) : 0;
          int64_t tap = 0;
          for (; tap < end && in_x + tap < 0; ++tap) entries[tap] = padding;
          for (int64_t at =
                   in_z * input_.strides[1] + in_y * input_.strides[2] + (in_x + tap) * step;
               tap < end; ++tap, at += step) {
            entries[tap] = image + at;
          }
          for (; tap < wide.taps; ++tap) entries[tap] = padding;
        }
      }
    }
    done += length;
  }
}

void Window::fetch(const float* input, int64_t first, int64_t count) const {
  // Outputs `from` to `from + length` are the first to reach these inputs.
  const auto fresh = [&](int index, int64_t from, int64_t length) {
    const Axis& axis = axes_[index];
    const int64_t last = from * axis.stride + (axis.taps - 1) * axis.dilation - axis.pad_before;
    return std::pair(std::max<int64_t>(last + 1 - std::min(axis.stride, axis.taps), 0),
                     std::min(last + (length - 1) * axis.stride + 1, input_.dims[index + 1]));
  };
  for (int64_t done = 0; done < count;) {
    const auto [image, z, y, x, length] = stretch_at(input, first + done, count - done);
    const auto [left, right] = fresh(2, x, length);
    for (auto [plane, back] = fresh(0, z, 1); plane < back; ++plane) {
      for (auto [line, bottom] = fresh(1, y, 1); line < bottom && left < right; ++line) {
        fetch_runs(
            image + plane * input_.strides[1] + line * input_.strides[2] + left * input_.strides[3],
            right - left, input_.strides[3], input_.dims[4]);
      }
    }
    done += length;
  }
}

inline int64_t Window::taps_within(int index, int64_t output, bool with_padding) const {
  const Axis& axis = axes_[index];
  const int64_t start = output * axis.stride - axis.pad_before;
  const int64_t room = input_.dims[index + 1] + (with_padding ? axis.pad_after : 0) - start;
  const int64_t first = with_padding || start >= 0 ? 0 : ceil_div(-start, axis.dilation);
  const int64_t end = room > (axis.taps - 1) * axis.dilation
                          ? axis.taps
                          : ceil_div(std::max<int64_t>(room, 0), axis.dilation);
  return std::max<int64_t>(end - first, 0);
}

void Window::find_divisors(PoolOp op, int64_t first, int64_t count, float* divisors) const {
  if (op == PoolOp::kSum) {
    std::fill_n(divisors, count, 1);
    return;
  }
  const auto& [deep, tall, wide] = axes_;
  const bool with_padding = op == PoolOp::kAverageWithPadding;
  // Up to here the windows end inside the image.
  const int64_t room = input_.dims[3] + wide.pad_before - (wide.taps - 1) * wide.dilation;
  const int64_t inner_end =
      std::min(wide.outputs, ceil_div(std::max<int64_t>(room, 0), wide.stride));
  for (int64_t line = first / wide.outputs, x = first % wide.outputs; count > 0; ++line, x = 0) {
    const int64_t lines = taps_within(0, line / tall.outputs % deep.outputs, with_padding) *
                          taps_within(1, line % tall.outputs, with_padding);
    for (int64_t run = 0; x < wide.outputs && count > 0; x += run, count -= run) {
      run = x * wide.stride >= wide.pad_before ? std::clamp<int64_t>(inner_end - x, 1, count) : 1;
      divisors =
          std::fill_n(divisors, run, static_cast<float>(lines * taps_within(2, x, with_padding)));
    }
  }
}

}  // namespace corten::kernels
