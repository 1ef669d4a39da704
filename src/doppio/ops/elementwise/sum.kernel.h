#pragma once

#include "doppio/kernels/view.h"

namespace doppio::ops {

/// Adds tensors from the left in one pass, and divides floats by `divisor`.
struct SumKernel {
  static constexpr int kMaxTerms = 8;

  View y;
  int count = 0;
  int64_t divisor = 1;
  View terms[kMaxTerms];

  template <class B>
  void operator()(B on) const;
};

}  // namespace doppio::ops
