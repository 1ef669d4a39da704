#pragma once

#include "doppio/kernels/random.h"
#include "doppio/kernels/view.h"

namespace doppio::ops {

/// offset + scale * a draw, for each element of a contiguous float32 tensor.
struct RandomFillKernel {
  enum class Distribution : uint8_t { Uniform, Normal };

  View y;
  Distribution distribution;
  float offset;
  float scale;
  kernels::Random random;

  template <class B>
  void operator()(B on) const;
};

}  // namespace doppio::ops
