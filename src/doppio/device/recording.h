#pragma once

#include <memory>
#include <span>

#include "doppio/base/function_ref.h"
#include "doppio/device/stream.h"

namespace doppio {

/// Work that was queued once, and can be run again with one call: a CUDA graph, or its simulated counterpart.
class Recording {
 public:
  /// For each part of the work, the earlier parts that it must follow. Parts may otherwise run at once.
  using Order = std::span<const std::vector<size_t>>;

  /// Calls `queue(part)` for each part, with the device's current stream replaced by one that runs nothing.
  /// Work on that stream is ordered with nothing outside. It fails if it allocates, waits or crosses the bus.
  Recording(Device device, Order order, FunctionRef<void(size_t)> queue);

  void replay(Stream stream) const { graph_->launch(stream.native()); }
  /// Keeps something that the work uses alive, if this thread is recording.
  static void keep(std::shared_ptr<const void> used);

 private:
  std::unique_ptr<GpuGraph> graph_;
  std::vector<std::shared_ptr<const void>> kept_;
};

}  // namespace doppio
