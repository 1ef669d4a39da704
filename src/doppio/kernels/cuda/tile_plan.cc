#include "doppio/kernels/cuda/tile_plan.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>

#include "doppio/base/integers.h"

namespace doppio::kernels {
namespace {

constexpr int kDst = 0;
constexpr int kSrc = 1;
constexpr int64_t kPacket = 16;
constexpr int64_t kSector = 32;
constexpr int64_t kMinElements = 8192;
constexpr int64_t kLongRun = 256;
constexpr int64_t kTileBytes = 24 * kKiB;
/// What starting a row costs, as the bytes that could be moved meanwhile.
constexpr int64_t kRowOverhead = 16;
// These bound the offset tables, which share the block's memory with the tile.
constexpr int64_t kMaxRows = 512;
constexpr int64_t kMaxColumns = 4096;

/// The dimensions that continue one another in an operand's memory, innermost first.
Dims contiguous_chain(const Loop& loop, int operand) {
  Dims chain;
  int64_t next_stride = loop.widths[operand];
  for (int i = 0; i < loop.rank; ++i) {
    if (loop.dims[i].strides[operand] != next_stride) continue;
    chain.push_back(i);
    next_stride *= loop.dims[i].size;
    i = -1;
  }
  return chain;
}

class Planner {
 public:
  explicit Planner(const Loop& loop)
      : loop_(loop),
        width_(loop.widths[0]),
        chains_{contiguous_chain(loop, kDst), contiguous_chain(loop, kSrc)},
        extents_(Dims::filled(loop.rank, 1)) {}

  std::optional<TilePlan> plan() {
    // A small tensor gets small tiles, so that there are enough for every multiprocessor.
    const int64_t budget = std::clamp(loop_.count() * width_ / 256, 4 * kKiB, kTileBytes);
    for (bool grew = true; grew;) {
      const int shorter = run(kSrc) < run(kDst) ? kSrc : kDst;
      grew = grow(shorter, budget) || grow(1 - shorter, budget);
    }
    for (int i = 0; i < loop_.rank; ++i) refine(i, budget + budget / 4);
    if (extents_.product() * width_ < kKiB) return std::nullopt;
    return describe();
  }

 private:
  /// The chain's dimensions that make up one row: the whole ones, and the first that is cut.
  Dims row_dimensions(int operand) const {
    Dims dims;
    for (const int64_t i : chains_[operand]) {
      dims.push_back(i);
      if (extents_[i] < loop_.dims[i].size) break;
    }
    return dims;
  }

  int64_t run(int operand) const {
    int64_t elements = 1;
    for (const int64_t i : row_dimensions(operand)) elements *= extents_[i];
    return elements;
  }

  bool fits(int64_t budget) const {
    const int64_t elements = extents_.product();
    const auto used = std::ranges::count_if(extents_, [](int64_t extent) { return extent > 1; });
    return elements * width_ <= budget && used <= TileAxes::kMaxAxes && run(kDst) <= kMaxColumns &&
           elements / std::min(run(kDst), run(kSrc)) <= kMaxRows;
  }

  /// Doubles the rows of one side, if there is room.
  bool grow(int operand, int64_t budget) {
    const int64_t i = row_dimensions(operand).back();
    const int64_t before = extents_[i];
    const int64_t size = loop_.dims[i].size;
    if (before == size) return false;
    for (const int64_t extent : {size <= 3 * before ? size : 2 * before, std::min(size, 2 * before)}) {
      extents_[i] = extent;
      if (fits(budget)) return true;
    }
    extents_[i] = before;
    return false;
  }

  /// Tries extents around the present one. Long rows suit memory, but the last tile repeats work unless they divide
  /// evenly.
  void refine(int i, int64_t budget) {
    const Loop::Dimension& dim = loop_.dims[i];
    const int64_t start = extents_[i];
    if (start == 1 || start == dim.size) return;
    const int64_t unit = std::gcd(dim.strides[kDst], dim.strides[kSrc]);
    const int64_t step = std::max(kPacket / std::gcd(kPacket, unit), start / 16);
    const int64_t shortest_stride =
        dim.strides[kSrc] == 0 ? dim.strides[kDst] : std::min(dim.strides[kDst], std::abs(dim.strides[kSrc]));
    std::pair<double, int64_t> best{INFINITY, start};
    for (int64_t extent = round_up(start / 2, step); extent < 2 * start + step; extent += step) {
      extents_[i] = std::min(extent, dim.size);
      const int64_t row = extents_[i] * shortest_stride;
      const int64_t overhead = kRowOverhead * (row % kSector == 0 ? 1 : 2);
      const double cost =
          static_cast<double>(round_up(dim.size, extents_[i]) * (row + overhead)) / static_cast<double>(row);
      if (cost < best.first && fits(budget)) best = {cost, extents_[i]};
    }
    extents_[i] = best.second;
  }

