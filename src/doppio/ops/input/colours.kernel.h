#pragma once

#include "doppio/kernels/view.h"

namespace doppio::ops {

/// y[n, c, i] = matrices[n, c, :] . (pixels[n, :, i], 1), for contiguous tensors of three channels.
struct MixColoursKernel {
  View y;
  View pixels;
  View matrices;

  template <class B>
  void operator()(B on) const;
};

}  // namespace doppio::ops
