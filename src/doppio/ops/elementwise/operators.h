#pragma once

#include "doppio/op/registry.h"
#include "doppio/ops/elementwise/broadcast.h"
#include "doppio/ops/elementwise/functor.h"

namespace doppio::ops {

template <class F>
struct FunctorOperator {
  static constexpr auto doc = F::doc;
  F functor;

  void describe_functor(Schema& s) {
    if (is_predicate<F>) s.of(Types<bool>{});
    s.takes(typename F::Takes{});
    if constexpr (requires { functor.describe(s); }) functor.describe(s);
  }

  static TensorType result(TensorType type) {
    if (is_predicate<F>) type.dtype = DType::Bool;
    return type;
  }

  void gradient(Gradient& g) const
    requires requires { functor.gradient(g); }
  {
    functor.gradient(g);
  }

  void launch(Context& ctx, const View& y, const View& a, const View& b) const {
    ElementwiseKernel<F> kernel{functor, y, a, b};
    if constexpr (requires { functor.fault; }) kernel.functor.fault = is_floating(a.dtype()) ? nullptr : ctx.fault();
    ctx.launch(kernel);
  }
};

template <class F>
struct UnaryOperator : FunctorOperator<F> {
  void describe(Schema& s) { this->describe_functor(s.input("X").strided().output("Y").strided().in_place()); }
  static TensorType infer(const Tensor& x) { return UnaryOperator::result(TensorType::like(x)); }
  void run(Context& ctx, const Tensor& x, Tensor& y) const { this->launch(ctx, y, x, x); }
};

template <class F>
struct BinaryOperator : FunctorOperator<F> {
  Broadcast broadcast;

  void describe(Schema& s) {
    this->describe_functor(s.input("A").strided().input("B").strided().output("C").strided().in_place(2));
    broadcast.describe(s);
  }
  TensorType infer(const Tensor& a, const Tensor& b) const { return this->result(broadcast.result(a, b)); }
  void run(Context& ctx, const Tensor& a, const Tensor& b, Tensor& c) const {
    this->launch(ctx, c, a, broadcast.aligned(a, b));
  }
};

}  // namespace doppio::ops
