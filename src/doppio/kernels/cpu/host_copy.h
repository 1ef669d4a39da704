#pragma once

#include "doppio/kernels/cpu/patch.h"

namespace doppio::kernels {

enum class Stores : uint8_t {
  Cached,
  Streaming,  ///< past the caches, for output that is too large for them or that a device reads next
};

/// Copies and converts elements [begin, end) of a loop over (dst, src), on this thread.
void copy_range(const Loop& loop, DType to, DType from, int64_t begin, int64_t end, Stores stores);

/// The stores that suit an output of this size.
Stores stores_for(int64_t bytes);

}  // namespace doppio::kernels
