#include "doppio/kernels/stopwatch.h"

#include <chrono>

namespace doppio::kernels {

double seconds_of(Stream stream, FunctionRef<void()> work) {
  if constexpr (kWithCuda) {
    if (!stream.is_host() && !gpus_are_simulated()) return seconds_of(Cuda(stream), work);
  }
  stream.synchronize();
  const auto start = std::chrono::steady_clock::now();
  work();
  stream.synchronize();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace doppio::kernels
