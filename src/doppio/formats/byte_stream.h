#pragma once

#include "doppio/base/function_ref.h"
#include "doppio/tensor/tensor.h"

namespace doppio::formats {

/// Gives the next bytes of a file, or throws.
using ByteSource = FunctionRef<void(void* buffer, int64_t bytes)>;
using ByteSink = FunctionRef<void(const void* data, int64_t bytes)>;

/// Writes the elements in row-major order, from any device and layout, through bounded host memory.
void write_elements(const Tensor& tensor, ByteSink sink);

}  // namespace doppio::formats
