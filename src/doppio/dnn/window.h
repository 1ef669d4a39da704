#pragma once

#include "doppio/base/dims.h"

namespace doppio::dnn {

/// A sliding window, with one entry per spatial axis. Negative padding crops.
struct Window {
  Dims kernel;
  Dims stride;
  Dims dilation;
  Dims pad_begin;
  Dims pad_end;

  int rank() const { return kernel.size(); }
  /// Whether it is one pixel that visits every pixel.
  bool is_identity() const {
    return kernel.product() == 1 && stride == Dims::filled(rank(), 1) &&
           pad_begin + pad_end == Dims::filled(2 * rank(), 0);
  }
  int64_t reach(int axis) const { return (kernel[axis] - 1) * dilation[axis] + 1; }
};

enum class Pooling : uint8_t { Max, Average, AverageWithPadding };

}  // namespace doppio::dnn
