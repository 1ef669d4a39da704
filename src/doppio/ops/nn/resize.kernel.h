// The views are (image, channel, y, x), with any strides.
#pragma once

#include "doppio/kernels/view.h"

namespace doppio::ops {

struct ResizeKernel {
  enum class Method : uint8_t { Nearest, Bilinear };
  Method method;
  View y, x;
  float y_scale, x_scale;

  template <class B>
  void operator()(B on) const;
};

/// Adds up what a transposed convolution's input pixels give to each pixel of `y`.
struct OverlapKernel {
  View y;
  View patches;  ///< (group, image, y, x, tap y, tap x, channel of the group), contiguous
  std::optional<View> bias;
  int64_t strides[2], pads[2];

  template <class B>
  void operator()(B on) const;
};

}  // namespace doppio::ops
