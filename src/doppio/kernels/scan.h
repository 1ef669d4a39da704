#pragma once

#include "doppio/kernels/launch.h"

namespace doppio::kernels {

/// offsets[i] = lengths[0] + ... + lengths[i - 1], which wraps. Both are contiguous int32 or int64, and `offsets` is
/// as long as `lengths` or one longer.
void exclusive_sum(Cpu on, const View& offsets, const View& lengths);
void exclusive_sum(Cuda on, const View& offsets, const View& lengths);

}  // namespace doppio::kernels
