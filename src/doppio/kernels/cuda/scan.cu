#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <cub/device/device_scan.cuh>

#include "doppio/device/memory.h"
#include "doppio/kernels/index_list.h"
#include "doppio/kernels/scan.h"

namespace doppio::kernels {
namespace {

/// The lengths as int64, with a zero after the last so that the scan also gives the total.
struct PaddedLength {
  IndexList lengths;
  int64_t count;

  __host__ __device__ int64_t operator()(int64_t i) const { return i < count ? lengths[i] : 0; }
};

}  // namespace

void exclusive_sum(Cuda on, const View& offsets, const View& lengths) {
  const PaddedLength length{IndexList(lengths), lengths.count()};
  const auto input = thrust::make_transform_iterator(thrust::counting_iterator<int64_t>(0), length);
  size_t bytes = 0;
  const auto scan = [&](void* scratch) {
    cuda::check(cub::DeviceScan::ExclusiveSum(scratch, bytes, input, offsets.raw<int64_t>(), offsets.count(),
                                              static_cast<cudaStream_t>(on.stream().native())));
  };
  scan(nullptr);
  scan(Scratch(on.stream(), static_cast<int64_t>(bytes)).data());
}

}  // namespace doppio::kernels
