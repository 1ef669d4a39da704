#include "doppio/kernels/scan.h"

#include "doppio/base/attributes.h"

namespace doppio::kernels {

namespace {

/// An inclusive scan into the next places would stall: its stores and the next loads would meet within a page.
template <class Sum, class T>
DOPPIO_VECTORIZED void add_up(Sum* sums, const T* terms, int64_t count) {
  Sum total = 0;
#pragma omp simd reduction(inscan, + : total)
  for (int64_t i = 0; i < count; ++i) {
    sums[i] = total;
#pragma omp scan exclusive(total)
    total += static_cast<Sum>(terms[i]);
  }
  sums[count] = total;
}

}  // namespace

void exclusive_sum(Cpu, const View& offsets, const View& lengths) {
  if (offsets.count() == 0) return;
  dispatch(Indices{}, offsets.dtype(), [&]<class Offset>() {
    auto* const sums = offsets.raw<std::make_unsigned_t<Offset>>();
    dispatch(Indices{}, lengths.dtype(), [&]<class T>() { add_up(sums, lengths.raw<T>(), offsets.count() - 1); });
  });
}

}  // namespace doppio::kernels
