#include "doppio/kernels/scan.h"

#include "doppio/kernels/math.h"

namespace doppio::kernels {

void exclusive_sum(Cpu, const View& offsets, const View& lengths) {
  dispatch(Indices{}, lengths.dtype(), [&]<class T>() {
    auto* out = offsets.raw<int64_t>();
    const T* in = lengths.raw<T>();
    int64_t total = out[0] = 0;
    for (int64_t i = 0, count = lengths.count(); i < count; ++i) out[i + 1] = total = Plus{}(total, int64_t{in[i]});
  });
}

}  // namespace doppio::kernels
