#include "doppio/ops/elementwise/family.h"

namespace doppio::ops {

struct Relu {
  static constexpr auto name = "Relu", doc = "max(x, 0). NaN stays NaN.";
  using Takes = Floats;
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return x < 0 ? 0 : x;
  }
};

struct Sigmoid {
  static constexpr auto name = "Sigmoid", doc = "1 / (1 + exp(-x)).";
  using Takes = Floats;
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return 1 / (1 + kernels::exp(-x));
  }
};

struct Tanh {
  static constexpr auto name = "Tanh", doc = "The hyperbolic tangent.";
  using Takes = Floats;
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return kernels::tanh(x);
  }
};

void register_activations(Elementwise<kernels::Backend> family) { family.add<Relu, Sigmoid, Tanh>(); }

}  // namespace doppio::ops
