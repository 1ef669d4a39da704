#pragma once

#include "doppio/kernels/view.h"

namespace doppio::ops {

/// Over the rows of contiguous matrices.
struct SoftmaxKernel {
  View y;
  View x;

  template <class B>
  void operator()(B on) const;
};

/// Across axis 1. `scale` is float32.
struct LocalResponse {
  View y;
  View scale;
  View x;
  int64_t size;
  float alpha;
  float beta;
  float bias;

  template <class B>
  void operator()(B on) const;
};

}  // namespace doppio::ops
