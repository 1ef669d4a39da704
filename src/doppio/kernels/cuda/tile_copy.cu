#include <cuda_pipeline.h>

#include "doppio/kernels/cuda/grid.cuh"
#include "doppio/kernels/cuda/tile_plan.h"
#include "doppio/kernels/words.h"

namespace doppio::kernels {
namespace {

/// A block's shared memory: the tile, then the offsets that are the same for every tile.
struct SharedLayout {
  DOPPIO_HD explicit SharedLayout(const TilePlan& plan)
      : columns(plan.tile_bytes),
        src_rows(columns + (plan.dst.columns.count * 2 + 15) / 16 * 16),
        dst_rows(src_rows + plan.src.rows.count * 8),
        dst_rows_shared(dst_rows + plan.dst.rows.count * 8),
        end(dst_rows_shared + plan.dst.rows.count * 2) {}

  uint32_t columns, src_rows, dst_rows, dst_rows_shared, end;
};

template <class T>
__device__ void load_tile(const TilePlan& plan, std::byte* tile, const std::byte* src, const int64_t* rows) {
  const uint32_t packets = plan.src.rows.count * plan.src.packets_per_row.value();
  const auto source = [&](uint32_t packet) {
    const uint32_t column = plan.src.packets_per_row.divide(packet);
    return reinterpret_cast<const T*>(src + rows[packet]) + column;
  };
  const auto place = [&](uint32_t packet) { return reinterpret_cast<T*>(tile + plan.swizzle(packet * sizeof(T))); };
  if constexpr (sizeof(T) >= 4) {
#pragma unroll 4
    for (uint32_t i = threadIdx.x; i < packets; i += kBlockThreads)
      __pipeline_memcpy_async(place(i), source(i), sizeof(T));
    __pipeline_commit();
    __pipeline_wait_prior(0);
  } else {
    constexpr int kInFlight = 8;
    for (uint32_t i = threadIdx.x; i < packets; i += kBlockThreads * kInFlight) {
      T values[kInFlight];
#pragma unroll
      for (int u = 0; u < kInFlight; ++u) values[u] = *source(min(i + u * kBlockThreads, packets - 1));
#pragma unroll
      for (int u = 0; u < kInFlight; ++u) {
        if (i + u * kBlockThreads < packets) *place(i + u * kBlockThreads) = values[u];
      }
    }
  }
}

template <class T, int Lanes>
__global__ void __launch_bounds__(kBlockThreads) tile_kernel(const __grid_constant__ TilePlan plan) {
  extern __shared__ __align__(128) std::byte tile[];
  const SharedLayout layout(plan);
  auto* columns = reinterpret_cast<uint16_t*>(tile + layout.columns);
  auto* src_rows = reinterpret_cast<int64_t*>(tile + layout.src_rows);
  auto* dst_rows = reinterpret_cast<int64_t*>(tile + layout.dst_rows);
  auto* dst_rows_shared = reinterpret_cast<uint16_t*>(tile + layout.dst_rows_shared);
  for (uint32_t i = threadIdx.x; i < plan.src.rows.count; i += kBlockThreads)
    src_rows[i] = plan.src.rows.locate(i).global;
  for (uint32_t i = threadIdx.x; i < plan.dst.columns.count; i += kBlockThreads)
    columns[i] = plan.dst.columns.locate(i).shared;
  for (uint32_t i = threadIdx.x; i < plan.dst.rows.count; i += kBlockThreads) {
    const TileAxes::Offsets offsets = plan.dst.rows.locate(i);
    dst_rows[i] = offsets.global;
    dst_rows_shared[i] = offsets.shared;
  }

  const uint32_t packets = plan.dst.rows.count * plan.dst.packets_per_row.value();
  for (uint32_t index = blockIdx.x; index < plan.tiles; index += gridDim.x) {
    int64_t to, from;
    plan.locate(index, to, from);
    const std::byte* src = plan.src.data + from;
    __syncthreads();
    switch (plan.src.packet_bytes) {
      case 16: load_tile<uint4>(plan, tile, src, src_rows); break;
      case 8: load_tile<uint64_t>(plan, tile, src, src_rows); break;
      case 4: load_tile<uint32_t>(plan, tile, src, src_rows); break;
      default:
        plan.src.packet_bytes == 2 ? load_tile<uint16_t>(plan, tile, src, src_rows)
                                   : load_tile<uint8_t>(plan, tile, src, src_rows);
    }
    __syncthreads();
#pragma unroll(Lanes >= 8 ? 1 : 4)
    for (uint32_t i = threadIdx.x; i < packets; i += kBlockThreads) {
      uint32_t row = i;
      const uint32_t column = plan.dst.packets_per_row.divide(row);
      const uint32_t base = dst_rows_shared[row];
      const auto offsets = reinterpret_cast<const Packet<uint16_t, Lanes>*>(columns)[column];
      Packet<T, Lanes> packet;
#pragma unroll
      for (int lane = 0; lane < Lanes; ++lane) {
        packet.lanes[lane] = *reinterpret_cast<const T*>(tile + plan.swizzle(base + offsets.lanes[lane]));
      }
      reinterpret_cast<Packet<T, Lanes>*>(plan.dst.data + to + dst_rows[row])[column] = packet;
    }
  }
}

}  // namespace

void copy_tiles(Cuda on, const TilePlan& plan) {
  // A block per tile balances best, unless the tables are large enough to need several tiles to pay for them.
  constexpr int64_t kTileBytesPerEntry = 16;
  constexpr int64_t kResidentBlocks = 8;
  const int64_t entries = plan.dst.columns.count + plan.dst.rows.count + plan.src.rows.count;
  const int64_t filling = kResidentBlocks * cuda::multiprocessors(on.stream().device().index);
  const int64_t blocks = std::max(plan.tiles / ceil_div(entries * kTileBytesPerEntry, plan.tile_bytes), filling);
  const Grid grid{std::min<int64_t>(blocks, plan.tiles), kBlockThreads, SharedLayout(plan).end};
  dispatch_word(plan.width, [&]<class T>() {
    dispatch_word(plan.dst.packet_bytes, [&]<class Whole>() {
      if constexpr (sizeof(Whole) >= sizeof(T)) start(on, grid, tile_kernel<T, sizeof(Whole) / sizeof(T)>, plan);
    });
  });
}

}  // namespace doppio::kernels
