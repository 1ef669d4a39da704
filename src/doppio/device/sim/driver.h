// Simulated GPUs. Their streams run work as late as the ordering allows, so a missing wait always shows.
#pragma once

#include <functional>

#include "doppio/device/gpu_driver.h"

namespace doppio::sim {

GpuDriver& start_driver(int device_count);

void enqueue(int device, NativeStream stream, std::function<void()> work);

/// How often the host has had to wait for queued work.
int64_t waits();

/// Queues the overwriting of a block that is handed out, so that reading it before writing gives NaN or -1.
/// AddressSanitizer guards the rest of its capacity from then on.
void poison(int device, NativeStream stream, void* memory, int64_t bytes, int64_t capacity);

}  // namespace doppio::sim
