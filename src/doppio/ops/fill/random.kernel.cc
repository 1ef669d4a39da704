#include "doppio/ops/fill/random.kernel.h"

#include "doppio/kernels/primitives.h"

namespace doppio::ops {

using namespace kernels;

namespace {

struct Draw {
  float* y;
  bool normal;
  float offset, scale;
  Random random;
  DOPPIO_HD void operator()(int64_t i) const {
    y[i] = offset + scale * (normal ? random.normal(i) : random.uniform(i));
  }
};

}  // namespace

template <class B>
void RandomFillKernel::operator()(B on) const {
  for_each(on, y.count(), Draw{y.raw<float>(), distribution == Distribution::Normal, offset, scale, random});
}
template void RandomFillKernel::operator()(Backend) const;

}  // namespace doppio::ops
