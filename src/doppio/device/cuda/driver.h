#pragma once

#include "doppio/device/gpu_driver.h"

namespace doppio::cuda {

GpuDriver& start_driver();

/// Asks NVML, which does not start CUDA.
int count_visible_devices();

/// Throws unless `status`, a cudaError_t, is success.
void check(int status);

int multiprocessors(int device);

/// Makes a device current while it lives.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  void* previous_ = nullptr;
  bool restore_ = false;
};

}  // namespace doppio::cuda
