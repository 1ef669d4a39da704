#pragma once

#include "doppio/kernels/view.h"

namespace doppio::ops {

/// Adds two to four tensors, from the left, in one pass.
struct SumKernel {
  static constexpr int kMaxTerms = 4;

  View y;
  View terms[kMaxTerms];
  int count;

  template <class B>
  void operator()(B on) const;
};

}  // namespace doppio::ops
