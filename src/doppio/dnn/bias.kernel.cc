#include "doppio/dnn/bias.kernel.h"

#include "doppio/kernels/primitives.h"

namespace doppio::dnn {

using namespace kernels;

template <class B>
void AddBias::operator()(B on) const {
  dispatch(Types<float, Float16, BFloat16>{}, y.dtype(), [&]<class T>() { map<T, T, T>(on, Plus{}, y, y, bias); });
}
template void AddBias::operator()(Backend) const;

}  // namespace doppio::dnn
