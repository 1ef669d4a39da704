#pragma once

#include <span>
#include <vector>

#include "doppio/base/integers.h"
#include "doppio/tensor/tensor.h"

namespace doppio {

inline constexpr int64_t kLargestPacked = 256 * kKiB;

/// Tensor::to for many tensors, each with its own dtype. Small ones cross the bus together, and the results of
/// one crossing share an allocation of at most a few megabytes.
std::vector<Tensor> to_device(std::span<const Tensor> tensors, std::span<const DType> dtypes, Device device,
                              CopyMode mode = CopyMode::Blocking);

/// Copies small tensors into new ones of their shapes. Those that are contiguous and on one GPU share a kernel launch.
void copy_into_fresh(std::span<const Tensor> dsts, std::span<const Tensor> srcs);

}  // namespace doppio
