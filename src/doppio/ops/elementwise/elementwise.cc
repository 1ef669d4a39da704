#include "doppio/ops/elementwise/functor.h"
#include "doppio/ops/families.h"

namespace doppio::ops {
namespace {

template <class B>
void register_for(Elementwise<B> family) {
  register_activations(family);
  register_arithmetic(family);
  register_comparisons(family);
}

}  // namespace

void register_elementwise(Registry& registry) {
  register_for<kernels::Cpu>({registry});
  if constexpr (kWithCuda) register_for<kernels::Cuda>({registry});
}

}  // namespace doppio::ops
