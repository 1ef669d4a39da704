#include "doppio/ops/elementwise/family.h"

namespace doppio::ops {
namespace trigonometry {

struct Sin : OnReals, FromInput {
  static constexpr auto name = "Sin", doc = "The sine.";
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return kernels::sin(x);
  }
};
struct SinGradient : SlopeAtInput {
  static constexpr auto name = "SinGradient";
  template <class T>
  DOPPIO_HD T operator()(T x, T dy) const {
    return dy * kernels::cos(x);
  }
};

struct Cos : OnReals, FromInput {
  static constexpr auto name = "Cos", doc = "The cosine.";
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return kernels::cos(x);
  }
};
struct CosGradient : SlopeAtInput {
  static constexpr auto name = "CosGradient";
  template <class T>
  DOPPIO_HD T operator()(T x, T dy) const {
    return -dy * kernels::sin(x);
  }
};

struct Tan : OnReals, FromInput {
  static constexpr auto name = "Tan", doc = "The tangent.";
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return kernels::tan(x);
  }
};
struct TanGradient : SlopeAtInput {
  static constexpr auto name = "TanGradient";
  template <class T>
  DOPPIO_HD T operator()(T x, T dy) const {
    const T cosine = kernels::cos(x);
    return dy / (cosine * cosine);
  }
};

struct Asin : OnReals, FromInput {
  static constexpr auto name = "Asin", doc = "The inverse sine.";
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return kernels::asin(x);
  }
};
struct AsinGradient : SlopeAtInput {
  static constexpr auto name = "AsinGradient";
  template <class T>
  DOPPIO_HD T operator()(T x, T dy) const {
    return dy / std::sqrt(1 - x * x);
  }
};

struct Acos : OnReals, FromInput {
  static constexpr auto name = "Acos", doc = "The inverse cosine.";
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return kernels::acos(x);
  }
};
struct AcosGradient : SlopeAtInput {
  static constexpr auto name = "AcosGradient";
  template <class T>
  DOPPIO_HD T operator()(T x, T dy) const {
    return -dy / std::sqrt(1 - x * x);
  }
};

struct Atan : OnReals, FromInput {
  static constexpr auto name = "Atan", doc = "The inverse tangent.";
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return kernels::atan(x);
  }
};
struct AtanGradient : SlopeAtInput {
  static constexpr auto name = "AtanGradient";
  template <class T>
  DOPPIO_HD T operator()(T x, T dy) const {
    return dy / (1 + x * x);
  }
};

struct Sinh : OnReals, FromGradientAndInput {
  static constexpr auto name = "Sinh", doc = "The hyperbolic sine.";
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return kernels::sinh(x);
  }
};
struct SinhGradient : SlopeThenInput {
  static constexpr auto name = "SinhGradient";
  template <class T>
  DOPPIO_HD T operator()(T dy, T x) const {
    return dy * kernels::cosh(x);
  }
};

struct Cosh : OnReals, FromGradientAndInput {
  static constexpr auto name = "Cosh", doc = "The hyperbolic cosine.";
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return kernels::cosh(x);
  }
};
struct CoshGradient : SlopeThenInput {
  static constexpr auto name = "CoshGradient";
  template <class T>
  DOPPIO_HD T operator()(T dy, T x) const {
    return dy * kernels::sinh(x);
  }
};

using Functors = Types<Sin, SinGradient, Cos, CosGradient, Tan, TanGradient, Asin, AsinGradient, Acos, AcosGradient,
                       Atan, AtanGradient, Sinh, SinhGradient, Cosh, CoshGradient>;

}  // namespace trigonometry

#ifdef __CUDACC__
template void compile<trigonometry::Functors>();
#else
void register_trigonometry(Registry& registry) { add_functors(registry, trigonometry::Functors{}); }
#endif

}  // namespace doppio::ops
