#pragma once

#include <cuda_runtime.h>

#include "doppio/base/integers.h"
#include "doppio/kernels/launch.h"
#include "doppio/kernels/words.h"

namespace doppio::kernels {

inline constexpr int kBlockThreads = 256;

struct Grid {
  int64_t blocks;
  int threads = kBlockThreads;
  int64_t shared_bytes = 0;
};

template <class... Parameters, class... Arguments>
void start(Cuda on, Grid grid, void (*kernel)(Parameters...), const Arguments&... arguments) {
  if (grid.blocks == 0) return;
  const auto stream = static_cast<cudaStream_t>(on.stream().native());
  kernel<<<static_cast<unsigned>(grid.blocks), grid.threads, grid.shared_bytes, stream>>>(arguments...);
  cuda::check(cudaGetLastError());
}

}  // namespace doppio::kernels
