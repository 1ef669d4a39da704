#pragma once

#include "doppio/ops/elementwise/broadcast.h"
#include "doppio/ops/kernel.h"

namespace doppio::ops {

inline View shaped_as(Context& ctx, const View& like, const Tensor& x) {
  return x.shape() == like.shape() ? View(x) : as_shape(ctx.in_order(x, Dims::iota(x.rank())), like.shape());
}

template <class F>
struct FunctorOperator {
  static constexpr auto doc = F::doc;
  static constexpr size_t kArity = MapKernel<F>::kArity;
  static constexpr bool kNamesPorts = requires { F::ports; };
  static constexpr bool kBroadcasts = kArity == 2 && !kNamesPorts;
  F functor;
  Broadcast broadcast;

  void describe(Schema& s) {
    if constexpr (kNamesPorts) {
      for (const char* name : F::ports) s.input(name).strided();
    } else {
      kBroadcasts ? s.input("A").strided().input("B").strided() : s.input("X").strided();
    }
    s.takes(typename F::Takes{}).output(kNamesPorts ? "dX" : kBroadcasts ? "C" : "Y").strided().in_place(kArity);
    if (MapKernel<F>::kGivesBool) s.of(Types<bool>{});
    if constexpr (requires { functor.describe(s); }) functor.describe(s);
    if (kBroadcasts) broadcast.describe(s);
  }

  TensorType infer(Inputs inputs) const {
    TensorType type = kBroadcasts ? broadcast.result(*inputs[0], *inputs[1]) : TensorType::like(*inputs[0]);
    // As in Caffe2, a gradient only needs the right number of elements.
    for (size_t i = 1; !kBroadcasts && i < kArity; ++i) require_count(*inputs[i], inputs[0]->count(), "each input");
    if (MapKernel<F>::kGivesBool) type.dtype = DType::Bool;
    return type;
  }

  void run(Context& ctx, Inputs inputs, Tensor& y) const {
    F bound = functor;
    if constexpr (requires { bound.fault; }) bound.fault = is_floating(y.dtype()) ? nullptr : ctx.fault();
    if constexpr (kBroadcasts) {
      map(ctx, bound, y, *inputs[0], broadcast.aligned(*inputs[0], *inputs[1]));
    } else {
      [&]<size_t... I>(std::index_sequence<I...>) {
        map(ctx, bound, y, shaped_as(ctx, y, *inputs[I])...);
      }(std::make_index_sequence<kArity>{});
    }
  }

  void gradient(Gradient& g) const
    requires requires { functor.gradient(g); }
  {
    functor.gradient(g);
  }
};

template <class... F>
void add_functors(Registry& registry, Types<F...>) {
  (registry.add<FunctorOperator<F>>(F::name), ...);
}

}  // namespace doppio::ops
