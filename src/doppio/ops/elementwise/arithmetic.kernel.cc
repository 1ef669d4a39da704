#include "doppio/ops/elementwise/family.h"

namespace doppio::ops {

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

struct Add : kernels::Plus {
  static constexpr auto name = "Add", doc = "A + B, with broadcasting.";
  using Takes = Numbers;
  static void gradient(auto& g) {
    reduce_into_dx(g, 0, g.dy(0));
    reduce_into_dx(g, 1, g.dy(0));
  }
};

struct Sub {
  static constexpr auto name = "Sub", doc = "A - B, with broadcasting.";
  using Takes = Numbers;
  template <class T>
  DOPPIO_HD T operator()(T a, T b) const {
    return static_cast<T>(wrapping(a) - wrapping(b));
  }
  static void gradient(auto& g) {
    const std::string negated = g.temporary();
    g.emit("Negative", {g.dy(0)}, {negated}, {});
    reduce_into_dx(g, 0, g.dy(0));
    reduce_into_dx(g, 1, negated);
  }
};

struct Mul {
  static constexpr auto name = "Mul", doc = "A * B, with broadcasting.";
  using Takes = Numbers;
  template <class T>
  DOPPIO_HD T operator()(T a, T b) const {
    return static_cast<T>(wrapping(a) * wrapping(b));
  }
  static void gradient(auto& g) {
    for (const size_t input : {0, 1}) {
      const std::string product = g.temporary();
      g.emit(name, {g.dy(0), g.x(1 - input)}, {product},
             input == 0 ? g.forward().arguments : decltype(g.forward().arguments)());
      reduce_into_dx(g, input, product);
    }
  }
};

struct Div {
  static constexpr auto name = "Div",
                        doc = "A / B, with broadcasting. Integers round toward zero, and must not be divided by zero.";
  using Takes = Numbers;
  kernels::Fault* fault;
  template <class T>
  DOPPIO_HD T operator()(T a, T b) const {
    if constexpr (std::is_integral_v<T>) {
      if (b == 0) return fault->report(kernels::Fault::DivisionByZero), 0;
      if (b == -1) return Negative{}(a);  // the lowest integer would trap
    }
    return a / b;
  }
};

void register_arithmetic(Elementwise<kernels::Backend> family) { family.add<Negative, Add, Sub, Mul, Div>(); }

}  // namespace doppio::ops
