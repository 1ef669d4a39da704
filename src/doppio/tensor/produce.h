#pragma once

#include <span>

#include "doppio/tensor/tensor.h"

namespace doppio {

/// A contiguous tensor to fill, and the dtype in which its values come.
struct Production {
  Tensor tensor;
  DType source_dtype;
};

/// Puts bytes [begin, end) of the values of tensor `index` at the start of `buffer`. Several threads call it.
using Producer = FunctionRef<void(size_t index, std::byte* buffer, int64_t begin, int64_t end)>;

/// Fills tensors of one device from a source such as a file, piece by piece, with bounded host memory.
void produce(std::span<const Production> productions, Producer producer);

}  // namespace doppio
