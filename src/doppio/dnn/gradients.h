// The gradients of dnn::convolve. The inputs may have any strides.
#pragma once

#include "doppio/dnn/dnn.h"

namespace doppio::dnn {

/// `dx` is contiguous or channels-last.
void input_gradient(Stream stream, Precision precision, const View& dx, const View& dy, const View& weights,
                    const Window& window);

/// `dweights` may have any strides. It is computed in the layout of `dy`.
void filter_gradient(Stream stream, Precision precision, const View& dweights, const View& dy, const View& x,
                     const Window& window);

}  // namespace doppio::dnn
