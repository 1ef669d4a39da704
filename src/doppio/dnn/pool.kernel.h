#pragma once

#include "doppio/dnn/window.h"
#include "doppio/kernels/view.h"

namespace doppio::dnn {

struct PoolKernel {
  Pooling kind;
  View y;
  View x;
  Window window;

  template <class B>
  void operator()(B on) const;
};

}  // namespace doppio::dnn
