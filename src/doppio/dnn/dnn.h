// Convolution, pooling and matrix products, over oneDNN on the CPU and cuDNN and cuBLASLt on a GPU.
// Images have the axes (batch, channel, 1 to 3 of space) whatever their layout in memory.
#pragma once

#include <string_view>

#include "doppio/dnn/window.h"
#include "doppio/tensor/tensor.h"

namespace doppio {

/// How float32 products are computed.
enum class Precision : uint8_t {
  FP32,  ///< in float32 throughout
  TF32,  ///< with the factors rounded to 10 bits of mantissa, on a GPU's tensor cores
};

Precision parse_precision(std::string_view name);
std::string_view to_string(Precision precision);
/// Fails if the device lacks the mode.
void require_precision(Precision precision, Device device);

namespace dnn {

using ProductTypes = Types<float, Float16, BFloat16>;

/// The axis order that puts channels innermost.
Dims channels_last(int rank);
/// Whether a convolution is fastest with channels innermost.
bool prefers_channels_last(Device device, DType dtype, Precision precision);

/// `y` is contiguous or channels-last. `weights` is (filters, channels / groups, kernel...).
void convolve(Stream stream, Precision precision, const View& y, const View& x, const Tensor& weights, const View* bias,
              const Window& window);

/// `x` and `y` are both contiguous or both channels-last.
void pool(Stream stream, Pooling kind, const View& y, const View& x, const Window& window);

/// c = a b + bias, for (batch, rows, columns) views. `c` is contiguous.
/// `a` and `b` are used in place if they are dense by rows or by columns, with a batch that may be broadcast.
void matmul(Stream stream, Precision precision, const View& c, const View& a, const View& b, const View* bias);

}  // namespace dnn
}  // namespace doppio
