#include "doppio/kernels/scan.h"

#include "doppio/base/attributes.h"

namespace doppio::kernels {

namespace {

template <class Sum, class T>
DOPPIO_VECTORIZED void add_up(Sum* sums, const T* terms, int64_t count) {
  Sum total = 0;
#pragma omp simd reduction(inscan, + : total)
  for (int64_t i = 0; i < count; ++i) {
    total += static_cast<Sum>(terms[i]);
#pragma omp scan inclusive(total)
    sums[i] = total;
  }
}

}  // namespace

void exclusive_sum(Cpu, const View& offsets, const View& lengths) {
  if (offsets.count() == 0) return;
  dispatch(Indices{}, offsets.dtype(), [&]<class Offset>() {
    auto* const sums = offsets.raw<std::make_unsigned_t<Offset>>();
    sums[0] = 0;
    dispatch(Indices{}, lengths.dtype(), [&]<class T>() { add_up(sums + 1, lengths.raw<T>(), offsets.count() - 1); });
  });
}

}  // namespace doppio::kernels
