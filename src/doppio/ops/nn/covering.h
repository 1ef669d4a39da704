#pragma once

#include "doppio/base/check.h"
#include "doppio/dnn/geometry.h"
#include "doppio/ops/maps.h"

namespace doppio::ops {

/// Finds the windows that cover a pixel.
struct Covering {
  /// The image has its channels as axis 1.
  Covering(const View& image, const Dims& output, const dnn::Window& window)
      : geometry(View(nullptr, image.dtype(), image.shape().first(2) + output), image, window) {
    for (int i = 0; i < window.rank(); ++i)
      require(image.size(i + 2) + window.pad_begin[i] + window.reach(i) + window.stride[i] < INT32_MAX / 2,
              "the image or the window is too large");
  }

  DOPPIO_HD int64_t input_pixels() const {
    return int64_t{geometry.depth().in} * geometry.height().in * geometry.width().in;
  }
  DOPPIO_HD int64_t output_pixels() const {
    return int64_t{geometry.depth().out} * geometry.height().out * geometry.width().out;
  }

  /// Calls `visit(window, tap, inside)`, with the number of the window's taps that are in the image if it has no gaps.
  template <class Visit>
  DOPPIO_HD void for_each_window(int64_t pixel, const Visit& visit) const {
    const int64_t x = take_digit(pixel, geometry.width().in);
    const int64_t y = take_digit(pixel, geometry.height().in);
    along(geometry.depth(), pixel, [&](int64_t d, int64_t d_tap, int64_t d_inside) {
      along(geometry.height(), y, [&](int64_t h, int64_t h_tap, int64_t h_inside) {
        along(geometry.width(), x, [&](int64_t w, int64_t w_tap, int64_t w_inside) {
          visit((d * geometry.height().out + h) * geometry.width().out + w,
                (d_tap * geometry.height().kernel + h_tap) * geometry.width().kernel + w_tap,
                d_inside * h_inside * w_inside);
        });
      });
    });
  }

  dnn::Geometry<int32_t> geometry;

 private:
  template <class Visit>
  DOPPIO_HD static void along(const dnn::Slide<int32_t>& axis, int64_t position, const Visit& visit) {
    const auto reached = static_cast<int32_t>(position) + axis.pad;
    if (reached < 0) return;
    for (int32_t window = std::min(axis.stride == 1 ? reached : reached / axis.stride, axis.out - 1); window >= 0;
         --window) {
      const int32_t offset = reached - window * axis.stride;
      const int32_t tap = axis.dilation == 1 ? offset : offset / axis.dilation;
      const int32_t start = axis.source(window, 0);
      if (tap >= axis.kernel) break;
      if (tap * axis.dilation == offset)
        visit(window, tap, std::min(start + axis.kernel, axis.in) - std::max(start, 0));
    }
  }
};

}  // namespace doppio::ops
