#include "cli/picture.h"

#include <stb_image.h>
#include <stb_image_resize.h>

#include <cmath>
#include <utility>

#include "base/fail.h"
#include "cli/text.h"
#include "corten/ops.h"

namespace corten::cli {
namespace {

constexpr int64_t kMaxPixels = int64_t{1} << 27;

// Values from 0 to 255, as [height, width, channels].
struct Pixels {
  int64_t width;
  int64_t height;
  int64_t channels;
  std::vector<float> values;

  Pixels(int64_t columns, int64_t rows, int64_t depth)
      : width(columns), height(rows), channels(depth) {
    if (std::min(width, height) < 1 || width > kMaxPixels / height) {
      fail(ErrorKind::kInvalidArgument, "a picture of ", width, " x ", height,
           " is empty or past the limit of ", kMaxPixels, " pixels");
    }
    values.resize(width * height * channels);
  }
};

// Cameras store a photo as the sensor saw it, and a number from 1 to 8 that says how to turn it.
uint32_t exif_orientation(std::string_view file) {
  const size_t start = file.substr(0, 1 << 17).find(std::string_view("Exif\0\0", 6));
  if (!file.starts_with("\xFF\xD8") || start == std::string_view::npos) return 1;
  const std::string_view tiff = file.substr(start + 6);
  const auto number = [&](size_t at, size_t size) {
    uint32_t value = 0;
    for (size_t index = 0; index < size && at + size <= tiff.size(); ++index) {
      value = value << 8 |
              static_cast<uint8_t>(tiff[at + (tiff.starts_with("MM") ? index : size - 1 - index)]);
    }
    return value;
  };
  constexpr uint32_t kOrientationTag = 0x0112;
  const size_t directory = number(4, 4);
  for (size_t entry = 0; entry < number(directory, 2); ++entry) {
    const size_t at = directory + 2 + 12 * entry;
    if (number(at, 2) == kOrientationTag) return number(at + 8, 2);
  }
  return 1;
}

// stb_image 2.27 writes past its arrays for a JPEG table of more than 256 codes.
bool has_oversized_table(std::string_view file) {
  const auto byte = [&](size_t at) -> size_t {
    return at < file.size() ? static_cast<uint8_t>(file[at]) : 0;
  };
  for (size_t at = 0; byte(0) == 0xFF && at < file.size();) {
    const size_t marker = byte(at++) == 0xFF ? byte(at) : 0;
    if (marker < 0xC0 || marker == 0xFF || (marker >= 0xD0 && marker <= 0xD9)) continue;
    const size_t end = at + 1 + 256 * byte(at + 1) + byte(at + 2);
    for (size_t table = at + 3, codes = 0; marker == 0xC4 && table < end;
         table += 17 + std::exchange(codes, 0)) {
      for (size_t length = 1; length <= 16; ++length) codes += byte(table + length);
      if (codes > 256) return true;
    }
    at = end;
  }
  return false;
}

// It also reserves the declared length of a PNG chunk before it finds that the file has ended.
bool is_cut_short(std::string_view file) {
  for (size_t at = 8; file.starts_with("\x89PNG") && at + 8 <= file.size();) {
    if (file.substr(at + 4, 4) == "IEND") break;
    size_t length = 0;
    for (const char byte : file.substr(at, 4)) length = length << 8 | static_cast<uint8_t>(byte);
    at += 12 + length;
    if (at > file.size()) return true;
  }
  return false;
}

Pixels decode(Bytes file, int channels) {
  const auto* bytes = reinterpret_cast<const stbi_uc*>(file.data());
  const auto size = static_cast<int>(std::min<size_t>(file.size(), INT32_MAX));
  const auto refuse = [] {
    fail(ErrorKind::kInvalidArgument, "the picture cannot be decoded: ", stbi_failure_reason());
  };
  if (has_oversized_table(as_text(file))) {
    fail(ErrorKind::kInvalidArgument,
         "the picture cannot be decoded: a table of its codes is damaged");
  }
  if (is_cut_short(as_text(file))) {
    fail(ErrorKind::kInvalidArgument, "the picture cannot be decoded: its file is cut short");
  }
  int width = 0;
  int height = 0;
  if (stbi_info_from_memory(bytes, size, &width, &height, nullptr) == 0) refuse();
  const uint32_t turn = exif_orientation(as_text(file));
  const bool swaps_axes = turn >= 5 && turn <= 8;
  const bool mirrors_x = turn == 2 || turn == 3 || turn == 7 || turn == 8;
  const bool mirrors_y = turn == 3 || turn == 4 || turn == 6 || turn == 7;
  Pixels pixels(swaps_axes ? height : width, swaps_axes ? width : height, channels);

  const std::unique_ptr<stbi_us, void (*)(void*)> stored(
      stbi_load_16_from_memory(bytes, size, &width, &height, nullptr, channels), stbi_image_free);
  if (!stored) refuse();
  auto next = pixels.values.begin();
  for (int64_t row = 0; row < pixels.height; ++row) {
    for (int64_t col = 0; col < pixels.width; ++col) {
      const int64_t x = swaps_axes ? row : col;
      const int64_t y = swaps_axes ? col : row;
      const stbi_us* pixel =
          stored.get() +
          ((mirrors_y ? height - 1 - y : y) * width + (mirrors_x ? width - 1 - x : x)) * channels;
      next = std::transform(pixel, pixel + channels, next, [](float value) { return value / 257; });
    }
  }
  return pixels;
}

// Bilinear, and antialiased when it shrinks.
Pixels resize(const Pixels& from, int64_t width, int64_t height, std::optional<double> crop) {
  if (width == from.width && height == from.height && !crop) return from;
  Pixels to(width, height, from.channels);
  const double x_ratio = static_cast<double>(from.width) / static_cast<double>(width);
  const double y_ratio = static_cast<double>(from.height) / static_cast<double>(height);
  const auto margin = [&](double ratio) {
    return static_cast<float>(crop ? (1 - *crop * std::min(x_ratio, y_ratio) / ratio) / 2 : 0);
  };
  if (stbir_resize_region(from.values.data(), static_cast<int>(from.width),
                          static_cast<int>(from.height), 0, to.values.data(),
                          static_cast<int>(width), static_cast<int>(height), 0, STBIR_TYPE_FLOAT,
                          static_cast<int>(from.channels), STBIR_ALPHA_CHANNEL_NONE, 0,
                          STBIR_EDGE_CLAMP, STBIR_EDGE_CLAMP, STBIR_FILTER_TRIANGLE,
                          STBIR_FILTER_TRIANGLE, STBIR_COLORSPACE_LINEAR, nullptr, margin(x_ratio),
                          margin(y_ratio), 1 - margin(x_ratio), 1 - margin(y_ratio)) == 0) {
    fail(ErrorKind::kOutOfMemory, "the picture cannot be resized");
  }
  return to;
}

void normalize(Pixels& pixels, bool is_float, const PictureOptions& options) {
  const auto per_channel = [&](const std::vector<float>& given, float fallback, const char* flag) {
    if (given.size() > 1 && std::ssize(given) != pixels.channels) {
      fail(ErrorKind::kInvalidArgument, flag, " has ", given.size(), " values; expected 1 or ",
           pixels.channels);
    }
    return given.size() > 1 ? given
                            : std::vector(pixels.channels, given.empty() ? fallback : given[0]);
  };
  const std::vector<float> mean = per_channel(options.mean, 0, "--mean");
  const std::vector<float> deviation = per_channel(options.deviation, 1, "--std");
  if (std::ranges::contains(deviation, 0)) fail(ErrorKind::kInvalidArgument, "--std may not be 0");
  const float scale = options.scale.value_or(is_float ? 1.0F / 255 : 1);
  for (auto pixel = pixels.values.begin(); pixel != pixels.values.end(); pixel += pixels.channels) {
    if (options.bgr) std::reverse(pixel, pixel + pixels.channels);
    for (int64_t channel = 0; channel < pixels.channels; ++channel) {
      pixel[channel] = (pixel[channel] * scale - mean[channel]) / deviation[channel];
      if (!is_float) pixel[channel] = std::round(pixel[channel]);
    }
  }
}

}  // namespace

bool is_picture(Bytes file) {
  return as_text(file).starts_with("\x89PNG") || as_text(file).starts_with("\xFF\xD8\xFF");
}

Tensor read_picture(Bytes file, const TensorInfo& input, const PictureOptions& options) {
  const size_t rank = input.shape.size();
  const auto size = [&](size_t from_end) {
    return rank >= from_end ? input.shape[rank - from_end].size : 0;
  };
  const auto could_be_channels = [](int64_t count) { return count == 1 || count == 3; };
  const bool channels_last = options.layout.empty()
                                 ? !could_be_channels(size(3)) && could_be_channels(size(1))
                                 : options.layout == "nhwc";
  const int64_t declared_channels = size(channels_last ? 1 : 3);
  const int64_t channels = declared_channels < 0 ? 3 : declared_channels;
  if (rank > 4 || !could_be_channels(channels)) {
    fail(ErrorKind::kShape, "a picture needs 3 or 4 axes with 1 or 3 channels, but the input is ",
         input);
  }

  Pixels pixels = decode(file, static_cast<int>(channels));
  int64_t width = size(channels_last ? 2 : 1);
  int64_t height = size(channels_last ? 3 : 2);
  if (!options.size.empty()) {
    const Extents asked = parse_sizes(options.size);
    if (asked.empty() || asked.size() > 2) {
      fail(ErrorKind::kInvalidArgument, "--resize is '", options.size, "'; expected WIDTHxHEIGHT");
    }
    width = asked[0];
    height = asked[asked.size() - 1];
  }
  pixels = resize(pixels, width < 0 ? pixels.width : width, height < 0 ? pixels.height : height,
                  options.crop);
  normalize(pixels, is_float(input.dtype), options);

  const int64_t row = pixels.width * channels;
  std::vector<int64_t> shape = {1, channels, pixels.height, pixels.width};
  std::vector<int64_t> strides = {0, 1, row, channels};
  for (std::vector<int64_t>* axes : {&shape, &strides}) {
    if (channels_last) std::rotate(axes->begin() + 1, axes->begin() + 2, axes->end());
    if (rank == 3) axes->erase(axes->begin());
  }
  return ops::cast(Tensor(DType::kFloat32, pixels.values.data(), shape, strides), input.dtype);
}

}  // namespace corten::cli
