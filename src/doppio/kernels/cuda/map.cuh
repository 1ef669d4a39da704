#pragma once

#include <utility>

#include "doppio/kernels/cuda/divisor.h"
#include "doppio/kernels/cuda/grid.cuh"
#include "doppio/kernels/loop.h"

namespace doppio::kernels {
namespace detail {

/// A Loop for the device. An item is `lanes` neighbours along the innermost dimension.
template <int Operands>
struct Indexer {
  Indexer(const Loop& loop, int lanes) : items(static_cast<uint32_t>(loop.count() / lanes)), rank(loop.rank) {
    std::copy_n(loop.data, Operands, data);
    for (int i = 0; i < rank; ++i) {
      const int step = i == 0 ? lanes : 1;
      dims[i].size = Divisor(loop.dims[i].size / step);
      for (int k = 0; k < Operands; ++k) dims[i].strides[k] = loop.dims[i].strides[k] * step;
    }
  }

  /// The addresses of `Count` items, a block apart. Those past the end get the last item's.
  template <int Count>
  __device__ void locate(uint32_t first, std::byte* (&at)[Count][Operands]) const {
    uint32_t rest[Count];
#pragma unroll
    for (int u = 0; u < Count; ++u) {
      rest[u] = min(first + u * kBlockThreads, items - 1);
      for (int k = 0; k < Operands; ++k) at[u][k] = data[k];
    }
#pragma unroll 1
    for (int i = 0; i < rank; ++i) {
#pragma unroll
      for (int u = 0; u < Count; ++u) {
        const uint32_t index = i + 1 < rank ? dims[i].size.divide(rest[u]) : rest[u];
        for (int k = 0; k < Operands; ++k) at[u][k] += index * dims[i].strides[k];
      }
    }
  }

  uint32_t items;
  int rank;
  std::byte* data[Operands];
  struct {
    Divisor size;
    int64_t strides[Operands];
  } dims[kMaxDims];
};

template <class T, int Lanes>
__device__ Packet<T, Lanes> load(const std::byte* address, bool broadcast) {
  if (Lanes == 1 || !broadcast) return *reinterpret_cast<const Packet<T, Lanes>*>(address);
  Packet<T, Lanes> packet;
  const T value = *reinterpret_cast<const T*>(address);
  for (T& lane : packet.lanes) lane = value;
  return packet;
}

template <int Lanes, class Out, class... In>
struct MapShape {
  static constexpr int kOperands = sizeof...(In) + 1;
  /// Items per thread: enough loads in flight to hide the latency of memory.
  static constexpr size_t kLoadedBytes = Lanes * (sizeof(In) + ... + 0);
  static constexpr int kUnroll = kLoadedBytes >= 32              ? 1
                                 : kLoadedBytes >= 16            ? 2
                                 : kLoadedBytes > 4 || Lanes > 1 ? 4
                                                                 : 8;

  template <class F, size_t... I>
  __device__ static void run(const F& functor, const Indexer<kOperands>& indexer, std::index_sequence<I...>) {
    const uint32_t first = blockIdx.x * (kBlockThreads * kUnroll) + threadIdx.x;
    if (first >= indexer.items) return;
    std::byte* at[kUnroll][kOperands];
    indexer.locate(first, at);
    Packet<Out, Lanes> results[kUnroll];
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      results[u] = apply(functor, load<In, Lanes>(at[u][I + 1], indexer.dims[0].strides[I + 1] == 0)...);
    }
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      if (first + u * kBlockThreads < indexer.items) *reinterpret_cast<Packet<Out, Lanes>*>(at[u][0]) = results[u];
    }
  }

  template <class F>
  __device__ static Packet<Out, Lanes> apply(const F& functor, const Packet<In, Lanes>&... in) {
    Packet<Out, Lanes> out;
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) out.lanes[lane] = convert<Out>(functor(widen(in.lanes[lane])...));
    return out;
  }
};

template <class Shape, class F>
__global__ void __launch_bounds__(kBlockThreads)
    map_kernel(const __grid_constant__ F functor, const __grid_constant__ Indexer<Shape::kOperands> indexer) {
  Shape::run(functor, indexer, std::make_index_sequence<Shape::kOperands - 1>{});
}

template <int Lanes, class Out, class... In, class F>
void start_map(Cuda on, const F& functor, const Loop& whole) {
  using Shape = MapShape<Lanes, Out, In...>;
  whole.split(int64_t{1} << 30, [&](const Loop& loop) {
    if (loop.count() == 0) return;
    const Indexer<Shape::kOperands> indexer(loop, Lanes);
    start(on, {ceil_div(indexer.items, kBlockThreads * Shape::kUnroll)}, map_kernel<Shape, F>, functor, indexer);
  });
}

/// Whether every operand can move in aligned packets, or is broadcast along them.
inline bool moves_in_packets(const Loop& loop, int64_t lanes) {
  for (int k = 0; k < loop.operands; ++k) {
    const int64_t bytes = lanes * loop.widths[k];
    if (loop.dims[0].strides[k] != 0 && !(loop.is_dense(k) && loop.alignment(k, bytes) == bytes)) return false;
  }
  return true;
}

template <class Out, class... In, class F>
void map_loop(Cuda on, const F& functor, const Loop& loop) {
  constexpr int kLanes = 16 / std::max({sizeof(Out), sizeof(In)...});
  constexpr int64_t kWorthTwoLaunches = 1 << 20;
  const int64_t tail = loop.dims[0].size % kLanes;
  const bool split = loop.rank == 1 && loop.count() >= kWorthTwoLaunches;
  if ((tail != 0 && !split) || !moves_in_packets(loop, kLanes)) return start_map<1, Out, In...>(on, functor, loop);
  if (tail == 0) return start_map<kLanes, Out, In...>(on, functor, loop);
  start_map<kLanes, Out, In...>(on, functor, loop.part(0, 0, loop.count() - tail));
  start_map<1, Out, In...>(on, functor, loop.part(0, loop.count() - tail, tail));
}

}  // namespace detail

template <class Out, class... In, class F, class... Views>
void map(Cuda on, const F& functor, const View& out, const Views&... in) {
  static_assert(sizeof...(In) == sizeof...(Views) && sizeof...(In) < kMaxOperands);
  detail::map_loop<Out, In...>(on, functor, Loop({&out, &in...}));
}

}  // namespace doppio::kernels
