#include "doppio/ops/elementwise/family.h"

namespace doppio::ops {

struct Relu {
  static constexpr auto name = "Relu", doc = "max(x, 0). NaN stays NaN.";
  using Takes = Floats;
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return kernels::rectified_if(true, x);
  }
  static void gradient(auto& g) { g.emit("ReluGradient", {g.y(0), g.dy(0)}, {g.dx(0)}); }
};

struct ReluGradient {
  static constexpr auto name = "ReluGradient", doc = "From Relu's output, A, and its gradient, B.";
  using Takes = Floats;
  template <class T>
  DOPPIO_HD T operator()(T y, T dy) const {
    return y > 0 ? dy : 0;
  }
};

struct Sigmoid {
  static constexpr auto name = "Sigmoid", doc = "1 / (1 + exp(-x)).";
  using Takes = Floats;
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return 1 / (1 + kernels::exp(-x));
  }
  static void gradient(auto& g) { g.emit("SigmoidGradient", {g.y(0), g.dy(0)}, {g.dx(0)}); }
};

struct SigmoidGradient {
  static constexpr auto name = "SigmoidGradient", doc = "From Sigmoid's output, A, and its gradient, B.";
  using Takes = Floats;
  template <class T>
  DOPPIO_HD T operator()(T y, T dy) const {
    return dy * y * (1 - y);
  }
};

struct Tanh {
  static constexpr auto name = "Tanh", doc = "The hyperbolic tangent.";
  using Takes = Floats;
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return kernels::tanh(x);
  }
  static void gradient(auto& g) { g.emit("TanhGradient", {g.y(0), g.dy(0)}, {g.dx(0)}); }
};

struct TanhGradient {
  static constexpr auto name = "TanhGradient", doc = "From Tanh's output, A, and its gradient, B.";
  using Takes = Floats;
  template <class T>
  DOPPIO_HD T operator()(T y, T dy) const {
    return dy * (1 - y * y);
  }
};

void register_activations(Elementwise<kernels::Backend> family) {
  family.add<Relu, ReluGradient, Sigmoid, SigmoidGradient, Tanh, TanhGradient>();
}

}  // namespace doppio::ops
