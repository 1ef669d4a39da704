// Launches kernels so that one starts while the one before it ends, where the GPU can (compute capability 9.0).
#pragma once

#include <cuda_runtime.h>

#include "doppio/kernels/cuda/grid.cuh"

namespace doppio::dnn {

/// A kernel must call this before it reads or writes any global memory.
__device__ inline void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

/// The compute capability that a kernel was compiled for, or 0 if this device cannot run it.
template <class Parameters>
int architecture_of(void (*kernel)(Parameters)) {
  cudaFuncAttributes attributes{};
  if (cudaFuncGetAttributes(&attributes, kernel) == cudaSuccess) return attributes.ptxVersion;
  cudaGetLastError();
  return 0;
}

inline constexpr int kOverlappingArchitecture = 90;

template <class Parameters>
void start_overlapping(Stream stream, int architecture, kernels::Grid grid, int cluster, void (*kernel)(Parameters),
                       const Parameters& parameters) {
  cudaLaunchAttribute attributes[2]{};
  attributes[0].id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attributes[0].val.programmaticStreamSerializationAllowed = 1;
  attributes[1].id = cudaLaunchAttributeClusterDimension;
  attributes[1].val.clusterDim = {static_cast<unsigned>(cluster), 1, 1};
  const unsigned count = architecture < kOverlappingArchitecture ? 0 : cluster > 1 ? 2 : 1;
  const cudaLaunchConfig_t config{dim3(grid.blocks),
                                  dim3(grid.threads),
                                  static_cast<size_t>(grid.shared_bytes),
                                  static_cast<cudaStream_t>(stream.native()),
                                  attributes,
                                  count};
  cuda::check(cudaLaunchKernelEx(&config, kernel, parameters));
}

}  // namespace doppio::dnn
