#pragma once

#include "doppio/kernels/cuda/divisor.h"
#include "doppio/kernels/cuda/grid.cuh"
#include "doppio/kernels/row_move.h"

namespace doppio::kernels {
namespace detail {

/// A thread takes `Rows` pieces of rows. Of each it moves `Words` words, `Lanes` apart, and its neighbours the others.
/// Long rows thus share one plan among many words, and short ones keep several rows' loads in flight.
template <class T, int Rows, int Words, int Lanes, class F>
__global__ void __launch_bounds__(kBlockThreads)
    move_rows_kernel(const __grid_constant__ F plan, int64_t first_row, int64_t first_column, int32_t columns,
                     Divisor pieces_per_row, uint32_t pieces) {
  RowMove<T> moves[Rows];
  int32_t starts[Rows];
#pragma unroll
  for (int r = 0; r < Rows; ++r) {
    const uint32_t piece = (blockIdx.x * Rows + r) * (kBlockThreads / Lanes) + threadIdx.x / Lanes;
    uint32_t row = min(piece, pieces - 1);
    starts[r] = pieces_per_row.divide(row) * (Words * Lanes) + threadIdx.x % Lanes;
    moves[r] = plan(first_row + row);
    if (piece >= pieces || moves[r].dst == nullptr) starts[r] = columns;
  }
  T values[Rows][Words];
#pragma unroll
  for (int i = 0; i < Rows * Words; ++i) {
    const RowMove<T>& move = moves[i / Words];
    const int32_t at = starts[i / Words] + i % Words * Lanes;
    const int64_t column = first_column + at;
    values[i / Words][i % Words] =
        at < columns && column >= move.begin && column < move.end ? move.src[column - move.begin] : T{};
  }
#pragma unroll
  for (int i = 0; i < Rows * Words; ++i) {
    const int32_t at = starts[i / Words] + i % Words * Lanes;
    if (at < columns) moves[i / Words].dst[first_column + at] = values[i / Words][i % Words];
  }
}

template <class T, int Rows, int Words, int Lanes, class F>
void start_move_rows(Cuda on, int64_t rows, int64_t width, const F& plan) {
  constexpr int64_t kMaxWords = int64_t{1} << 30;
  for (int64_t column = 0; column < width; column += kMaxWords) {
    const int64_t columns = std::min(kMaxWords, width - column);
    const int64_t pieces_per_row = ceil_div(columns, Words * Lanes);
    for (int64_t row = 0; row < rows; row += kMaxWords / columns) {
      const int64_t pieces = std::min(kMaxWords / columns, rows - row) * pieces_per_row;
      start(on, {ceil_div(pieces, Rows * kBlockThreads / Lanes)}, move_rows_kernel<T, Rows, Words, Lanes, F>, plan, row,
            column, static_cast<int32_t>(columns), Divisor(pieces_per_row), static_cast<uint32_t>(pieces));
    }
  }
}

}  // namespace detail

template <class T, class F>
void move_rows(Cuda on, int64_t rows, int64_t width, const F& plan) {
  constexpr int kWords = sizeof(T) >= 16 ? 4 : 8;
  if (width >= 16 * kWords) return detail::start_move_rows<T, 1, kWords, 32>(on, rows, width, plan);
  if (width == 3) return detail::start_move_rows<T, 2, 3, 1>(on, rows, width, plan);
  detail::start_move_rows<T, kWords, 1, 1>(on, rows, width, plan);
}

}  // namespace doppio::kernels
