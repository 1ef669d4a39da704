// What the backends are asked to compute: nothing is empty, and padding is not negative.
#pragma once

#include <optional>

#include "doppio/dnn/dnn.h"

namespace doppio::dnn {

inline CacheKey key_of(const Window& window) {
  return CacheKey() << window.kernel << window.stride << window.dilation << window.pad_begin << window.pad_end;
}

inline constexpr size_t kCachedPrimitives = 1024;

/// `x` and `y` have one layout, with the strides that dense_strides gives it.
struct Convolution {
  View y;
  View x;
  View weights;
  std::optional<View> bias;
  Window window;
  Precision precision;

  int64_t groups() const { return x.size(1) / weights.size(1); }
  CacheKey key() const {
    return key_of(window) << y << x << weights << int64_t{bias.has_value()} << static_cast<int64_t>(precision);
  }
};

/// `a` and `b` are dense, by rows or by columns. Their batch is that of `c`, or 1.
struct Product {
  View c;
  View a;
  View b;
  std::optional<View> bias;
  Precision precision;

  CacheKey key() const {
    return CacheKey() << c << a << b << int64_t{bias.has_value()} << static_cast<int64_t>(precision);
  }
};

/// The CUDA backend, which lives in a library of its own so that doppio loads without cuDNN and cuBLAS.
struct GpuModule {
  /// The weights have the layout of `x`, the padding is the same on both ends, and there is no bias.
  void (*convolve)(Stream, const Convolution&);
  void (*matmul)(Stream, const Product&);
};

const GpuModule& gpu_module();

}  // namespace doppio::dnn
