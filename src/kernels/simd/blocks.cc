// clang-format off
#include "kernels/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/blocks.cc"
#include <hwy/foreach_target.h>
// clang-format on

#include "kernels/blocks.h"
#include "base/bytes.h"
#include "kernels/simd/dots-inl.h"
#include "kernels/simd/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace corten::kernels::HWY_NAMESPACE {
namespace {

constexpr Isa kOwnIsa = HWY_TARGET == HWY_AVX3   ? Isa::kAvx512
                        : HWY_TARGET == HWY_AVX2 ? Isa::kAvx2
                                                 : Isa::kBaseline;

// One tile's columns of B.
template <int kVectors>
class Columns {
 public:
  HWY_INLINE Columns(const GemmArgs& args, int64_t col)
      : blocks_(*args.blocks),
        b_(args.b + panel_offset(col, args.panel_stride)),
        panel_stride_(args.panel_stride),
        head_(panel_offset(col, blocks_.count * kPanelCols)) {}

  // These three also fetch their part of the next strip: the runs are too short for the hardware
  // to.
  HWY_INLINE Int codes(int64_t word, int vector) const {
    fetch(b_, word, vector, panel_stride_);
    return hn::BitCast(Ints(), hn::LoadU(kTag, b_ + panel_offset(vector * kLanes, panel_stride_) +
                                                   word * kPanelCols));
  }
  HWY_INLINE Float scales(int64_t block, int vector) const {
    fetch(blocks_.scales + head_, block, vector, blocks_.count * kPanelCols);
    return hn::LoadU(kTag, blocks_.scales + head_of(block, vector));
  }
  HWY_INLINE Float zeros(int64_t block, int vector) const {
    if (!blocks_.has_zeros) return splat(blocks_.bits == 4 ? 8 : 128);
    if (vector == 0) fetch(blocks_.zeros + head_, block, vector, blocks_.count * kPanelCols);
    return load_floats(blocks_.zeros + head_of(block, vector), WholeVector());
  }

  // Calls `body(k, weights)` for each step of the sum that lies in these words. `kLooksUp`
  // takes 4-bit codes with the middle one as their zero from a table, which fills a vector of 16.
  template <int kBits, bool kLooksUp, class Body>
  HWY_INLINE void decode(int64_t first, int64_t end, const Body& body) const {
    // A code under the exponent of 2^23 is that float's last bits, and so is the one above it under
    // a lower exponent. That saves a conversion and half of the shifts.
    constexpr std::array<float, 2> kBases = {0x1p23F, 0x1p23F / (1 << kBits)};
    const int64_t block_words = blocks_.block_words();
    for (int64_t word = first, block = first / block_words; word < end; ++block) {
      Float scale[kVectors];
      Float offset[kVectors][2];
      unrolled<kVectors>([&](int vector) CORTEN_INLINE_LAMBDA {
        scale[vector] = scales(block, vector);
        offset[vector][0] = hn::Add(zeros(block, vector), splat(kBases[0]));
        offset[vector][1] = hn::Add(zeros(block, vector), splat(kBases[1]));
      });
      for (const int64_t block_end = HWY_MIN(end, (block + 1) * block_words); word < block_end;
           ++word) {
        Int words[kVectors];
        unrolled<kVectors>([&](int vector)
                               CORTEN_INLINE_LAMBDA { words[vector] = codes(word, vector); });
        for_constants<32 / kBits>([&](auto part) CORTEN_INLINE_LAMBDA {
          constexpr int kBit = decltype(part)::value * kBits;
          constexpr int kPlace = kBigEndian ? 24 - kBit / 8 * 8 + kBit % 8 : kBit;
          constexpr int kOdd = kPlace / kBits % 2;
          Float weights[kVectors];
          unrolled<kVectors>([&](int vector) CORTEN_INLINE_LAMBDA {
#if HWY_TARGET == HWY_AVX3
            if constexpr (kLooksUp) {  // the instruction reads only the low 4 bits of each index
              const hn::Indices512<float> index{hn::ShiftRight<kPlace>(words[vector]).raw};
              weights[vector] =
                  hn::Mul(hn::TableLookupLanes(hn::Iota(kTag, -8), index), scale[vector]);
              return;
            }
#endif
            const Int bits = hn::OrAnd(hn::BitCast(Ints(), splat(kBases[kOdd])),
                                       hn::ShiftRight<kPlace - kOdd * kBits>(words[vector]),
                                       hn::Set(Ints(), ((1 << kBits) - 1) << kOdd * kBits));
            weights[vector] =
                hn::Mul(hn::Sub(hn::BitCast(kTag, bits), offset[vector][kOdd]), scale[vector]);
          });
          body(word * (32 / kBits) + part, weights);
        });
      }
    }
  }

