#pragma once

#include "doppio/kernels/launch.h"
#include "doppio/kernels/loop.h"

namespace doppio::kernels {

/// Converts along a loop over (dst, src), whose dtypes differ.
void convert_elements(Cuda on, const Loop& loop, DType to, DType from);

}  // namespace doppio::kernels
