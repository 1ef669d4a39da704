// For the CPU's kernels that add up whole pixels.
#pragma once

#include <algorithm>

#include "doppio/kernels/primitives.h"

namespace doppio::ops {

/// Sets `count` adjacent channels to their bias, if any, plus weighted pixels. `for_each_pixel(add)` calls
/// `add(first channel, stride between channels, weight)` for each of those.
template <class T, class Pixels>
void sum_pixels(T* out, const T* bias, int64_t count, const Pixels& for_each_pixel) {
  const auto sum = [&]<int64_t Room>(int64_t first, auto size) {
    const auto each = [size](const auto& body) {
      for (int64_t c = 0; c < size; ++c) body(c);
    };
    float sums[Room];
    each([&](int64_t c) { sums[c] = bias != nullptr ? widen(bias[first + c]) : 0; });
    for_each_pixel([&](const T* pixel, int64_t stride, float weight) {
      stride == 1 ? each([&](int64_t c) { sums[c] += weight * widen(pixel[first + c]); })
                  : each([&](int64_t c) { sums[c] += weight * widen(pixel[(first + c) * stride]); });
    });
    each([&](int64_t c) { out[first + c] = convert<T>(sums[c]); });
  };
  // A few channels stay in registers, in blocks of which the last may overlap the one before.
  constexpr int64_t kFew = 3, kAtOnce = 1024;
  if (count >= kFew && count <= 2 * kFew) {
    for (int64_t first = 0; first < count; first += kFew)
      sum.template operator()<kFew>(std::min(first, count - kFew), std::integral_constant<int64_t, kFew>());
    return;
  }
  for (int64_t first = 0; first < count; first += kAtOnce)
    sum.template operator()<kAtOnce>(first, std::min(kAtOnce, count - first));
}

}  // namespace doppio::ops
