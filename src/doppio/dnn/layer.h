// Convolutions whose weights are known ahead, with the steps around them done in the same pass over memory.
#pragma once

#include <optional>

#include "doppio/dnn/dnn.h"

namespace doppio::dnn {

/// The float32 vectors of max(x * scale + shift, 0), by channel.
struct Rectifier {
  View scale;
  View shift;
};

/// What follows the sums of a convolution or product, in this order.
struct Epilogue {
  std::optional<View> bias;
  std::optional<View> residual;  ///< with the shape of the result
  bool relu = false;

  bool empty() const { return !bias && !residual && !relu; }
};

struct Layer {
  Tensor weights;     ///< from pack_weights
  Dims filter_shape;  ///< (filters, channels / groups, kernel...)
  Window window;
  std::optional<Rectifier> prologue;  ///< only for a window of one pixel and no padding
  Epilogue epilogue;
};

/// The weights on the device, in the form that its kernels read.
Tensor pack_weights(const Tensor& weights, int64_t groups, Device device);

/// `x` and `y` may have any strides. Channels-last ones are fastest, even with gaps between the pixels.
void apply(Stream stream, Precision precision, const View& y, const View& x, const Layer& layer);

}  // namespace doppio::dnn
