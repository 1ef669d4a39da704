#pragma once

#include "doppio/kernels/view.h"

namespace doppio::ops {

/// Each row of y is zeros, with the row of x from column `start`. Both are contiguous matrices.
struct EmbedColumns {
  View y;
  View x;
  int64_t start;

  template <class B>
  void operator()(B on) const;
};

}  // namespace doppio::ops
