// Scaling vectors to length 1.
#include "doppio/ops/reduce.h"

namespace doppio::ops {
namespace unit_norms {

constexpr float kLeastNorm = 1e-12F;

struct Products {
  using Total = SumOf<float>;
  const float *a, *b;
  DOPPIO_HD float operator()(int64_t i, Place) const { return a[i] * b[i]; }
};

struct Sizes {
  using Total = SumOf<float>;
  const float* x;
  DOPPIO_HD float operator()(int64_t i, Place) const { return std::abs(x[i]); }
};

struct DivideByNorm {
  using Takes = Float;
  bool squared;
  DOPPIO_HD float operator()(float x, float sum) const {
    return x / (squared ? std::max(std::sqrt(sum), float{kLeastNorm}) : sum != 0 ? sum : 1);
  }
};

struct SlopeOfDirection {
  using Takes = Float;
  DOPPIO_HD float operator()(float x, float dy, float squares, float along) const {
    const float norm = std::max(std::sqrt(squares), float{kLeastNorm});
    return (dy - x / norm * (along / norm)) / norm;
  }
};

#ifndef __CUDACC__

struct AlongAxis {
  int64_t axis = -1;

  void describe_axis(Schema& s) { s.takes(Float{}).attribute("axis", axis, "that of the vectors"); }
  TensorType infer(Inputs alike) const {
    alike[0]->axis(axis);
    return like_all(alike);
  }
  template <class Term>
  View sums(Context& ctx, const View& x, const Term& term) const {
    const View result = ctx.scratch(x.shape().with(x.axis(axis), 1), x.dtype());
    reduce(ctx, result, around_axis(x, x.axis(axis)), term);
    return result;
  }
};

template <bool Squared>
struct Normalize : AlongAxis {
  static constexpr auto doc = Squared ? "Divides each vector by its length. Zeros stay zeros."
                                      : "Divides each vector by the sum of its magnitudes. Zeros stay zeros.";

  void describe(Schema& s) { describe_axis(s.input("X").output("Y").in_place()); }
  void run(Context& ctx, const Tensor& x, Tensor& y) const {
    map(ctx, DivideByNorm{Squared}, y, x,
        Squared ? sums(ctx, x, Products{x.raw<float>(), x.raw<float>()}) : sums(ctx, x, Sizes{x.raw<float>()}));
  }
  static void gradient(Gradient& g)
    requires Squared
  {
    g.emit_gradient({g.x(0), g.dy(0)}, {g.dx(0)});
  }
};

struct NormalizeGradient : AlongAxis {
  static constexpr auto doc = kGradientDoc;

  void describe(Schema& s) { describe_axis(s.input("X").input("dY").output("dX")); }
  void run(Context& ctx, const Tensor& x, const Tensor& dy, Tensor& dx) const {
    map(ctx, SlopeOfDirection{}, dx, x, dy, sums(ctx, x, Products{x.raw<float>(), x.raw<float>()}),
        sums(ctx, x, Products{x.raw<float>(), dy.raw<float>()}));
  }
};

#endif

}  // namespace unit_norms

using namespace unit_norms;

#ifdef __CUDACC__
template void compile<Products, Sizes, DivideByNorm, SlopeOfDirection>();
#else
void register_unit_norms(Registry& registry) {
  registry.add<Normalize<true> >("Normalize");
  registry.add<Normalize<false> >("NormalizeL1");
  registry.add<NormalizeGradient>("NormalizeGradient");
}
#endif

}  // namespace doppio::ops
