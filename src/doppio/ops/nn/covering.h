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

#ifndef __CUDACC__
  /// The other way round, for the CPU's vectors: calls `visit(plane, pixel, window, tap, inside)` for each tap of each
  /// window of some planes. Calls that run together have different pixels.
  template <class Visit>
  void for_each_pair(int64_t first_plane, int64_t end_plane, const Visit& visit) const {
    const dnn::Slide<int32_t> depth = geometry.depth(), height = geometry.height(), width = geometry.width();
    for_each_tap(depth, [&](const Reach& ds) {
      for_each_tap(height, [&](const Reach& hs) {
        for_each_tap(width, [&](const Reach& ws) {
          const int64_t tap = (int64_t{ds.tap} * height.kernel + hs.tap) * width.kernel + ws.tap;
          const auto line = [&](int64_t plane, int32_t d, int32_t h, auto stride) {
            const int64_t pixel = (int64_t{depth.source(d, ds.tap)} * height.in + height.source(h, hs.tap)) * width.in +
                                  width.source(0, ws.tap);
            const int64_t window = (int64_t{d} * height.out + h) * width.out;
            const float above = static_cast<float>(taps_inside(depth, d)) * static_cast<float>(taps_inside(height, h));
#pragma omp simd
            for (int64_t w = ws.first; w < ws.end; ++w) {
              visit(plane, pixel + w * stride, window + w, tap,
                    above * static_cast<float>(taps_inside(width, static_cast<int32_t>(w))));
            }
          };
          for (int64_t plane = first_plane; plane < end_plane; ++plane) {
            for (int32_t d = ds.first; d < ds.end; ++d) {
              for (int32_t h = hs.first; h < hs.end; ++h) {
                width.stride == 1 ? line(plane, d, h, std::integral_constant<int64_t, 1>())
                                  : line(plane, d, h, int64_t{width.stride});
              }
            }
          }
        });
      });
    });
  }
#endif

  /// How many planes `for_each_pair` should take at once, which it passes over once for each tap.
  int64_t cached_planes() const { return 2048 / input_pixels() + 1; }

  dnn::Geometry<int32_t> geometry;

 private:
  /// The windows in which a tap is inside the image.
  struct Reach {
    int32_t tap, first, end;
  };

  template <class Visit>
  static void for_each_tap(const dnn::Slide<int32_t>& axis, const Visit& visit) {
    const auto windows_before = [&](int32_t tap, int64_t pixel) {
      const int64_t distance = std::max<int64_t>(pixel - axis.source(0, tap), 0);
      return static_cast<int32_t>(std::min<int64_t>(ceil_div(distance, axis.stride), axis.out));
    };
    for (int32_t tap = 0; tap < axis.kernel; ++tap)
      visit(Reach{tap, windows_before(tap, 0), windows_before(tap, axis.in)});
  }

  DOPPIO_HD static int32_t taps_inside(const dnn::Slide<int32_t>& axis, int32_t window) {
    const int32_t start = axis.source(window, 0);
    return std::min(start + axis.kernel, int32_t{axis.in}) - std::max(start, 0);
  }

  template <class Visit>
  DOPPIO_HD static void along(const dnn::Slide<int32_t>& axis, int64_t position, const Visit& visit) {
    const auto reached = static_cast<int32_t>(position) + axis.pad;
    if (reached < 0) return;
    for (int32_t window = std::min(axis.stride == 1 ? reached : reached / axis.stride, axis.out - 1); window >= 0;
         --window) {
      const int32_t offset = reached - window * axis.stride;
      const int32_t tap = axis.dilation == 1 ? offset : offset / axis.dilation;
      if (tap >= axis.kernel) break;
      if (tap * axis.dilation == offset) visit(window, tap, taps_inside(axis, window));
    }
  }
};

}  // namespace doppio::ops
