#pragma once

#include <cstddef>

#include <memory>
#include <span>
#include <vector>
#include "doppio/base/function_ref.h"
#include "doppio/device/device.h"

namespace doppio {

/// A cudaStream_t, or its simulated counterpart. Null is the device's default stream.
using NativeStream = void*;
using NativeEvent = void*;

/// Captured work, which can be launched many times.
class GpuGraph {
 public:
  virtual ~GpuGraph() = default;
  virtual void launch(NativeStream stream) const = 0;
};

/// What doppio needs from a GPU runtime. No call changes the caller's current device.
class GpuDriver {
 public:
  virtual ~GpuDriver() = default;

  virtual int device_count() = 0;
  virtual DeviceInfo info(int device) = 0;

  /// Returns null when the device is full.
  virtual void* allocate(int device, int64_t bytes) = 0;
  virtual void release(int device, void* memory, int64_t bytes) = 0;
  /// Locks host pages and maps them on every device at their host address. Returns whether there was room.
  virtual bool pin(void* memory, int64_t bytes) = 0;
  virtual void unpin(void* memory) = 0;
  /// Whether one pinned allocation, of any library, holds the whole range.
  virtual bool is_pinned(int device, const void* memory, int64_t bytes) = 0;

  virtual NativeStream create_stream(int device) = 0;
  virtual void copy(int device, NativeStream stream, void* dst, const void* src, int64_t bytes) = 0;
  virtual void synchronize(int device, NativeStream stream) = 0;
  virtual void synchronize(int device) = 0;

  virtual NativeEvent create_event(int device) = 0;
  virtual void record(int device, NativeStream stream, NativeEvent event) = 0;
  virtual void make_wait(int device, NativeStream stream, NativeEvent event) = 0;
  virtual bool has_happened(NativeEvent event) = 0;
  virtual void wait(NativeEvent event) = 0;

  /// Captures what `queue(part)` puts on the stream, for each part. `order` has the parts that each one follows.
  /// Threads may share the stream: they capture one at a time.
  virtual std::unique_ptr<GpuGraph> capture(int device, NativeStream stream, std::span<const std::vector<size_t>> order,
                                            FunctionRef<void(size_t)> queue) = 0;
};

/// Starts the runtime on first use. Fails if there is no GPU, or in a child forked after the start.
GpuDriver& gpu_driver();

/// Whether this process was forked from one that had started the runtime.
bool gpu_lost_to_fork();

}  // namespace doppio
