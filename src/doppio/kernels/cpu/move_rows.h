#pragma once

#include <algorithm>

#include "doppio/base/parallel.h"
#include "doppio/kernels/launch.h"
#include "doppio/kernels/row_move.h"

namespace doppio::kernels {
namespace detail {

/// With a constant width there is no branch per row, which rows picked at random would mispredict.
template <class T, int Width, class F>
DOPPIO_VECTORIZED void move_short_rows(F plan, int64_t first, int64_t last) {
  T sink[Width];
  const T zero{};
  for (int64_t row = first; row < last; ++row) {
    const RowMove<T> move = plan(row);
    T* const targets[] = {sink, move.dst};
    T* dst = targets[move.dst != nullptr];
    for (int i = 0; i < Width; ++i) {
      const T* const sources[] = {&zero, move.src + (i - move.begin)};
      dst[i] = *sources[(i >= move.begin) & (i < move.end)];
    }
  }
}

template <class T, class F>
void move_long_rows(F plan, int64_t first, int64_t last, int64_t width) {
  for (int64_t row = first; row < last; ++row) {
    const RowMove<T> move = plan(row);
    if (move.dst == nullptr) continue;
    std::fill(move.dst, move.dst + move.begin, T{});
    std::copy_n(move.src, move.end - move.begin, move.dst + move.begin);
    std::fill(move.dst + move.end, move.dst + width, T{});
  }
}

}  // namespace detail

template <class T, class F>
void move_rows(Cpu, int64_t rows, int64_t width, const F& plan) {
  constexpr int64_t kBytesPerThread = 65536;
  parallel_for(rows, kBytesPerThread / (width * int64_t{sizeof(T)} + 8) + 1, [&](int64_t first, int64_t last) {
    if constexpr (std::is_trivial_v<T>) {
      if (width == 1) return detail::move_short_rows<T, 1>(plan, first, last);
      if (width == 2) return detail::move_short_rows<T, 2>(plan, first, last);
      if (width == 3) return detail::move_short_rows<T, 3>(plan, first, last);
      if (width == 4) return detail::move_short_rows<T, 4>(plan, first, last);
    }
    detail::move_long_rows<T>(plan, first, last, width);
  });
}

}  // namespace doppio::kernels
