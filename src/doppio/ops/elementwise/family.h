// What a file of elementwise functors includes. nvcc sees the kernels, and only g++ the operators around them.
#pragma once

#include "doppio/kernels/primitives.h"
#include "doppio/ops/elementwise/functor.h"

#ifndef __CUDACC__
#include "doppio/ops/elementwise/operators.h"
#endif

namespace doppio::ops {

template <class F>
template <class B>
void ElementwiseKernel<F>::run(const ElementwiseKernel& kernel, B on) {
  dispatch(typename F::Takes{}, kernel.a.dtype(), [&]<class T>() {
    if constexpr (is_binary<F>) {
      kernels::map<T, T, T>(on, kernel.functor, kernel.y, kernel.a, kernel.b);
    } else {
      kernels::map<T, T>(on, kernel.functor, kernel.y, kernel.a);
    }
  });
}

template <class B>
template <class... F>
void Elementwise<B>::add() const {
#ifdef __CUDACC__
  ((ElementwiseKernel<F>::on_cuda = &ElementwiseKernel<F>::template run<B>), ...);
#else
  (registry.add<std::conditional_t<is_binary<F>, BinaryOperator<F>, UnaryOperator<F> > >(F::name), ...);
#endif
}

}  // namespace doppio::ops
