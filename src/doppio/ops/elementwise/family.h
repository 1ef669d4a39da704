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
    using Out = std::conditional_t<is_predicate<F>, bool, T>;
    if constexpr (is_binary<F>) {
      kernels::map<Out, T, T>(on, kernel.functor, kernel.y, kernel.a, kernel.b);
    } else {
      kernels::map<Out, T>(on, kernel.functor, kernel.y, kernel.a);
    }
  });
}

/// Gives an input of a binary operator its gradient from one that has the output's shape.
void reduce_into_dx(auto& g, size_t input, const std::string& full) {
  auto arguments = g.forward().arguments;
  // A is never broadcast by the older rule, and NumPy's is the default of the operator but not of the sum.
  if (input == 0) arguments.clear();
  arguments.try_emplace("broadcast", 0);
  g.emit("SumReduceLike", {full, g.x(input)}, {g.dx(input)}, arguments);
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
