// Every kernel and map routine. Programs name them by number; nothing refers to them but a table,
// so an ahead-of-time link keeps only those that its own table lists.
#pragma once

#include <array>
#include <string_view>

#include "base/operations.h"
#include "kernels/kernel.h"

// X(enumerator, name). The operands and parameters of each are described where it is defined.
#define CORTEN_KERNELS(X)              \
  X(kCopy, copy)                       \
  X(kLiteral, literal)                 \
  X(kIota, iota)                       \
  X(kMap, map)                         \
  X(kGather, gather)                   \
  X(kScatter, scatter)                 \
  X(kTopK, top_k)                      \
  X(kSuppress, suppress)               \
  X(kAccumulate, accumulate)           \
  X(kNonZero, nonzero)                 \
  X(kReduce, reduce)                   \
  X(kSoftmax, softmax)                 \
  X(kNorm, norm)                       \
  X(kBlockMoments, block_moments)      \
  X(kGroupMoments, group_moments)      \
  X(kFourier, fourier)                 \
  X(kRange, range)                     \
  X(kMatMul, matmul)                   \
  X(kWideMatMul, wide_matmul)          \
  X(kPairedMatMul, paired_matmul)      \
  X(kNarrowMatMul, narrow_matmul)      \
  X(kBlockMatMul, block_matmul)        \
  X(kQuantizeBlocks, quantize_blocks)  \
  X(kNarrowConv, narrow_conv)          \
  X(kConv, conv)                       \
  X(kWinograd, winograd_conv)          \
  X(kFewOutputs, few_outputs_conv)     \
  X(kDepthwise, depthwise_conv)        \
  X(kPool, pool)                       \
  X(kConvDepthwise, conv_depthwise)    \
  X(kConvPool, conv_pool)              \
  X(kPlanarConv, planar_conv)          \
  X(kPlanarPool, planar_pool)          \
  X(kAttention, attention)             \
  X(kBlend, blend)                     \
  X(kAxisWinograd, axis_winograd_conv) \
  X(kAxisWinogradPool, axis_winograd_conv_pool)

// C names, because ahead-of-time object files refer to them.
extern "C" {
#define CORTEN_DECLARE(enumerator, name) extern const corten::kernels::Kernel corten_kernel_##name;
CORTEN_KERNELS(CORTEN_DECLARE)
#undef CORTEN_DECLARE
#define CORTEN_DECLARE(enumerator, name, operands, smooth) \
  extern const corten::kernels::MapRoutine corten_map_##name;
CORTEN_MAP_OPS(CORTEN_DECLARE)
#undef CORTEN_DECLARE
}

#define CORTEN_DEFINE_KERNEL(name, Plan)               \
  const corten::kernels::Kernel corten_kernel_##name = \
      corten::kernels::make_kernel<corten::kernels::Plan>()

namespace corten::kernels {

enum class KernelId : int64_t {
#define CORTEN_ENUMERATOR(enumerator, name) enumerator,
  CORTEN_KERNELS(CORTEN_ENUMERATOR)
#undef CORTEN_ENUMERATOR
};

inline constexpr std::array kKernelNames = {
#define CORTEN_NAME(enumerator, name) std::string_view(#name),
    CORTEN_KERNELS(CORTEN_NAME)
#undef CORTEN_NAME
};

// Null entries are not linked.
struct Catalog {
  std::array<const Kernel*, kKernelNames.size()> kernels;
  std::array<const MapRoutine*, kMapOps.size()> map_routines;
};

const Catalog& full_catalog();

}  // namespace corten::kernels
