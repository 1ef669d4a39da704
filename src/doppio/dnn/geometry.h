#pragma once

#include "doppio/base/attributes.h"
#include "doppio/dnn/window.h"
#include "doppio/kernels/view.h"

namespace doppio::dnn {

/// How a window slides along one axis.
template <class Index>
struct Slide {
  Index in = 1, out = 1, kernel = 1, stride = 1, dilation = 1, pad = 0;

  /// The input position under one tap of the window of an output position. It may be in the padding.
  DOPPIO_HD Index source(Index position, Index tap) const { return position * stride - pad + tap * dilation; }
  DOPPIO_HD bool holds(Index source) const {
    using Unsigned = std::make_unsigned_t<Index>;
    return static_cast<Unsigned>(source) < static_cast<Unsigned>(in);
  }
};

/// A window over images with depth, height and width. Those with fewer axes get leading ones of size 1.
template <class Index>
struct Geometry {
  Geometry(const View& y, const View& x, const Window& window) {
    for (int i = 0; i < window.rank(); ++i) {
      const auto narrow = [](int64_t value) { return static_cast<Index>(value); };
      axes[3 - window.rank() + i] = {narrow(x.size(i + 2)),    narrow(y.size(i + 2)),      narrow(window.kernel[i]),
                                     narrow(window.stride[i]), narrow(window.dilation[i]), narrow(window.pad_begin[i])};
    }
  }

  DOPPIO_HD const Slide<Index>& depth() const { return axes[0]; }
  DOPPIO_HD const Slide<Index>& height() const { return axes[1]; }
  DOPPIO_HD const Slide<Index>& width() const { return axes[2]; }
  DOPPIO_HD Index taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
  /// The index of an input pixel among those of the whole batch.
  DOPPIO_HD Index pixel(Index image, Index d, Index h, Index w) const {
    return ((image * depth().in + d) * height().in + h) * width().in + w;
  }
  /// Whether it is 3 x 3 without gaps, over each frame by itself.
  bool is_3x3() const {
    return depth().kernel == 1 && depth().stride == 1 && depth().in == depth().out && depth().pad == 0 &&
           height().kernel == 3 && width().kernel == 3 && height().dilation == 1 && width().dilation == 1;
  }

  Slide<Index> axes[3];
};

}  // namespace doppio::dnn
