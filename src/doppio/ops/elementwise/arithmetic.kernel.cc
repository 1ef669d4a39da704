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
};

struct Add : kernels::Plus {
  static constexpr auto name = "Add", doc = "A + B, with broadcasting.";
  using Takes = Numbers;
};

struct Sub {
  static constexpr auto name = "Sub", doc = "A - B, with broadcasting.";
  using Takes = Numbers;
  template <class T>
  DOPPIO_HD T operator()(T a, T b) const {
    return static_cast<T>(wrapping(a) - wrapping(b));
  }
};

struct Mul {
  static constexpr auto name = "Mul", doc = "A * B, with broadcasting.";
  using Takes = Numbers;
  template <class T>
  DOPPIO_HD T operator()(T a, T b) const {
    return static_cast<T>(wrapping(a) * wrapping(b));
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
