#pragma once

#include "doppio/kernels/launch.h"

namespace doppio::kernels {

/// offsets[i] = lengths[0] + ... + lengths[i - 1], in int64. Both are contiguous, and `offsets` is one longer.
void exclusive_sum(Cpu on, const View& offsets, const View& lengths);
void exclusive_sum(Cuda on, const View& offsets, const View& lengths);

}  // namespace doppio::kernels
