#include "doppio/ops/elementwise/family.h"

namespace doppio::ops::powers {

struct Abs : FromInput {
  static constexpr auto name = "Abs", doc = "|x|.";
  using Takes = WideNumbers;
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return x <= 0 ? static_cast<T>(0 - kernels::wrapping(x)) : x;
  }
};
struct AbsGradient : SlopeAtInput {
  static constexpr auto name = "AbsGradient";
  template <class T>
  DOPPIO_HD T operator()(T x, T dy) const {
    return x == 0 ? 0 : sign(x) * dy;
  }
};

struct Sign {
  static constexpr auto name = "Sign", doc = "1, 0 or -1. NaN stays NaN.";
  using Takes = WideNumbers;
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return sign(x);
  }
};

struct Ceil : OnReals {
  static constexpr auto name = "Ceil", doc = "Rounds up.";
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return std::ceil(x);
  }
};

struct Floor : OnReals {
  static constexpr auto name = "Floor", doc = "Rounds down.";
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return std::floor(x);
  }
};

struct Sqr : OnReals {
  static constexpr auto name = "Sqr", doc = "x^2.";
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return x * x;
  }
  static void gradient(auto& g) {
    g.emit("Mul", {g.computed("Scale", {g.dy(0)}, {{"scale", 2.0}}), g.x(0)}, {g.dx(0)}, {});
  }
};

struct Sqrt : OnReals {
  static constexpr auto name = "Sqrt", doc = "The square root.";
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return std::sqrt(x);
  }
  static void gradient(auto& g) {
    g.emit("Div", {g.computed("Scale", {g.dy(0)}, {{"scale", 0.5}}), g.y(0)}, {g.dx(0)}, {});
  }
};

struct Rsqrt : OnReals, FromGradientAndOutput {
  static constexpr auto name = "Rsqrt", doc = "1 / sqrt(x).";
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return 1 / std::sqrt(x);
  }
};
struct RsqrtGradient : SlopeThenOutput {
  static constexpr auto name = "RsqrtGradient";
  template <class T>
  DOPPIO_HD T operator()(T dy, T y) const {
    return dy * y * y * y / -2;
  }
};

struct Cube : FromGradientAndInput {
  static constexpr auto name = "Cube", doc = "x^3.";
  using Takes = WideNumbers;
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return static_cast<T>(kernels::wrapping(x) * x * x);
  }
};
struct CubeGradient : SlopeThenInput {
  static constexpr auto name = "CubeGradient";
  template <class T>
  DOPPIO_HD T operator()(T dy, T x) const {
    return 3 * dy * x * x;
  }
};

struct Cbrt : OnReals, FromGradientAndOutput {
  static constexpr auto name = "Cbrt", doc = "The cube root.";
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    // The library's own is many times slower on some CPUs than this estimate and one step of Newton's method.
    constexpr T kThird = T{1} / 3;
    const T size = std::abs(x);
    const bool plain = size > 0 && size <= std::numeric_limits<T>::max();
    const T estimate = kernels::exp(kernels::log(plain ? size : 1) * kThird);
    return plain ? std::copysign(estimate - (estimate - size / (estimate * estimate)) * kThird, x) : x;
  }
};
struct CbrtGradient : SlopeThenOutput {
  static constexpr auto name = "CbrtGradient";
  template <class T>
  DOPPIO_HD T operator()(T dy, T y) const {
    return dy / (3 * y * y);
  }
};

struct Reciprocal : OnReals, FromOutput {
  static constexpr auto name = "Reciprocal", doc = "1 / x.";
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return 1 / x;
  }
};
struct ReciprocalGradient : SlopeAtOutput {
  static constexpr auto name = "ReciprocalGradient";
  template <class T>
  DOPPIO_HD T operator()(T y, T dy) const {
    return -dy * y * y;
  }
};

struct Exp : OnReals {
  static constexpr auto name = "Exp", doc = "e^x.";
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return kernels::exp(x);
  }
  static void gradient(auto& g) { g.emit("Mul", {g.y(0), g.dy(0)}, {g.dx(0)}, {}); }
};

struct Log : OnReals {
  static constexpr auto name = "Log", doc = "The natural logarithm.";
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return kernels::log(x);
  }
  static void gradient(auto& g) { g.emit("Div", {g.dy(0), g.x(0)}, {g.dx(0)}, {}); }
};

