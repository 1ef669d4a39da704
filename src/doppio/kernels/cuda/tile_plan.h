// A permutation on the GPU moves tiles through shared memory. A tile is a box over any number of dimensions,
// chosen so that both its reads and its writes are long contiguous rows.
#pragma once

#include <optional>

#include "doppio/kernels/cuda/divisor.h"
#include "doppio/kernels/launch.h"
#include "doppio/kernels/loop.h"

namespace doppio::kernels {

/// Some dimensions of a tile, numbered as one index.
struct TileAxes {
  static constexpr int kMaxAxes = 6;

  struct Offsets {
    int64_t global;
    uint32_t shared;
  };

  DOPPIO_HD Offsets locate(uint32_t index) const {
    Offsets sum{0, 0};
    for (int i = 0; i < rank; ++i) {
      const uint32_t position = axes[i].size.divide(index);
      sum.global += position * axes[i].stride.global;
      sum.shared += position * axes[i].stride.shared;
    }
    return sum;
  }

  int rank = 0;
  uint32_t count = 1;
  struct {
    Divisor size;
    Offsets stride;
  } axes[kMaxAxes];
};

/// How a tile lies in the source or the destination. Sizes and offsets count bytes.
struct TileSide {
  std::byte* data;
  TileAxes rows;
  TileAxes columns;
  uint32_t packet_bytes;
  Divisor packets_per_row;
};

struct TilePlan {
  /// The offsets of a tile in the destination and the source.
  DOPPIO_HD void locate(uint32_t tile, int64_t& to, int64_t& from) const {
    to = from = 0;
    for (int i = 0; i < rank; ++i) {
      // The last tile moves back to end at the edge. It rewrites some elements, and needs no bounds checks.
      const int64_t even = int64_t{grid[i].tiles.divide(tile)} * grid[i].extent;
      const int64_t start = even < grid[i].last_start ? even : grid[i].last_start;
      to += start * grid[i].dst_stride;
      from += start * grid[i].src_stride;
    }
  }

  /// Shared memory holds the source's rows one after another, with 16-byte groups shuffled within each 128 bytes
  /// so that threads reading down a column meet different banks.
  DOPPIO_HD uint32_t swizzle(uint32_t offset) const { return offset ^ (offset >> swizzle_shift & 0x70); }

  TileSide dst;
  TileSide src;
  uint32_t width;
  uint32_t tile_bytes;
  uint32_t swizzle_shift;
  uint32_t tiles;
  int rank;
  struct {
    Divisor tiles;
    uint32_t extent;
    int64_t last_start;
    int64_t dst_stride;
    int64_t src_stride;
  } grid[kMaxDims];
};

/// Whether walking the destination in order would read the source in scattered pieces.
bool wants_tiles(const Loop& loop);

/// For a loop over (dst, src) with equal widths. Empty where tiles would not pay.
std::optional<TilePlan> plan_tiles(Loop loop);

void copy_tiles(Cuda on, const TilePlan& plan);

}  // namespace doppio::kernels
