#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <cub/device/device_scan.cuh>

#include "doppio/device/memory.h"
#include "doppio/kernels/scan.h"

namespace doppio::kernels {
namespace {

/// The lengths as int64, with a zero after the last so that the scan also gives the total.
struct PaddedLength {
  const void* lengths;
  int64_t count;
  bool wide;

  __host__ __device__ int64_t operator()(int64_t i) const {
    if (i >= count) return 0;
    return wide ? static_cast<const int64_t*>(lengths)[i] : static_cast<const int32_t*>(lengths)[i];
  }
};

}  // namespace

void exclusive_sum(Cuda on, const View& offsets, const View& lengths) {
  const PaddedLength length{lengths.raw(), lengths.count(), lengths.dtype() == DType::Int64};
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
