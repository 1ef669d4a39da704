// For the CPU's kernels that add up whole pixels.
#pragma once

#include <algorithm>

#include "doppio/kernels/primitives.h"

namespace doppio::ops {

/// Sets `count` adjacent channels to their bias, if any, plus weighted pixels. `for_each_pixel(add)` calls
/// `add(first channel, stride between channels, weight)` for each of those.
template <class T, class Pixels>
void sum_pixels(T* out, const T* bias, int64_t count, const Pixels& for_each_pixel) {
  const auto sum = [&]<int64_t Room>(auto size, const auto& channel) {
    const auto each = [size](const auto& body) {
      for (int64_t c = 0; c < size; ++c) body(c);
    };
    float sums[Room];
    each([&](int64_t c) { sums[c] = bias != nullptr ? widen(bias[channel(c)]) : 0; });
    for_each_pixel([&](const T* pixel, int64_t stride, float weight) {
      stride == 1 ? each([&](int64_t c) { sums[c] += weight * widen(pixel[channel(c)]); })
                  : each([&](int64_t c) { sums[c] += weight * widen(pixel[channel(c) * stride]); });
    });
    each([&](int64_t c) { out[channel(c)] = convert<T>(sums[c]); });
  };
  // A few channels stay in registers, of which those to spare repeat the last.
  const auto few = [&]<int64_t Room>() {
    sum.template operator()<Room>(std::integral_constant<int64_t, Room>(),
                                  [&](int64_t c) { return c < 3 ? c : std::min(c, count - 1); });
  };
  if (count == 3) return few.template operator()<3>();
  if (count > 3 && count <= 7) return few.template operator()<7>();
  constexpr int64_t kAtOnce = 1024;
  for (int64_t first = 0; first < count; first += kAtOnce)
    sum.template operator()<kAtOnce>(std::min(kAtOnce, count - first), [first](int64_t c) { return first + c; });
}

}  // namespace doppio::ops
