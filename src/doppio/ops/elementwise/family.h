// An elementwise operator is a functor of one to three elements, with `name`, `doc` and `Takes`, its dtypes. It may
// give bool. It may have `gradient(auto& g)`, attributes in `describe(auto& schema)`, `ports`, the names of its inputs,
// and a member `Fault* fault` to report bad integers. One of two elements without `ports` broadcasts.
#pragma once

#include "doppio/ops/kernel.h"
#ifndef __CUDACC__
#include "doppio/ops/elementwise/operators.h"
#endif

namespace doppio::ops {

/// Bases that give a functor the gradient operator of its name, with these inputs.
struct FromInput {
  static void gradient(auto& g) { g.emit_gradient({g.x(0), g.dy(0)}, {g.dx(0)}); }
};
struct FromOutput {
  static void gradient(auto& g) { g.emit_gradient({g.y(0), g.dy(0)}, {g.dx(0)}); }
};
struct FromGradientAndInput {
  static void gradient(auto& g) { g.emit_gradient({g.dy(0), g.x(0)}, {g.dx(0)}); }
};
struct FromGradientAndOutput {
  static void gradient(auto& g) { g.emit_gradient({g.dy(0), g.y(0)}, {g.dx(0)}); }
};

/// And the bases of those operators.
struct Slope {
  static constexpr auto doc = "The gradient of the operator that it is named after.";
  using Takes = Reals;
};
struct SlopeAtInput : Slope {
  static constexpr const char* ports[] = {"X", "dY"};
};
struct SlopeAtOutput : Slope {
  static constexpr const char* ports[] = {"Y", "dY"};
};
struct SlopeThenInput : Slope {
  static constexpr const char* ports[] = {"dY", "X"};
};
struct SlopeThenOutput : Slope {
  static constexpr const char* ports[] = {"dY", "Y"};
};

struct OnReals {
  using Takes = Reals;
};

template <class T>
DOPPIO_HD T sign(T x) {
  return x > 0 ? 1 : x < 0 ? -1 : x;
}

}  // namespace doppio::ops
