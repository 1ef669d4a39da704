#pragma once

#include "doppio/tensor/tensor.h"

namespace doppio {

/// The part of `copy` that crosses a bus. The tensors are on different devices, checked, and not empty.
Event transfer(const Tensor& dst, const Tensor& src, CopyMode mode);

/// The dtype in which values cross the bus: the narrower, or for equal widths the one that leaves the work to the GPU.
DType wire_dtype(DType host, DType gpu);

}  // namespace doppio
