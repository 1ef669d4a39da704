#pragma once

#include "doppio/kernels/view.h"

namespace doppio::ops {

/// Adds tensors from the left in one pass, divides floats by `divisor`, and with `relu` rectifies them.
struct SumKernel {
  static constexpr int kMaxTerms = 8;

  View y;
  int count = 0;
  int64_t divisor = 1;
  bool relu = false;
  View terms[kMaxTerms];

  template <class B>
  void operator()(B on) const;
};

/// a + b where the floats `y` are positive, and otherwise 0.
struct MaskedSumKernel {
  View result;
  View a;
  View b;
  View y;

  template <class B>
  void operator()(B on) const;
};

}  // namespace doppio::ops
