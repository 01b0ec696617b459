// clang-format off
#include "kernels/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/copy.cc"
#include <hwy/foreach_target.h>
// clang-format on

#include "kernels/copy.h"
#include "kernels/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace corten::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kSize = sizeof(float);

template <class D>
HWY_INLINE hn::Vec<D> load_unaligned(D d, const std::byte* from) {
  return hn::BitCast(
      d, hn::LoadU(hn::Repartition<uint8_t, D>(), reinterpret_cast<const uint8_t*>(from)));
}

template <class V>
HWY_INLINE void store_unaligned(V v, std::byte* to) {
  const hn::Repartition<uint8_t, hn::DFromV<V>> bytes;
  hn::StoreU(hn::BitCast(bytes, v), bytes, reinterpret_cast<uint8_t*>(to));
}

// Needs at least a vector of columns: the last vector overlaps the one before it.
template <class Read>
HWY_INLINE void write_rows(const CopyArgs args, const Read& read) {
  constexpr int64_t kCols = HWY_MAX_LANES_V(decltype(read(nullptr, 0)));
  const int64_t last = args.cols - kCols;
  for (int64_t row = 0; row < args.rows; ++row) {
    std::byte* to = args.to + row * args.to_row * kSize;
    const std::byte* from = args.from + row * args.from_row * kSize;
    for (int64_t col = 0; col < last; col += kCols) {
      store_unaligned(read(from, col), to + col * kSize);
    }
    store_unaligned(read(from, last), to + last * kSize);
  }
}

// From contiguous rows, or from rows that repeat one element.
template <class D>
void copy_rows(const CopyArgs args) {
  if (args.from_col == 1) {
    write_rows(args, [](const std::byte* from, int64_t col)
                         CORTEN_INLINE_LAMBDA { return load_unaligned(D(), from + col * kSize); });
  } else {
    write_rows(args, [](const std::byte* from, int64_t /*col*/) CORTEN_INLINE_LAMBDA {
      uint32_t bits = 0;
      hwy::CopyBytes<kSize>(from, &bits);
      return hn::Set(hn::RebindToUnsigned<D>(), bits);
    });
  }
}

// Four rows by a vector of columns. The steps are in bytes.
template <class D>
HWY_INLINE void transpose_patch(std::byte* to, int64_t to_step, const std::byte* from,
                                int64_t from_step) {
  std::array<const std::byte*, hn::MaxLanes(D()) / 4> squares;
  unrolled<squares.size()>([&](int index) CORTEN_INLINE_LAMBDA {
    const std::byte* square = from + 4 * index * from_step;
    asm("" : "+r"(square), "+r"(to));  // or GCC works out an address for each run
    squares[index] = square;
  });
  hn::Vec<D> rows[4];
  transpose_runs(rows, [&](int lane) CORTEN_INLINE_LAMBDA {
    return load_unaligned(hn::Full128<float>(), squares[lane / 4] + lane % 4 * from_step);
  });
  unrolled<4>([&](int index)
                  CORTEN_INLINE_LAMBDA { store_unaligned(rows[index], to + index * to_step); });
}

// Whether lines this many floats apart fall in so few sets of L1 that they push each other out.
bool is_crowded(int64_t stride) { return ((stride + 1) & 127) <= 2; }

// Goes along the side whose lines are crowded, and so is done with each of them at once. The last
// patch in each direction overlaps the one before it.
template <class D>
void transpose(const CopyArgs args) {
  constexpr int64_t kCols = hn::MaxLanes(D());
  const int64_t to_step = args.to_row * kSize;
  const int64_t from_step = args.from_col * kSize;
  const int64_t band = !is_crowded(args.to_row) ? args.rows : is_crowded(args.from_col) ? 16 : 4;
  for (int64_t first = 0; first < args.rows; first += band) {
    const int64_t end = HWY_MIN(first + band, args.rows);
    for (int64_t next_col = 0; next_col < args.cols; next_col += kCols) {
      const int64_t col = HWY_MIN(next_col, args.cols - kCols);
      const auto take = [&](int64_t row) CORTEN_INLINE_LAMBDA {
        transpose_patch<D>(args.to + col * kSize + row * to_step, to_step,
                           args.from + col * from_step + row * kSize, from_step);
      };
      for (int64_t row = first; row < end - 4; row += 4) take(row);
      take(end - 4);
    }
  }
}

