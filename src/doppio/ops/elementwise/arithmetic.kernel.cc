#include "doppio/ops/elementwise/family.h"

namespace doppio::ops::arithmetic {

using kernels::wrapping;

struct Negative {
  static constexpr auto name = "Negative", doc = "-x.";
  using Takes = Numbers;
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return static_cast<T>(-wrapping(x));
  }
  static void gradient(auto& g) { g.emit(name, {g.dy(0)}, {g.dx(0)}); }
};

struct Binary {
  using Takes = Numbers;
  static void gradient(auto& g) { g.emit_gradient({g.dy(0), g.x(0), g.x(1)}, {g.dx(0), g.dx(1)}); }
};

struct Add : Binary, kernels::Plus {
  static constexpr auto name = "Add", doc = "A + B, with broadcasting.";
};

struct Sub : Binary {
  static constexpr auto name = "Sub", doc = "A - B, with broadcasting.";
  template <class T>
  DOPPIO_HD T operator()(T a, T b) const {
    return static_cast<T>(wrapping(a) - wrapping(b));
  }
};

struct Mul : Binary {
  static constexpr auto name = "Mul", doc = "A * B, with broadcasting.";
  template <class T>
  DOPPIO_HD T operator()(T a, T b) const {
    return static_cast<T>(wrapping(a) * wrapping(b));
  }
};

struct Div {
  static constexpr auto name = "Div",
                        doc = "A / B, with broadcasting. Integers round toward zero, and must not be divided by zero.";
  using Takes = Numbers;
  Fault* fault;
  template <class T>
  DOPPIO_HD T operator()(T a, T b) const {
    if constexpr (std::is_integral_v<T>) {
      if (b == 0) return fault->report(Fault::DivisionByZero), 0;
      if (b == -1) return Negative{}(a);  // the lowest integer would trap
    }
    return a / b;
  }
  static void gradient(auto& g) { g.emit_gradient({g.dy(0), g.x(0), g.x(1), g.y(0)}, {g.dx(0), g.dx(1)}); }
};

struct Times {
  using Takes = Floats;
  double factor;
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return x * static_cast<T>(factor);
  }
};

struct Mod {
  static constexpr auto name = "Mod", doc = "The remainder of dividing by `divisor`.";
  using Takes = Indices;
  int64_t divisor = 1;
  bool follows_divisor = false;
  void describe(auto& s) {
    s.attribute("divisor", divisor, "not zero").required();
    s.attribute("sign_follow_divisor", follows_divisor, "give it the divisor's sign, and not the dividend's");
    require(divisor != 0, "the divisor must not be zero");
  }
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    // Most processors divide 32-bit numbers several times faster.
    const bool narrow = x == static_cast<int32_t>(x) && divisor == static_cast<int32_t>(divisor);
    const int64_t rest = divisor == -1 ? 0
                         : narrow      ? static_cast<int32_t>(x) % static_cast<int32_t>(divisor)
                                       : x % divisor;
    return static_cast<T>(follows_divisor && rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest);
  }
};

using Functors = Types<Negative, Add, Sub, Mul, Div, Mod>;

}  // namespace doppio::ops::arithmetic

#ifdef __CUDACC__
template void doppio::ops::compile<doppio::ops::arithmetic::Functors, doppio::ops::arithmetic::Times>();
#else
#include "doppio/ops/elementwise/arithmetic.h"

namespace doppio::ops {

void add(Context& ctx, const View& y, const View& a, const View& b) { map(ctx, arithmetic::Add{}, y, a, b); }
void subtract(Context& ctx, const View& y, const View& a, const View& b) { map(ctx, arithmetic::Sub{}, y, a, b); }
void multiply(Context& ctx, const View& y, const View& a, const View& b) { map(ctx, arithmetic::Mul{}, y, a, b); }
void divide(Context& ctx, const View& y, const View& a, const View& b) { map(ctx, arithmetic::Div{}, y, a, b); }
void scale(Context& ctx, const View& y, const View& x, double factor) { map(ctx, arithmetic::Times{factor}, y, x); }

void register_arithmetic(Registry& registry) { add_functors(registry, arithmetic::Functors{}); }

}  // namespace doppio::ops
#endif
