#pragma once

#include "doppio/kernels/random.h"
#include "doppio/kernels/view.h"

namespace doppio::ops {

/// `mask` is contiguous.
struct DropoutKernel {
  View y;
  View mask;
  View x;
  float ratio;
  /// Without it, the mask is given.
  std::optional<kernels::Random> random;

  template <class B>
  void operator()(B on) const;
};

}  // namespace doppio::ops
