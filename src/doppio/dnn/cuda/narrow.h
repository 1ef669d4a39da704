#pragma once

#include "doppio/dnn/problems.h"

namespace doppio::dnn {

/// Whether the images are Pixels, and small enough for kernels that index with 32 bits.
inline bool fits_own_kernels(const Convolution& problem) {
  constexpr int64_t kLimit = int64_t{1} << 30;
  const auto fits = [](const View& view) {
    const auto [begin, end] = view.extent();
    return (end - begin) / item_size(view.dtype()) < kLimit;
  };
  const Window& window = problem.window;
  return !problem.planar && fits(problem.x) && fits(problem.y) && fits(problem.weights) &&
         fits(problem.epilogue.residual.value_or(problem.y)) &&
         std::ranges::max(window.stride + window.dilation + window.pad_begin + window.pad_end) <= 256;
}

}  // namespace doppio::dnn
