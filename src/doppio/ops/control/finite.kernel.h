#pragma once

#include "doppio/kernels/fault.h"
#include "doppio/kernels/view.h"

namespace doppio::ops {

/// Reports the first element of a contiguous tensor that is NaN or infinite.
struct RequireFinite {
  static constexpr int64_t kChunk = 8192;

  View x;
  View firsts;  ///< scratch: int32, one per chunk
  kernels::Fault* fault;

  template <class B>
  void operator()(B on) const;
};

}  // namespace doppio::ops
