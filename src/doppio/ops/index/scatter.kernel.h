#pragma once

#include "doppio/kernels/fault.h"
#include "doppio/kernels/view.h"

namespace doppio::ops {

/// y[indices[k], :] += values[k, :], for contiguous matrices. Negative indices count from the end.
struct ScatterAddKernel {
  View y;
  View indices;
  View values;
  kernels::Fault* fault;

  template <class B>
  void operator()(B on) const;
};

/// y[pairs[k, 0], :] = x[pairs[k, 1], :], for contiguous matrices and valid int64 pairs with distinct targets.
struct PlaceRowsKernel {
  View y;
  View x;
  View pairs;

  template <class B>
  void operator()(B on) const;
};

}  // namespace doppio::ops