  TileSide describe_side(int operand, const Dims& order, const Dims& shared_strides) const {
    TileSide side{.data = loop_.data[operand], .rows = {}, .columns = {}, .packet_bytes = 0, .packets_per_row = {}};
    const Dims in_row = row_dimensions(operand);
    int64_t alignment = kPacket | address_of(side.data) | run(operand) * width_;
    for (const int64_t i : order) {
      const int64_t stride = loop_.dims[i].strides[operand];
      const bool is_column = std::ranges::contains(in_row, i);
      alignment |= is_column ? (i == in_row.back() ? stride * loop_.dims[i].size : 0) : stride;
      if (extents_[i] == 1) continue;
      TileAxes& axes = is_column ? side.columns : side.rows;
      axes.axes[axes.rank++] = {Divisor(extents_[i]), {stride, static_cast<uint32_t>(shared_strides[i])}};
      axes.count *= extents_[i];
    }
    side.packet_bytes = alignment & -alignment;
    side.packets_per_row = Divisor(run(operand) * width_ / side.packet_bytes);
    return side;
  }

  /// One side's row dimensions, then the other's, then the rest.
  Dims order_for(int operand) const {
    Dims order = row_dimensions(operand);
    for (const Dims& more : {row_dimensions(1 - operand), Dims::iota(loop_.rank)}) {
      for (const int64_t i : more) {
        if (!std::ranges::contains(order, i)) order.push_back(i);
      }
    }
    return order;
  }

  std::optional<TilePlan> describe() const {
    Dims shared_strides = extents_;
    int64_t bytes = width_;
    for (const int64_t i : order_for(kSrc)) {
      shared_strides[i] = bytes;
      bytes *= extents_[i];
    }
    TilePlan plan{};
    plan.dst = describe_side(kDst, order_for(kDst), shared_strides);
    plan.src = describe_side(kSrc, order_for(kSrc), shared_strides);
    plan.width = width_;
    plan.tile_bytes = round_up(bytes, 128);
    plan.swizzle_shift = least_conflicting_shift(plan);

    int64_t tiles = 1;
    for (int i = 0; i < loop_.rank; ++i) {
      const Loop::Dimension& dim = loop_.dims[i];
      if (extents_[i] == dim.size) continue;
      tiles *= ceil_div(dim.size, extents_[i]);
      if (tiles >= INT32_MAX / 2) return std::nullopt;
      plan.grid[plan.rank++] = {Divisor(ceil_div(dim.size, extents_[i])), static_cast<uint32_t>(extents_[i]),
                                dim.size - extents_[i], dim.strides[kDst], dim.strides[kSrc]};
    }
    plan.tiles = tiles;
    return plan;
  }

  /// Tries each swizzle on the first reads of one warp.
  static uint32_t least_conflicting_shift(TilePlan plan) {
    constexpr uint32_t kBanks = 32;
    uint32_t offsets[kBanks];
    for (uint32_t lane = 0; lane < kBanks; ++lane) {
      uint32_t row = lane;
      const uint32_t column = plan.dst.packets_per_row.divide(row) * (plan.dst.packet_bytes / plan.width);
      offsets[lane] = plan.dst.rows.locate(row).shared + plan.dst.columns.locate(column).shared;
    }
    std::pair<int, uint32_t> best{kBanks + 1, 0};
    for (plan.swizzle_shift = 3; plan.swizzle_shift <= 10; ++plan.swizzle_shift) {
      uint64_t lines[kBanks] = {};  // per bank, a hashed set of the 128-byte lines that are read
      for (const uint32_t offset : offsets)
        lines[plan.swizzle(offset) / 4 % kBanks] |= uint64_t{1} << offset / 128 % 61;
      int conflicts = 0;
      for (const uint64_t set : lines) conflicts = std::max(conflicts, std::popcount(set));
      best = std::min(best, {conflicts, plan.swizzle_shift});
    }
    return best.second;
  }

  const Loop& loop_;
  int64_t width_;
  Dims chains_[2];
  Dims extents_;
};

}  // namespace

bool wants_tiles(const Loop& loop) {
  if (loop.rank < 2 || loop.count() < kMinElements || !loop.is_dense(kDst)) return false;
  const int64_t run = loop.is_dense(kSrc) ? loop.dims[0].size : 1;
  return run * loop.widths[kSrc] < kLongRun && contiguous_chain(loop, kSrc).size() > (loop.is_dense(kSrc) ? 1 : 0);
}

std::optional<TilePlan> plan_tiles(Loop loop) {
  if (!wants_tiles(loop)) return std::nullopt;
  loop.widen_elements(kPacket);
  if (!loop.is_dense(kDst)) return std::nullopt;
  return Planner(loop).plan();
}

}  // namespace doppio::kernels
