#include "doppio/kernels/scan.h"

#include "doppio/base/attributes.h"

namespace doppio::kernels {
namespace {

template <class T>
DOPPIO_VECTORIZED void sum_up(int64_t* sums, const T* terms, int64_t count) {
  uint64_t total = 0;
#pragma omp simd reduction(inscan, + : total)
  for (int64_t i = 0; i < count; ++i) {
    total += static_cast<uint64_t>(terms[i]);
#pragma omp scan inclusive(total)
    sums[i] = static_cast<int64_t>(total);
  }
}

}  // namespace

void exclusive_sum(Cpu, const View& offsets, const View& lengths) {
  dispatch(Indices{}, lengths.dtype(), [&]<class T>() {
    *offsets.raw<int64_t>() = 0;
    sum_up(offsets.raw<int64_t>() + 1, lengths.raw<T>(), lengths.count());
  });
}

}  // namespace doppio::kernels
