#pragma once

#include "doppio/base/config.h"
#include "doppio/device/cuda/driver.h"
#include "doppio/device/sim/driver.h"
#include "doppio/device/stream.h"
#include "doppio/kernels/view.h"

namespace doppio::kernels {

/// The backends. A primitive is overloaded on them, and a kernel is a template over them.
struct Cpu {
  static Stream stream() { return {}; }
};

class Cuda {
 public:
  explicit Cuda(Stream stream) : stream_(stream) {}
  Stream stream() const { return stream_; }

 private:
  Stream stream_;
};

/// Runs host code in the order of the host's stream or a simulated one.
template <class Work>
void launch_on_cpu(Stream stream, const Work& work) {
  stream.is_host() ? work() : sim::enqueue(stream.device().index, stream.native(), work);
}

/// Runs `kernel(backend)` in the order of `stream`. A simulated GPU runs a copy later, so it must hold no references.
template <class Kernel>
void launch(Stream stream, const Kernel& kernel) {
  if (stream.is_host()) {
    kernel(Cpu{});
  } else if (gpus_are_simulated()) {
    launch_on_cpu(stream, [kernel] { kernel(Cpu{}); });
  } else if constexpr (kWithCuda) {
    const cuda::DeviceScope scope(stream.device().index);
    kernel(Cuda(stream));
  }
}

}  // namespace doppio::kernels
