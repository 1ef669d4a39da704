#pragma once

#include "doppio/device/gpu_driver.h"

namespace doppio::cuda {

/// GpuDriver::capture, by stream capture.
std::unique_ptr<GpuGraph> capture(int device, NativeStream stream, std::span<const std::vector<size_t>> order,
                                  FunctionRef<void(size_t)> queue);

}  // namespace doppio::cuda