struct Log1p : OnReals, FromInput {
  static constexpr auto name = "Log1p", doc = "log(1 + x).";
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return kernels::log1p(x);
  }
};
struct Log1pGradient : SlopeAtInput {
  static constexpr auto name = "Log1pGradient";
  template <class T>
  DOPPIO_HD T operator()(T x, T dy) const {
    return dy / (1 + x);
  }
};

struct Odds {
  float margin = 1e-6F;
  void describe(auto& s) { s.attribute("eps", margin, "x is kept this far from 0 and 1"); }
};
struct Logit : Odds, OnReals, FromInput {
  static constexpr auto name = "Logit", doc = "log(x / (1 - x)).";
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    const T kept = kernels::clamped<T>(x, margin, 1 - T{margin});
    return kernels::log(kept / (1 - kept));
  }
};
struct LogitGradient : Odds, SlopeAtInput {
  static constexpr auto name = "LogitGradient";
  template <class T>
  DOPPIO_HD T operator()(T x, T dy) const {
    return x < margin || x > 1 - T{margin} ? 0 : dy / (x * (1 - x));
  }
};

using Functors =
    Types<Abs, AbsGradient, Sign, Ceil, Floor, Sqr, Sqrt, Rsqrt, RsqrtGradient, Cube, CubeGradient, Cbrt, CbrtGradient,
          Reciprocal, ReciprocalGradient, Exp, Log, Log1p, Log1pGradient, Logit, LogitGradient>;

struct Power : OnReals {
  template <class T>
  DOPPIO_HD T operator()(T base, T exponent) const {
    return kernels::pow(base, exponent);
  }
};

struct FixedPower : OnReals {
  float exponent;
  template <class T>
  DOPPIO_HD T operator()(T base) const {
    return kernels::pow(base, T{exponent});
  }
};

#ifndef __CUDACC__

struct Pow {
  static constexpr auto doc = "A to the power of B, with broadcasting, or of `exponent`.";
  std::optional<float> exponent;
  Broadcast broadcast;

  void describe(Schema& s) {
    s.takes(Reals{}).input("A").strided().input("B").optional().strided().output("C").strided().in_place(2);
    s.attribute("exponent", exponent, "for one input");
    broadcast.describe(s);
    require(s.documenting() || exponent.has_value() == (s.input_count() == 1), "give either B or exponent");
  }
  TensorType infer(const Tensor& a, const Tensor* b) const {
    return b != nullptr ? broadcast.result(a, *b) : TensorType::like(a);
  }
  void run(Context& ctx, const Tensor& a, const Tensor* b, Tensor& c) const {
    if (b != nullptr) return map(ctx, Power{}, c, a, broadcast.aligned(a, *b));
    exponent == 2 ? map(ctx, Sqr{}, c, a) : map(ctx, FixedPower{{}, *exponent}, c, a);
  }

  void gradient(Gradient& g) const {
    const Arguments& pairing = g.forward().arguments;
    if (exponent) {
      const std::string lowered =
          g.computed("Pow", {g.x(0)}, {{"exponent", *exponent == 0 ? 0 : double{*exponent} - 1}});
      return g.emit("Scale", {g.computed("Mul", {lowered, g.dy(0)})}, {g.dx(0)}, {{"scale", double{*exponent}}});
    }
    const std::string ones = g.computed("ConstantFill", {g.x(1)}, {{"value", 1.0}, {"dtype_of_input", 1}});
    const std::string lowered = g.computed("Pow", {g.x(0), g.computed("Sub", {g.x(1), ones})}, pairing);
    const std::string by_base = g.computed("Mul", {g.computed("Mul", {lowered, g.dy(0)}), g.x(1)}, pairing);
    g.emit("SumReduceLike", {by_base, g.x(0)}, {g.dx(0)}, {{"broadcast", 0}});
    Arguments summing = pairing;
    summing.try_emplace("broadcast", 0);
    g.emit("SumReduceLike",
           {g.computed("Mul", {g.computed("Mul", {g.y(0), g.dy(0)}), g.computed("Log", {g.x(0)})}), g.x(1)}, {g.dx(1)},
           summing);
  }
};

#endif

}  // namespace doppio::ops::powers

namespace doppio::ops {
using namespace powers;

#ifdef __CUDACC__
template void compile<Functors, Power, FixedPower>();
#else
void register_powers(Registry& registry) {
  add_functors(registry, Functors{});
  registry.add<Pow>("Pow");
}
#endif

}  // namespace doppio::ops
