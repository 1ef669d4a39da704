#pragma once

#include "doppio/tensor/tensor.h"

namespace doppio {

/// Copies between any devices, dtypes and strides. `src` broadcasts, and may overlap `dst`.
///
/// Work goes on the GPU's current stream, and doppio orders later uses of both tensors after it.
/// Blocking: on return, host memory has been read or written.
/// NonBlocking: pinned memory may still be in use until the returned event. Wait for it before another
/// library touches that memory.
Event copy(const Tensor& dst, const Tensor& src, CopyMode mode = CopyMode::Blocking);

/// Copies in row-major order between shapes of equal count.
Event copy_flat(const Tensor& dst, const Tensor& src, CopyMode mode = CopyMode::Blocking);

/// Like copy, but blocks whenever another library can reach the host memory, so that there is nothing to wait for.
void copy_safely(const Tensor& dst, const Tensor& src, CopyMode mode);

/// The tensor on `device`, dense with its axes in `order`: itself, or a copy that is kept until the tensor is written.
/// The result must not be written.
Tensor cached_copy(const Tensor& tensor, Device device, const Dims& order);

void fill(const Tensor& dst, Scalar value);

}  // namespace doppio
