// The CPU's sums of a segment's rows, whose totals stay in registers.
#pragma once

#include "doppio/kernels/index_list.h"
#include "doppio/kernels/math.h"

namespace doppio::ops {

/// The rows of a table that some indices name, or else all of them in order.
template <class T>
struct NamedRows {
  const T* data;
  kernels::IndexList indices;
  int64_t items, rows, pitch;
  bool sparse;

  DOPPIO_HD const T* operator[](int64_t item) const { return data + (sparse ? indices[item] : item) * pitch; }

  /// Asks for some elements of a later row, or a CPU would wait for each in turn. A bad index does no harm here.
  DOPPIO_HD void prefetch_after([[maybe_unused]] int64_t item, [[maybe_unused]] int64_t first,
                                [[maybe_unused]] int64_t count) const {
#ifndef __CUDACC__
    constexpr int64_t kAhead = 16, kLine = 64 / sizeof(T), kStaysCached = (1 << 18) / sizeof(T);
    if (!sparse || rows * pitch <= kStaysCached || item + kAhead >= items) return;
    const T* const start = data + first + kernels::wrapping(indices[item + kAhead]) * pitch;
    __builtin_prefetch(start);
    // Backwards, so that a row that is not aligned needs no case of its own.
    for (int64_t j = count - 1; j > 0; j -= kLine) {
      __builtin_prefetch(start + j);
      asm volatile("");  // or g++ deletes the loop, as having no effect
    }
#endif
  }
};

/// Sets `width` floats to `share` times the sum of the items in [begin, end), each times its weight if there are any.
template <class T>
using RowSum = void (*)(float* out, int64_t width, const NamedRows<T>& rows, int64_t begin, int64_t end,
                        const float* weights, float share);

/// For float, and for uint8_t, whose rows are quantised.
template <class T>
RowSum<T> row_sum_for(int64_t width);
template <>
RowSum<float> row_sum_for(int64_t width);
template <>
RowSum<uint8_t> row_sum_for(int64_t width);

}  // namespace doppio::ops
