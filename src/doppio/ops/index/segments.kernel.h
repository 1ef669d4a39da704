#pragma once

#include "doppio/kernels/fault.h"
#include "doppio/kernels/view.h"

namespace doppio::ops {

/// Row s of y is the sum of the rows of `data` that segment s of `indices` names. All are contiguous.
struct SparseLengthsSumKernel {
  View y;
  View data;
  View indices;
  View lengths;
  View offsets;  ///< scratch: int64, one longer than `lengths`
  kernels::Fault* fault;

  template <class B>
  void operator()(B on) const;
};

}  // namespace doppio::ops
