// Convolution, pooling and matrix products, over doppio's kernels and oneDNN on the CPU, and with cuDNN and cuBLASLt on
// a GPU. Images have the axes (batch, channel, 1 to 3 of space) whatever their layout in memory.
#pragma once

#include "doppio/dnn/precision.h"
#include "doppio/dnn/window.h"
#include "doppio/tensor/tensor.h"

namespace doppio::dnn {

using ProductTypes = Types<float, Float16, BFloat16>;

/// The axis order that puts channels innermost.
Dims channels_last(int rank);
/// Whether a lone convolution is fastest with channels innermost.
bool prefers_channels_last(Device device, DType dtype, Precision precision);
/// How many elements apart a device's kernels like the pixels of a channels-last image to be.
int64_t best_pitch(Device device, DType dtype, int64_t channels);

/// `y` is contiguous or channels-last. `weights` is (filters, channels / groups, kernel...).
void convolve(Stream stream, Precision precision, const View& y, const View& x, const Tensor& weights, const View* bias,
              const Window& window);

/// `x` and `y` may have any strides. Channels-last ones are fastest.
void pool(Stream stream, Pooling kind, const View& y, const View& x, const Window& window);

/// c = a b + bias, for (batch, rows, columns) views. `c` is contiguous.
/// `a` and `b` are used in place if they are dense by rows or by columns, with a batch that may be broadcast.
void matmul(Stream stream, Precision precision, const View& c, const View& a, const View& b, const View* bias);

}  // namespace doppio::dnn
