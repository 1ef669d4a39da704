// The primitives that need CUB, which is slow to compile.
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <cub/block/block_scan.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "doppio/device/memory.h"
#include "doppio/device/scratch.h"
#include "doppio/kernels/cuda/grid.cuh"
#include "doppio/kernels/cuda/radix_sort.h"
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

template <class Offset>
struct Wrapping {
  PaddedLength length;
  __host__ __device__ std::make_unsigned_t<Offset> operator()(int64_t i) const { return length(i); }
};

constexpr int kItemsPerThread = 8;
constexpr int kScanThreads = 1024;
constexpr int64_t kItemsPerRound = kItemsPerThread * kScanThreads;

template <class Offset>
__global__ void __launch_bounds__(kScanThreads) scan_in_one_block(Offset* offsets, int64_t count, PaddedLength length) {
  using Scan = cub::BlockScan<int64_t, kScanThreads>;
  __shared__ Scan::TempStorage storage;
  int64_t carried = 0;
  for (int64_t round = 0; round < count; round += kItemsPerRound) {
    const int64_t first = round + threadIdx.x * kItemsPerThread;
    int64_t items[kItemsPerThread];
    for (int i = 0; i < kItemsPerThread; ++i) items[i] = length(first + i);
    int64_t total = 0;
    Scan(storage).ExclusiveSum(items, items, total);
    for (int i = 0; i < kItemsPerThread && first + i < count; ++i)
      offsets[first + i] = static_cast<Offset>(carried + items[i]);
    carried += total;
    __syncthreads();
  }
}

template <class Offset>
void add_up(Cuda on, Offset* offsets, int64_t count, PaddedLength length) {
  // The device-wide scan needs scratch memory and two launches, which cost more than a short scan itself.
  if (length.count < 2 * kItemsPerRound)
    return start(on, {1, kScanThreads}, scan_in_one_block<Offset>, offsets, count, length);
  const auto input = thrust::make_transform_iterator(thrust::counting_iterator<int64_t>(0), Wrapping<Offset>{length});
  size_t bytes = 0;
  const auto scan = [&](void* scratch) {
    cuda::check(cub::DeviceScan::ExclusiveSum(scratch, bytes, input,
                                              reinterpret_cast<std::make_unsigned_t<Offset>*>(offsets), count,
                                              static_cast<cudaStream_t>(on.stream().native())));
  };
  scan(nullptr);
  scan(Scratch(on.stream(), static_cast<int64_t>(bytes)).data());
}

}  // namespace

void exclusive_sum(Cuda on, const View& offsets, const View& lengths) {
  dispatch(Indices{}, offsets.dtype(), [&]<class Offset>() {
    add_up(on, offsets.raw<Offset>(), offsets.count(), {IndexList(lengths), lengths.count()});
  });
}

void sort_by_digits(Cuda on, const View& out, const View& in, RankBits bits) {
  size_t bytes = 0;
  const auto sort = [&](void* scratch) {
    cuda::check(cub::DeviceRadixSort::SortKeysDescending(scratch, bytes, in.raw<const Rank>(), out.raw<Rank>(),
                                                         in.count(), bits.begin, bits.end,
                                                         static_cast<cudaStream_t>(on.stream().native())));
  };
  sort(nullptr);
  sort(Scratch(on.stream(), static_cast<int64_t>(bytes)).data());
}

}  // namespace doppio::kernels