 private:
  // A wide tile walks through the next strip as one stream.
  template <class T>
  static HWY_INLINE void fetch(const T* first, int64_t step, int vector, int64_t panel_stride) {
    if (vector * kLanes % kPanelCols != 0) return;
    const int64_t within = kIsWide
                               ? (step * 4 + vector) * kPanelCols
                               : panel_offset(vector * kLanes, panel_stride) + step * kPanelCols;
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(first) +
                                                     (4 * panel_stride + within) * sizeof(T)),
                       0, 2);
  }
  HWY_INLINE int64_t head_of(int64_t block, int vector) const {
    return head_ + panel_offset(vector * kLanes, blocks_.count * kPanelCols) + block * kPanelCols;
  }

  WeightBlocks blocks_;
  const float* b_;
  int64_t panel_stride_;
  int64_t head_;
};

// The steps of one pass: a tile's width of so many, once decoded, fits L1.
constexpr int64_t kDecodedCols = HWY_MAX(kTileCols, kPanelCols);
constexpr int64_t kDecodedDepth = kIsWide ? 128 : 384;

// Decodes in registers, which suits the one row of a generator's step.
template <int kBits, bool kLooksUp>
struct DecodingTiles {
  static constexpr int kRows = 1;
  static constexpr int kWidest = kLowTileVectors;
  static constexpr int kFetchesPerStep = 1;

  template <int kVectors>
  static void multiply(const GemmArgs& args, const Tile& tile) {
    constexpr int64_t kPassWords = kDecodedDepth * kBits / 32;
    const Columns<kVectors> columns(args, tile.col);
    const float* a = args.a[tile.row];
    HWY_ALIGN std::array<float, kStoredCols> stored{};
    for (int64_t first = 0; first < args.depth; first += kPassWords) {
      Float sums[kVectors];
      unrolled<kVectors>([&](int vector) CORTEN_INLINE_LAMBDA { sums[vector] = splat(0); });
      columns.template decode<kBits, kLooksUp>(
          first, HWY_MIN(args.depth, first + kPassWords),
          [&](int64_t k, const Float* weights) CORTEN_INLINE_LAMBDA {
            unrolled<kVectors>([&](int vector) CORTEN_INLINE_LAMBDA {
              sums[vector] = hn::MulAdd(splat(a[k]), weights[vector], sums[vector]);
            });
          });
      unrolled<kVectors>([&](int vector) CORTEN_INLINE_LAMBDA {
        float* total = &stored[vector * kLanes];
        hn::Store(hn::Add(sums[vector], hn::Load(kTag, total)), kTag, total);
      });
    }
    store_edge(args, tile, 1, stored.data());
  }

  template <int, int kVectors>
  static constexpr TileFn* kTile = multiply<kVectors>;
};

// Decodes a part of a strip at a time, into L1, for the float32 core.
template <int kBits, bool kLooksUp>
void multiply_decoded(const GemmArgs& args) {
  constexpr int64_t kPerWord = 32 / kBits;
  HWY_ALIGN std::array<float, kDecodedDepth * kDecodedCols> decoded;
  GemmArgs part = args;
  part.b = part.upcoming = decoded.data();
  part.panel_stride = kDecodedDepth * kPanelCols;
  part.upcoming_floats = 0;
  for (int64_t left = 0; left < args.cols; left += kDecodedCols) {
    part.cols = HWY_MIN(kDecodedCols, args.cols - left);
    part.c = args.c + left;
    for (int64_t first = 0, end = -1; end < args.depth; first = end) {
      end = HWY_MIN(args.depth, first + kDecodedDepth / kPerWord);
      part.a_offset = first * kPerWord;
      part.depth = (end - first) * kPerWord;
      part.resume = first > 0;
      part.finish = end == args.depth ? args.finish.from_column(left) : Finish();
      for (int64_t col = 0; col < part.cols; col += kLanes) {
        float* to = decoded.data() + panel_offset(col, part.panel_stride);
        Columns<1>(args, left + col)
            .decode<kBits, kLooksUp>(
                first, end, [&](int64_t k, const Float* weights) CORTEN_INLINE_LAMBDA {
                  hn::Store(*weights, kTag, to + (k - first * kPerWord) * kPanelCols);
                });
      }
      kGemm[kOwnIsa](part);
    }
  }
}