// From the few planes of a picture to its pixels. Needs at least a vector of rows.
template <int kPlanes>
void interleave(const CopyArgs args) {
  HWY_ALIGN std::array<float, kPlanes * kLanes> pixels;
  for (int64_t next_row = 0; next_row < args.rows; next_row += kLanes) {
    const int64_t row = HWY_MIN(next_row, args.rows - kLanes);
    const auto plane = [&](int64_t col) CORTEN_INLINE_LAMBDA {
      return load_unaligned(Floats(), args.from + (row + col * args.from_col) * kSize);
    };
    if constexpr (kPlanes == 2) {
      hn::StoreInterleaved2(plane(0), plane(1), Floats(), pixels.data());
    } else {
      hn::StoreInterleaved3(plane(0), plane(1), plane(2), Floats(), pixels.data());
    }
    hwy::CopyBytes<sizeof(pixels)>(pixels.data(), args.to + kPlanes * row * kSize);
  }
}

// From the planes of narrow elements to the words that they share. Needs at least 16 rows.
template <class T>
void interleave_words(const CopyArgs args) {
  constexpr hn::Full128<T> kTag;
  constexpr int64_t kRows = hn::MaxLanes(kTag);
  HWY_ALIGN std::array<T, kRows * kSize / sizeof(T)> words;
  for (int64_t next_row = 0; next_row < args.rows; next_row += kRows) {
    const int64_t row = HWY_MIN(next_row, args.rows - kRows);
    const auto plane = [&](int64_t col) CORTEN_INLINE_LAMBDA {
      return load_unaligned(kTag, args.from + (row + col * args.from_col) * int64_t{sizeof(T)});
    };
    if constexpr (sizeof(T) == 1) {
      hn::StoreInterleaved4(plane(0), plane(1), plane(2), plane(3), kTag, words.data());
    } else {
      hn::StoreInterleaved2(plane(0), plane(1), kTag, words.data());
    }
    hwy::CopyBytes<sizeof(words)>(words.data(), args.to + row * kSize);
  }
}

void copy_rectangle(const CopyArgs& args) {
  const bool suits = args.element_size == kSize && args.to_col == 1;
  if (suits && (args.from_col == 0 || args.from_col == 1) && args.cols >= 4) {
    args.cols >= kLanes ? copy_rows<Floats>(args) : copy_rows<hn::Full128<float>>(args);
  } else if (suits && args.from_row == 1 && args.rows >= 4 && args.cols >= 4) {
    args.cols >= kLanes ? transpose<Floats>(args) : transpose<hn::Full128<float>>(args);
  } else if (suits && args.from_row == 1 && args.rows >= kLanes &&
             (args.cols == 2 || args.cols == 3) && args.to_row == args.cols) {
    args.cols == 2 ? interleave<2>(args) : interleave<3>(args);
  } else if (args.element_size < kSize && args.cols * args.element_size == kSize &&
             args.to_col == 1 && args.to_row == args.cols && args.from_row == 1 &&
             args.rows >= 16) {
    args.element_size == 1 ? interleave_words<uint8_t>(args) : interleave_words<uint16_t>(args);
  } else {
    copy_plain(args);
  }
}

const char* own_target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace
}  // namespace corten::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace corten::kernels {

const Variants<CopyFn> kCopyRectangle = CORTEN_VARIANTS(copy_plain, copy_rectangle);

const char* target_name(Isa isa) {
  static constexpr Variants<const char*()> kNames = CORTEN_VARIANTS(nullptr, own_target_name);
  return isa == Isa::kPlain ? "plain" : kNames[isa]();
}

}  // namespace corten::kernels
#endif
