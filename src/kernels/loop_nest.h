// Walking several strided operands together.
#pragma once

#include <algorithm>
#include <cstdlib>

#include "kernels/kernel.h"

namespace corten::kernels {

// Nested loops, outermost first. Loops of one turn are dropped, and neighbours that every operand
// walks as one are merged.
template <int kOperands>
class LoopNest {
 public:
  using Offsets = std::array<int64_t, kOperands>;

  struct Loop {
    int64_t count = 1;
    Offsets strides{};
  };

  LoopNest() = default;

  // Over the first `axes` axes, which all of `views` have alike.
  LoopNest(std::span<const View> views, int axes) {
    expect(views.size() <= kOperands);
    for (int axis = 0; axis < axes; ++axis) {
      Loop loop{.count = views[0].dims[axis]};
      for (size_t operand = 0; operand < views.size(); ++operand) {
        expect(axis < views[operand].rank && views[operand].dims[axis] == loop.count);
        loop.strides[operand] = views[operand].strides[axis];
      }
      add_inner(loop);
    }
  }

  int depth() const { return depth_; }
  const Loop& loop(int level) const { return loops_[level]; }
  Loop innermost() const { return depth_ > 0 ? loops_[depth_ - 1] : Loop(); }

  int64_t count() const {
    int64_t product = 1;
    for (int level = 0; level < depth_; ++level) product *= loops_[level].count;
    return product;
  }

  // Removes a loop and returns it; one of a single turn if there is none.
  Loop take(int level) {
    if (level < 0) return {};
    const Loop taken = loops_[level];
    std::copy(loops_.begin() + level + 1, loops_.begin() + depth_, loops_.begin() + level);
    --depth_;
    return taken;
  }
  Loop take_innermost() { return take(depth_ - 1); }

  // Where each operand is at turn `index` of the whole nest.
  Offsets offsets(int64_t index) const {
    Offsets result{};
    for (int level = depth_ - 1; level >= 0 && index > 0; --level) {
      const Loop& loop = loops_[level];
      const int64_t turn = index % loop.count;
      index /= loop.count;
      for (int operand = 0; operand < kOperands; ++operand) {
        result[operand] += turn * loop.strides[operand];
      }
    }
    return result;
  }

 private:
  void add_inner(const Loop& loop) {
    if (loop.count == 1) return;
    const auto continues = [&](int64_t outer, int64_t inner) {
      return outer == inner * loop.count;
    };
    if (depth_ > 0 && std::ranges::equal(loops_[depth_ - 1].strides, loop.strides, continues)) {
      loops_[depth_ - 1] = {loops_[depth_ - 1].count * loop.count, loop.strides};
    } else {
      loops_[depth_++] = loop;
    }
  }

  int depth_ = 0;
  std::array<Loop, kMaxAxes> loops_;
};

// Cuts operands of one shape into rectangles, which are the units of an elementwise kernel.
template <int kOperands>
class Tiling {
 public:
  using Loop = typename LoopNest<kOperands>::Loop;

  struct Tile {
    typename LoopNest<kOperands>::Offsets offsets;
    int64_t rows;
    int64_t cols;
  };

  explicit Tiling(std::span<const View> views) : outer_(views, views[0].rank) {
    constexpr int64_t kTileElements = 8192;
    constexpr int64_t kTransposedCols = 64;  // so that the lines of the rows being read stay in L1
    cols_ = outer_.take_innermost();
    const int transposed = find_transposed_loop();
    rows_ = outer_.take(with_enough_rows(transposed >= 0 ? transposed : outer_.depth() - 1));
    tile_cols_ = std::min(cols_.count, transposed >= 0 ? kTransposedCols : kTileElements);
    tile_rows_ = kTileElements / tile_cols_;
    col_tiles_ = ceil_div(cols_.count, tile_cols_);
    row_tiles_ = ceil_div(rows_.count, tile_rows_);
  }

  const Loop& rows() const { return rows_; }
  const Loop& cols() const { return cols_; }
  int64_t count() const { return outer_.count() * row_tiles_ * col_tiles_; }

  Tile operator[](int64_t index) const {
    const int64_t col = index % col_tiles_ * tile_cols_;
    const int64_t row = index / col_tiles_ % row_tiles_ * tile_rows_;
    Tile tile{outer_.offsets(index / col_tiles_ / row_tiles_),
              std::min(tile_rows_, rows_.count - row), std::min(tile_cols_, cols_.count - col)};
    for (int operand = 0; operand < kOperands; ++operand) {
      tile.offsets[operand] += row * rows_.strides[operand] + col * cols_.strides[operand];
    }
    return tile;
  }

 private:
  // A tile of a few elements would be all overhead, so it takes a longer loop if there is one.
  int with_enough_rows(int level) const {
    constexpr int64_t kFewestElements = 32;
    for (int other = outer_.depth() - 1;
         other >= 0 && outer_.loop(level).count * cols_.count < kFewestElements; --other) {
      if (outer_.loop(other).count > outer_.loop(level).count) level = other;
    }
    return level;
  }

  // A loop along which an operand is contiguous, when the columns jump through it; else -1.
  int find_transposed_loop() const {
    for (int operand = 0; operand < kOperands; ++operand) {
      if (std::abs(cols_.strides[operand]) <= 1) continue;
      for (int level = 0; level < outer_.depth(); ++level) {
        if (outer_.loop(level).strides[operand] == 1) return level;
      }
    }
    return -1;
  }

  LoopNest<kOperands> outer_;
  Loop rows_;
  Loop cols_;
  int64_t tile_rows_;
  int64_t tile_cols_;
  int64_t row_tiles_;
  int64_t col_tiles_;
};

}  // namespace corten::kernels
