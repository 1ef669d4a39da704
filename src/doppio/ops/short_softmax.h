#pragma once

#include "doppio/ops/kernel.h"

namespace doppio::ops {

/// For the CPU and short rows: sets each row of `y` to the exponentials of that of `x` less its largest, in one loop
/// for many rows. Then calls `finish(team, row, largest)`.
template <class T, class Finish>
void exponentiate_short_rows(T* y, const T* x, int64_t rows, int64_t width, const Finish& finish) {
  constexpr int64_t kRows = 64;
  kernels::for_each_row(kernels::Cpu{}, ceil_div(rows, kRows), kRows * width, [=](auto team, int64_t block) {
    if (width >= kShortRow) __builtin_unreachable();
    const int64_t first = block * kRows, count = std::min(rows - first, int64_t{kRows});
    const T* const in = x + first * width;
    T* const out = y + first * width;
    T tops[kRows];
    for (int64_t row = 0; row < count; ++row) {
      tops[row] = team.max(width, [&](int64_t j) { return in[row * width + j]; });
      team.each(width, [&](int64_t j) { out[row * width + j] = in[row * width + j] - tops[row]; });
    }
    team.each(count * width, [&](int64_t i) { out[i] = kernels::exp(out[i]); });
    for (int64_t row = 0; row < count; ++row) finish(team, first + row, tops[row]);
  });
}

}  // namespace doppio::ops
