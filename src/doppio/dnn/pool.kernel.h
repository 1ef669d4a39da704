#pragma once

#include "doppio/dnn/window.h"
#include "doppio/kernels/view.h"

namespace doppio::dnn {

struct PoolKernel {
  Pooling kind;
  View y;
  View x;
  Window window;
  bool planar;  ///< whether both images are contiguous, or else Pixels with a step of 1

  template <class B>
  void operator()(B on) const;
};

}  // namespace doppio::dnn