template <int kBits, bool kLooksUp = false>
void multiply_codes(const GemmArgs& args) {
  args.rows > 1 ? multiply_decoded<kBits, kLooksUp>(args)
                : run_tiles<DecodingTiles<kBits, kLooksUp>>(args);
}

void multiply_floats(const GemmArgs& args) {
  if (kLanes == 16 && args.blocks->bits == 4 && !args.blocks->has_zeros) {
    multiply_codes<4, kLanes == 16>(args);
  } else {
    args.blocks->bits == 4 ? multiply_codes<4>(args) : multiply_codes<8>(args);
  }
}

// The codes are the unsigned operand. Each block's integer sums join float32 totals in memory.
template <class Bytes, int kBits>
struct QuantizedTiles {
  // Four products with codes of 4 bits cannot saturate 16 bits.
  static constexpr bool kIsSmall =
      kBits == 4 && !Bytes::kIsOneInstruction && kOwnIsa != Isa::kBaseline;
  static constexpr int kRows = Bytes::kIsOneInstruction || kIsSmall ? 4 : 2;
  static constexpr int kWidest = kTileVectors;
  static constexpr int kFetchesPerStep = 1;

  template <int kHeight, int kVectors>
  static void multiply(const GemmArgs& args, const Tile& tile) {
    const Columns<kVectors> columns(args, tile.col);
    const WeightBlocks blocks = *args.blocks;
    HWY_ALIGN std::array<float, kHeight * kStoredCols> totals{};
    std::array<const float*, kHeight> a;
    unrolled<kHeight>([&](int row) CORTEN_INLINE_LAMBDA { a[row] = args.a[tile.row + row]; });
    for (int64_t block = 0, word = 0, at = 0; block < blocks.count; ++block) {
      Int sums[kHeight][kVectors];
      for_each_sum(sums, [](Int& sum, int, int) CORTEN_INLINE_LAMBDA { sum = hn::Zero(Ints()); });
      const int64_t head = std::exchange(at, at + WeightBlocks::kHeadWords);
      for (const int64_t end = word + blocks.block_words(); word < end; ++word, at += 8 / kBits) {
        Int words[kVectors];
        unrolled<kVectors>(
            [&](int vector) CORTEN_INLINE_LAMBDA { words[vector] = columns.codes(word, vector); });
        const auto codes = [&](int vector, int half) CORTEN_INLINE_LAMBDA {
          const Int word = half == 0 ? words[vector] : hn::ShiftRight<4>(words[vector]);
          return kBits == 4 ? hn::And(word, hn::Set(Ints(), 0x0F0F0F0F)) : word;
        };
        const auto steps = [&](int row, int half) CORTEN_INLINE_LAMBDA {
          return hn::BitCast(Ints(), splat_word(a[row] + at + half));
        };
        if constexpr (kIsSmall) {
          for_each_sum(sums, [&](Int& sum, int row, int vector) CORTEN_INLINE_LAMBDA {
            sum = SmallBytes::add(hn::Add(SmallBytes::pairs(codes(vector, 0), steps(row, 0)),
                                          SmallBytes::pairs(codes(vector, 1), steps(row, 1))),
                                  sum);
          });
        } else {
          unrolled<8 / kBits>([&](int half) CORTEN_INLINE_LAMBDA {
            for_each_sum(sums, [&](Int& sum, int row, int vector) CORTEN_INLINE_LAMBDA {
              sum = Bytes::add(codes(vector, half), steps(row, half), sum);
            });
          });
        }
      }
      unrolled<kVectors>([&](int vector) CORTEN_INLINE_LAMBDA {
        const Float scale = columns.scales(block, vector);
        const Float zero = hn::Sub(columns.zeros(block, vector), splat(Bytes::kTaken));
        unrolled<kHeight>([&](int row) CORTEN_INLINE_LAMBDA {
          float* total = &totals[row * kStoredCols + vector * kLanes];
          const Float sum =
              hn::NegMulAdd(zero, splat(a[row][head + 1]), hn::ConvertTo(kTag, sums[row][vector]));
          hn::Store(hn::MulAdd(sum, hn::Mul(scale, splat(a[row][head])), hn::Load(kTag, total)),
                    kTag, total);
        });
      });
    }
    store_edge(args, tile, kHeight, totals.data());
  }

