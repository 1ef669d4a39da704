#pragma once

#include "doppio/ops/nn/window.h"

namespace doppio::ops {

/// What the convolutions share. Images and filters here have their channels as axis 1.
struct ConvolutionAttributes {
  ImageOrder order;
  WindowAttributes window;
  int64_t group = 1;

  void describe_convolution(Schema& s);
  /// Checks that they fit, and gives the result's shape in the operator's order.
  Dims result_shape(const View& x, const Dims& filter) const;
  void describe_transposed(Schema& s);
  Dims transposed_shape(const View& x, const Dims& filter) const;
  /// The order in memory of the axes, as the operator has them, of results like this image.
  Dims fastest_layout(const Target& target, const View& image) const;
  static void gradient(Gradient& g);
  dnn::Window window_for(const View& x, const Dims& filter) const {
    return window.place(spatial_shape(x), filter.from(2)).window;
  }
};

}  // namespace doppio::ops
