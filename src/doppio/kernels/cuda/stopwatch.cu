#include <memory>

#include "doppio/kernels/cuda/grid.cuh"
#include "doppio/kernels/stopwatch.h"

namespace doppio::kernels {
namespace {

__global__ void hold_back(int64_t cycles) {
  for (const int64_t begin = clock64(); clock64() - begin < cycles;) {
  }
}

auto make_event() {
  cudaEvent_t event = nullptr;
  cuda::check(cudaEventCreate(&event));
  return std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)>(event, cudaEventDestroy);
}

}  // namespace

double seconds_of(Cuda on, FunctionRef<void()> work) {
  constexpr int64_t kHeadStartCycles = 400'000;
  const cuda::DeviceScope scope(on.stream().device().index);
  const auto stream = static_cast<cudaStream_t>(on.stream().native());
  const auto begin = make_event();
  const auto end = make_event();
  start(on, {.blocks = 1, .threads = 1}, hold_back, kHeadStartCycles);
  cuda::check(cudaEventRecord(begin.get(), stream));
  work();
  cuda::check(cudaEventRecord(end.get(), stream));
  cuda::check(cudaEventSynchronize(end.get()));
  float milliseconds = 0;
  cuda::check(cudaEventElapsedTime(&milliseconds, begin.get(), end.get()));
  return milliseconds * 1e-3;
}

}  // namespace doppio::kernels
