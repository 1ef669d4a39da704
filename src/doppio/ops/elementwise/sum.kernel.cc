#include "doppio/ops/elementwise/sum.kernel.h"

#include "doppio/kernels/primitives.h"

namespace doppio::ops {

using namespace kernels;

namespace {

struct Total {
  template <class... T>
  DOPPIO_HD auto operator()(T... terms) const {
    return static_cast<std::common_type_t<T...>>((... + wrapping(terms)));
  }
};

}  // namespace

template <class B>
void SumKernel::operator()(B on) const {
  dispatch(Numbers{}, y.dtype(), [&]<class T>() {
    if (count == 2) map<T, T, T>(on, Total{}, y, terms[0], terms[1]);
    if (count == 3) map<T, T, T, T>(on, Total{}, y, terms[0], terms[1], terms[2]);
    if (count == 4) map<T, T, T, T, T>(on, Total{}, y, terms[0], terms[1], terms[2], terms[3]);
  });
}
template void SumKernel::operator()(Backend) const;

}  // namespace doppio::ops
