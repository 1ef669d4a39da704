#pragma once

#include "doppio/kernels/cuda/divisor.h"
#include "doppio/kernels/cuda/grid.cuh"
#include "doppio/kernels/row_move.h"

namespace doppio::kernels {
namespace detail {

inline constexpr int kWordsPerThread = 4;

template <class T, class F>
__global__ void __launch_bounds__(kBlockThreads)
    move_rows_kernel(const __grid_constant__ F plan, int64_t first_row, int64_t first_column, Divisor columns, uint32_t words) {
  T* targets[kWordsPerThread];
  T values[kWordsPerThread];
#pragma unroll
  for (int u = 0; u < kWordsPerThread; ++u) {
    const uint32_t word = (blockIdx.x * kWordsPerThread + u) * kBlockThreads + threadIdx.x;
    uint32_t row = min(word, words - 1);
    const int64_t column = first_column + columns.divide(row);
    const RowMove<T> move = plan(first_row + row);
    targets[u] = word < words && move.dst != nullptr ? move.dst + column : nullptr;
    values[u] = targets[u] != nullptr && column >= move.begin && column < move.end ? move.src[column - move.begin] : T{};
  }
#pragma unroll
  for (int u = 0; u < kWordsPerThread; ++u) {
    if (targets[u] != nullptr) *targets[u] = values[u];
  }
}

}  // namespace detail

template <class T, class F>
void move_rows(Cuda on, int64_t rows, int64_t width, const F& plan) {
  constexpr int64_t kMaxWords = int64_t{1} << 30;
  for (int64_t column = 0; column < width; column += kMaxWords) {
    const int64_t columns = std::min(kMaxWords, width - column);
    for (int64_t row = 0; row < rows; row += kMaxWords / columns) {
      const int64_t words = std::min(kMaxWords / columns, rows - row) * columns;
      start(on, {ceil_div(words, kBlockThreads * detail::kWordsPerThread)}, detail::move_rows_kernel<T, F>, plan, row, column, Divisor(columns), static_cast<uint32_t>(words));
    }
  }
}

}  // namespace doppio::kernels
