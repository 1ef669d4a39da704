// An elementwise operator is a functor of one or two elements, with `name`, `doc` and `Takes`, its dtypes.
// It may give bool. It may have `gradient(auto& g)`, attributes in `describe(auto& schema)`,
// and a member `Fault* fault` to report bad integers.
#pragma once

#include <type_traits>

#include "doppio/kernels/fault.h"
#include "doppio/kernels/launch.h"

namespace doppio {
class Registry;
}

namespace doppio::ops {

template <class F>
inline constexpr bool is_binary = std::is_invocable_v<F, float, float>;

template <class F>
inline constexpr bool is_predicate =
    std::is_same_v<bool, typename std::conditional_t<is_binary<F>, std::invoke_result<F, float, float>,
                                                     std::invoke_result<F, float>>::type>;

template <class F>
struct ElementwiseKernel {
  F functor;
  View y;
  View a;
  View b;

  /// Set when the family that nvcc compiled registers itself.
  static inline void (*on_cuda)(const ElementwiseKernel&, kernels::Cuda) = nullptr;

  void operator()(kernels::Cpu on) const { run(*this, on); }
  void operator()(kernels::Cuda on) const { on_cuda(*this, on); }

  template <class B>
  static void run(const ElementwiseKernel& kernel, B on);
};

/// What a family's functors are added to: the CPU's makes operators of them, and CUDA's gives those their kernels.
template <class B>
struct Elementwise {
  Registry& registry;

  template <class... F>
  void add() const;
};

void register_activations(Elementwise<kernels::Cpu> family);
void register_activations(Elementwise<kernels::Cuda> family);
void register_arithmetic(Elementwise<kernels::Cpu> family);
void register_arithmetic(Elementwise<kernels::Cuda> family);
void register_comparisons(Elementwise<kernels::Cpu> family);
void register_comparisons(Elementwise<kernels::Cuda> family);

}  // namespace doppio::ops
