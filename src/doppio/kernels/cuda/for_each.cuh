#pragma once

#include <limits>

#include "doppio/kernels/cuda/grid.cuh"
#include "doppio/kernels/math.h"

namespace doppio::kernels {

/// Part of a warp, or a whole block. Its size is a power of two.
class ThreadTeam {
 public:
  __device__ explicit ThreadTeam(int size) : size_(size), member_(threadIdx.x & (size - 1)) {}

  template <class F>
  __device__ void each(int64_t count, const F& body) const {
    for (int64_t i = member_; i < count; i += size_) body(i);
  }

  template <class F>
  __device__ auto sum(int64_t count, const F& term) const {
    return reduce(count, decltype(term(0)){}, Plus{}, term);
  }

  template <class F>
  __device__ auto max(int64_t count, const F& term) const {
    return reduce(count, std::numeric_limits<decltype(term(0))>::lowest(), Larger{}, term);
  }

  template <class T>
  __device__ void copy(T* dst, const T* src, int64_t count) const {
    constexpr int kInFlight = sizeof(T) >= 16 ? 4 : 8;
    for (int64_t i = member_; i < count; i += kInFlight * size_) {
      T values[kInFlight];
#pragma unroll
      for (int u = 0; u < kInFlight; ++u) {
        if (i + u * size_ < count) values[u] = src[i + u * size_];
      }
#pragma unroll
      for (int u = 0; u < kInFlight; ++u) {
        if (i + u * size_ < count) dst[i + u * size_] = values[u];
      }
    }
  }

  template <class T>
  __device__ static void add_shared(T& total, T term) {
    using Native = std::conditional_t<std::is_same_v<T, int64_t>, unsigned long long, T>;
    atomicAdd(reinterpret_cast<Native*>(&total), static_cast<Native>(term));
  }

  template <class F>
  __device__ void once(const F& body) const {
    if (member_ == 0) body();
  }

  /// So many columns of a member share the search for each row, at the price of more registers.
  template <int Columns = 1, class T, class Combine, class Row, class Store>
  __device__ void fold(int64_t count, int64_t width, T identity, Combine combine, const Row& row,
                       const Store& store) const {
    if constexpr (Columns == 1) {
      for (int64_t j = member_; j < width; j += size_) {
        T total = identity;
#pragma unroll 8
        for (int64_t k = 0; k < count; ++k) total = combine(total, row(k)(j));
        store(j, total);
      }
    } else {
      for (int64_t j = member_; j < width; j += Columns * size_) {
        T totals[Columns];
        for (T& total : totals) total = identity;
#pragma unroll 2
        for (int64_t k = 0; k < count; ++k) {
          const auto term = row(k);
#pragma unroll
          for (int u = 0; u < Columns; ++u)
            totals[u] = combine(totals[u], term(j + u * size_ < width ? j + u * size_ : j));
        }
#pragma unroll
        for (int u = 0; u < Columns; ++u) {
          if (j + u * size_ < width) store(j + u * size_, totals[u]);
        }
      }
    }
  }

  template <class T, class Combine, class F>
  __device__ T reduce(int64_t count, T result, Combine combine, const F& term) const {
    constexpr int kInFlight = 8;
    int64_t i = member_;
    for (; i + (kInFlight - 1) * size_ < count; i += kInFlight * size_) {
#pragma unroll
      for (int u = 0; u < kInFlight; ++u) result = combine(result, term(i + u * size_));
    }
    for (; i < count; i += size_) result = combine(result, term(i));
    const int lanes = size_ < kWarp ? size_ : kWarp;
    const unsigned mask = ~0U >> (kWarp - lanes) << (threadIdx.x % kWarp & ~(lanes - 1));
    for (int gap = lanes / 2; gap > 0; gap /= 2) result = combine(result, __shfl_xor_sync(mask, result, gap));
    if (size_ <= kWarp) return result;

    __shared__ T by_warp[kWarp];
    __syncthreads();
    if (member_ % kWarp == 0) by_warp[member_ / kWarp] = result;
    __syncthreads();
    result = by_warp[0];
    for (int warp = 1; warp < size_ / kWarp; ++warp) result = combine(result, by_warp[warp]);
    return result;
  }

 private:
  static constexpr int kWarp = 32;

  int size_;
  int member_;
};

namespace detail {

inline constexpr int64_t kMaxBlocks = int64_t{1} << 30;

template <class F>
__global__ void index_kernel(const __grid_constant__ F body, int64_t count) {
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += step) body(i);
}

template <class F>
__global__ void row_kernel(const __grid_constant__ F body, int64_t rows, int team_size) {
  const int64_t teams = blockDim.x / team_size;
  for (int64_t row = blockIdx.x * teams + threadIdx.x / team_size; row < rows; row += gridDim.x * teams) {
    body(ThreadTeam(team_size), row);
  }
}

}  // namespace detail

template <class F>
void for_each(Cuda on, int64_t count, const F& body, int64_t /*cost*/ = 1) {
  start(on, {std::min(ceil_div(count, kBlockThreads), detail::kMaxBlocks)}, detail::index_kernel<F>, body, count);
}

template <class F>
void for_each_row(Cuda on, int64_t rows, int64_t width, const F& body) {
  // A block takes a row when the row is long, or when there are too few rows for warps to fill the GPU.
  const bool whole_block = width >= 2048 || (width >= kBlockThreads && rows < 2048);
  const auto lanes = static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(width, 1, 32))));
  const int team_size = whole_block ? kBlockThreads : lanes;
  const int64_t blocks = std::min(ceil_div(rows, kBlockThreads / team_size), detail::kMaxBlocks);
  start(on, {blocks}, detail::row_kernel<F>, body, rows, team_size);
}

template <class F>
void for_each_shared_row(Cuda on, int64_t rows, int64_t width, const F& body) {
  for_each_row(on, rows, width, body);
}

}  // namespace doppio::kernels
