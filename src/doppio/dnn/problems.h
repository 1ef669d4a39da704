// What the backends are asked to compute: nothing is empty, and padding is not negative.
#pragma once

#include "doppio/dnn/layer.h"

namespace doppio::dnn {

inline constexpr size_t kCachedPrimitives = 1024;

inline CacheKey key_of(const Window& window) {
  return CacheKey() << window.kernel << window.stride << window.dilation << window.pad_begin << window.pad_end;
}

/// An image whose pixels are evenly spaced, as a matrix with a row for each. Distances count elements.
struct Pixels {
  /// Empty if the pixels are not evenly spaced.
  static std::optional<Pixels> of(const View& image);

  template <class T>
  T* row(int64_t pixel) const {
    return reinterpret_cast<T*>(data) + pixel * pitch;
  }

  std::byte* data;
  int64_t count;
  int64_t channels;
  int64_t pitch;  ///< from one pixel to the next
  int64_t step;   ///< from one channel to the next
};

/// Whether to compute with the channels outermost. A layout that `image` leaves open is taken from `other`.
bool is_planar(const View& image, const View& other);

/// What is computed: `y`, or from the gradient of `y`, in its place, that of `x` or of the weights.
enum class Pass : uint8_t { Forward, InputGradient, FilterGradient };

/// A layer with its images. Unless it is planar they are Pixels, with a step of 1 except in `y`.
struct Convolution : Layer {
  View y;
  View x;
  Precision precision;
  bool planar = false;  ///< to be computed by a library with the channels outermost
  Pass pass = Pass::Forward;

  /// Crops `x` where padding is negative or a whole stride is left over, and pads its end only as far as `y` needs.
  void fit_padding();
  int64_t groups() const { return x.size(1) / filter_shape[1]; }
  bool is_depthwise() const { return groups() > 1 && filter_shape[0] == groups() && filter_shape[1] == 1; }
  /// Whether it is a matrix product of the pixels as they lie.
  bool is_pointwise() const { return groups() == 1 && window.is_identity() && x.shape().from(2) == y.shape().from(2); }
  int64_t multiplications() const { return y.count() * filter_shape.from(1).product(); }
  Dims order() const { return planar ? Dims::iota(x.rank()) : channels_last(x.rank()); }
  /// All but the addresses.
  CacheKey key() const;
};

/// `a` and `b` have a stride of 1 along their rows or their columns. Their batch is that of `c`, or 1.
struct Product {
  View c;
  View a;
  View b;
  Epilogue epilogue;
  Precision precision;

  CacheKey key() const {
    return CacheKey() << c << a << b << int64_t{epilogue.bias.has_value()} << static_cast<int64_t>(precision);
  }
};

/// The CUDA backend, which lives in a library of its own so that doppio loads without cuDNN and cuBLAS.
struct GpuModule {
  /// The weights are dense, in the order of the images.
  void (*convolve)(Stream, const Convolution&);
  void (*matmul)(Stream, const Product&);
};

const GpuModule& gpu_module();

}  // namespace doppio::dnn
