#pragma once

#include "doppio/kernels/fault.h"
#include "doppio/kernels/view.h"

namespace doppio::ops {

/// y[o, k, :] = data[o, indices[o, k], :], for contiguous tensors. The first axis of `indices` may be 1.
struct GatherKernel {
  View y;
  View data;
  View indices;
  bool wrap;
  /// Without it, a row whose index is out of range is left as it is.
  kernels::Fault* fault;

  template <class B>
  void operator()(B on) const;
};

}  // namespace doppio::ops
