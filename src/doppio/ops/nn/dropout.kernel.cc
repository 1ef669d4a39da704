#include "doppio/ops/nn/dropout.kernel.h"

#include "doppio/kernels/primitives.h"

namespace doppio::ops {

using namespace kernels;

namespace {

struct DrawMask {
  bool* mask;
  float ratio;
  Random random;
  DOPPIO_HD void operator()(int64_t i) const { mask[i] = random.uniform(i) >= ratio; }
};

struct KeepScaled {
  float ratio;
  template <class T>
  DOPPIO_HD T operator()(T x, bool keep) const {
    return keep ? x / (1 - T{ratio}) : 0;
  }
};

}  // namespace

template <class B>
void DropoutKernel::operator()(B on) const {
  if (random) for_each(on, mask.count(), DrawMask{mask.raw<bool>(), ratio, *random});
  dispatch(Floats{}, x.dtype(), [&]<class T>() { map<T, T, bool>(on, KeepScaled{ratio}, y, x, mask); });
}
template void DropoutKernel::operator()(Backend) const;

}  // namespace doppio::ops
