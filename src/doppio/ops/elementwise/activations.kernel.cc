// The smooth activations.
#include <numbers>

#include "doppio/ops/elementwise/family.h"

namespace doppio::ops {
namespace activations {

struct Sigmoid : FromOutput {
  static constexpr auto name = "Sigmoid", doc = "1 / (1 + exp(-x)).";
  using Takes = Floats;
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return kernels::sigmoid(x);
  }
};
struct SigmoidGradient : SlopeAtOutput {
  static constexpr auto name = "SigmoidGradient";
  using Takes = Floats;
  template <class T>
  DOPPIO_HD T operator()(T y, T dy) const {
    return dy * y * (1 - y);
  }
};

struct Tanh : FromOutput {
  static constexpr auto name = "Tanh", doc = "The hyperbolic tangent.";
  using Takes = Floats;
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return kernels::tanh(x);
  }
};
struct TanhGradient : SlopeAtOutput {
  static constexpr auto name = "TanhGradient";
  using Takes = Floats;
  template <class T>
  DOPPIO_HD T operator()(T y, T dy) const {
    return dy * (1 - y * y);
  }
};

struct Softplus : OnReals, FromOutput {
  static constexpr auto name = "Softplus", doc = "log(1 + exp(x)).";
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return kernels::softplus(x);
  }
};
struct SoftplusGradient : SlopeAtOutput {
  static constexpr auto name = "SoftplusGradient";
  template <class T>
  DOPPIO_HD T operator()(T y, T dy) const {
    return -dy * kernels::expm1(-y);
  }
};

struct Softsign : OnReals, FromInput {
  static constexpr auto name = "Softsign", doc = "x / (1 + |x|).";
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return x / (1 + std::abs(x));
  }
};
struct SoftsignGradient : SlopeAtInput {
  static constexpr auto name = "SoftsignGradient";
  template <class T>
  DOPPIO_HD T operator()(T x, T dy) const {
    return dy / ((1 + std::abs(x)) * (1 + std::abs(x)));
  }
};

struct Erf : OnReals, FromInput {
  static constexpr auto name = "Erf", doc = "The error function.";
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return kernels::erf(x);
  }
};
struct ErfGradient : SlopeAtInput {
  static constexpr auto name = "ErfGradient";
  template <class T>
  DOPPIO_HD T operator()(T x, T dy) const {
    return dy * 2 * std::numbers::inv_sqrtpi_v<T> * kernels::exp(-x * x);
  }
};

struct Exponential {
  float alpha = 1;
  void describe(auto& s) { s.attribute("alpha", alpha, "the depth of the negative side"); }
};
struct Elu : Exponential, OnReals, FromOutput {
  static constexpr auto name = "Elu", doc = "x if it is positive, and otherwise alpha (exp(x) - 1).";
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return x > 0 ? x : alpha * kernels::expm1(x);
  }
};
struct EluGradient : Exponential, SlopeAtOutput {
  static constexpr auto name = "EluGradient";
  template <class T>
  DOPPIO_HD T operator()(T y, T dy) const {
    return y > 0 ? dy : dy * (y + alpha);
  }
};

struct SelfNormalizing {
  float alpha = 1.6732632F;
  float scale = 1.050701F;
  void describe(auto& s) {
    s.attribute("alpha", alpha, "as for Elu");
    s.attribute("scale", scale, "the factor");
  }
};
struct Selu : SelfNormalizing, OnReals, FromOutput {
  static constexpr auto name = "Selu", doc = "A multiple of Elu.";
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return scale * (x > 0 ? x : alpha * kernels::expm1(x));
  }
};
struct SeluGradient : SelfNormalizing, SlopeAtOutput {
  static constexpr auto name = "SeluGradient";
  template <class T>
  DOPPIO_HD T operator()(T y, T dy) const {
    return dy * (y > 0 ? T{scale} : y + T{scale} * alpha);
  }
};

struct Swish : OnReals {
  static constexpr auto name = "Swish", doc = "x sigmoid(x).";
  static void gradient(auto& g) { g.emit_gradient({g.x(0), g.y(0), g.dy(0)}, {g.dx(0)}); }
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return x * kernels::sigmoid(x);
  }
};
struct SwishGradient : Slope {
  static constexpr auto name = "SwishGradient";
  static constexpr const char* ports[] = {"X", "Y", "dY"};
  template <class T>
  DOPPIO_HD T operator()(T x, T y, T dy) const {
    return dy * (y + kernels::sigmoid(x) * (1 - y));
  }
};

/// tanh(softplus(x)), with one exponential. Past the cap it rounds to 1.
template <class T>
DOPPIO_HD T mish_gate(T x) {
  const T grown = kernels::exp(x > 20 ? 20 : x);
  const T excess = grown * (grown + 2);
  return excess / (excess + 2);
}

struct Mish : OnReals {
  static constexpr auto name = "Mish", doc = "x tanh(softplus(x)).";
  static void gradient(auto& g) { g.emit_gradient({g.x(0), g.y(0), g.dy(0)}, {g.dx(0)}); }
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return x * mish_gate(x);
  }
};
struct MishGradient : Slope {
  static constexpr auto name = "MishGradient";
  static constexpr const char* ports[] = {"X", "Y", "dY"};
  template <class T>
  DOPPIO_HD T operator()(T x, T /*y*/, T dy) const {
    const T gate = mish_gate(x);
    return dy * (gate + x * kernels::sigmoid(x) * (1 - gate * gate));
  }
};

struct Gaussian {
  bool fast = false;
  void describe(auto& s) { s.attribute("fast_gelu", fast, "approximate the distribution with tanh"); }

  static constexpr double kCubic = 0.044715;
  template <class T>
  static constexpr T kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  template <class T>
  DOPPIO_HD static T exact(T x) {
    return (1 + kernels::erf(x / std::numbers::sqrt2_v<T>)) / 2;
  }
  template <class T>
  DOPPIO_HD static T approximate(T x) {
    return kernels::sigmoid(2 * kRootOfTwoOverPi<T> * x * (1 + T(kCubic) * x * x));
  }
};
struct Gelu : Gaussian, OnReals, FromGradientAndInput {
  static constexpr auto name = "Gelu", doc = "x times the standard normal distribution at x.";
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return x * (fast ? approximate(x) : exact(x));
  }
};
struct GeluGradient : Gaussian, SlopeThenInput {
  static constexpr auto name = "GeluGradient";
  template <class T>
  DOPPIO_HD T operator()(T dy, T x) const {
    const T share = fast ? approximate(x) : exact(x);
    const T density = fast ? 2 * share * (1 - share) * (1 + T(3 * kCubic) * x * x) : kernels::exp(x * x / -2) / 2;
    return dy * (share + x * kRootOfTwoOverPi<T> * density);
  }
};

using Functors = Types<Sigmoid, SigmoidGradient, Tanh, TanhGradient, Softplus, SoftplusGradient, Softsign,
                       SoftsignGradient, Erf, ErfGradient, Elu, EluGradient, Selu, SeluGradient, Swish, SwishGradient,
                       Mish, MishGradient, Gelu, GeluGradient>;

}  // namespace activations

#ifdef __CUDACC__
template void compile<activations::Functors>();
#else
void register_activations(Registry& registry) { add_functors(registry, activations::Functors{}); }
#endif

}  // namespace doppio::ops