  template <int kHeight, int kVectors>
  static void multiply_each(const GemmArgs& args, const Tile& first) {
    for (Tile tile = first; tile.count > 0; --tile.count, tile.row += kHeight) {
      multiply<kHeight, kVectors>(args, tile);
    }
  }
  template <int kHeight, int kVectors>
  static constexpr TileFn* kTile = multiply_each<kHeight, kVectors>;
};

template <class Bytes>
HWY_INLINE void multiply_quantized(const GemmArgs& args) {
  args.blocks->bits == 4 ? run_tiles<QuantizedTiles<Bytes, 4>>(args)
                         : run_tiles<QuantizedTiles<Bytes, 8>>(args);
}
void dot_bytes(const GemmArgs& args) { multiply_quantized<DottedBytes>(args); }
void widen_bytes(const GemmArgs& args) { multiply_quantized<WidenedBytes>(args); }

void quantize_blocks(const WeightBlocks& shared_blocks, const float* in, float* out) {
  const WeightBlocks blocks = shared_blocks;
  const hn::Full128<float> d;
  const hn::Full128<int32_t> ints;
  const hn::Full128<int16_t> halves;
  const hn::Full64<int8_t> bytes;
  for (int64_t block = 0; block < blocks.count;
       ++block, in += blocks.size, out += blocks.quantized_words()) {
    Float largest = splat(0);
    auto is_finite = hn::Eq(largest, largest);
    for_vectors(0, blocks.size, [&](int64_t at, auto access) CORTEN_INLINE_LAMBDA {
      const Float x = access.load(kTag, in + at);
      largest = hn::Max(largest, hn::Abs(x));
      is_finite = hn::And(is_finite, hn::IsFinite(x));
    });
    const float factor = 127 / HWY_MAX(hn::ReduceMax(kTag, largest), 1e-30F);
    auto sum = hn::Zero(ints);
    for (int64_t at = 0; at < blocks.size; at += 8) {
      const auto first = hn::NearestInt(hn::Mul(hn::LoadU(d, in + at), hn::Set(d, factor)));
      const auto second = hn::NearestInt(hn::Mul(hn::LoadU(d, in + at + 4), hn::Set(d, factor)));
      sum = hn::Add(sum, hn::Add(first, second));
      const auto codes = blocks.bits == 8
                             ? hn::OrderedDemote2To(halves, first, second)
                             : hn::OrderedDemote2To(halves, hn::ConcatEven(ints, second, first),
                                                    hn::ConcatOdd(ints, second, first));
      hn::StoreU(hn::DemoteTo(bytes, codes), bytes,
                 reinterpret_cast<int8_t*>(out + WeightBlocks::kHeadWords) + at);
    }
    out[0] = hn::AllTrue(kTag, is_finite) ? 1 / factor : std::numeric_limits<float>::quiet_NaN();
    out[1] = static_cast<float>(hn::ReduceSum(ints, sum));
  }
}

}  // namespace
}  // namespace corten::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace corten::kernels {

const Variants<QuantizeBlocksFn> kQuantizeBlocks =
    CORTEN_VARIANTS(quantize_blocks_plain, quantize_blocks);
const Variants<GemmFn> kBlockGemm = CORTEN_VARIANTS(block_gemm_plain, multiply_floats);
const Variants<GemmFn> kQuantizedBlockGemm =
    CORTEN_VARIANTS(quantized_block_gemm_plain, widen_bytes);
const Variants<GemmFn> kQuantizedBlockDotGemm =
    CORTEN_VARIANTS(quantized_block_gemm_plain, dot_bytes);

}  // namespace corten::kernels
#endif
