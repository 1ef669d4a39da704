// The activations that are made of straight pieces.
#include "doppio/ops/elementwise/family.h"

namespace doppio::ops {
namespace ramps {

struct Relu : FromOutput {
  static constexpr auto name = "Relu", doc = "max(x, 0). NaN stays NaN.";
  using Takes = Floats;
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return kernels::rectified_if(true, x);
  }
};
struct ReluGradient : SlopeAtOutput {
  static constexpr auto name = "ReluGradient";
  using Takes = Floats;
  template <class T>
  DOPPIO_HD T operator()(T y, T dy) const {
    return y > 0 ? dy : 0;
  }
};

struct Leaky {
  float alpha = 0.01F;
  void describe(auto& s) { s.attribute("alpha", alpha, "the slope of the negative side"); }
};
struct LeakyRelu : Leaky, FromOutput {
  static constexpr auto name = "LeakyRelu", doc = "x if it is positive, and otherwise alpha x.";
  using Takes = Floats;
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return x > 0 ? x : alpha * x;
  }
};
struct LeakyReluGradient : Leaky, SlopeAtOutput {
  static constexpr auto name = "LeakyReluGradient";
  using Takes = Floats;
  template <class T>
  DOPPIO_HD T operator()(T y, T dy) const {
    return y >= 0 ? dy : alpha * dy;
  }
};

struct Capped {
  float cap = 6;
  void describe(auto& s) { s.attribute("n", cap, "the cap"); }
};
struct ReluN : Capped, FromOutput {
  static constexpr auto name = "ReluN", doc = "x, kept from 0 to n.";
  using Takes = Floats;
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return kernels::clamped<T>(x, 0, cap);
  }
};
struct ReluNGradient : Capped, SlopeAtOutput {
  static constexpr auto name = "ReluNGradient";
  using Takes = Floats;
  template <class T>
  DOPPIO_HD T operator()(T y, T dy) const {
    return y > 0 && y < cap ? dy : 0;
  }
};

struct Thresholded {
  float threshold = 1;
  void describe(auto& s) { s.attribute("alpha", threshold, "the threshold"); }
};
struct ThresholdedRelu : Thresholded, OnReals, FromOutput {
  static constexpr auto name = "ThresholdedRelu", doc = "x if it is above alpha, and otherwise 0.";
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return x <= threshold ? 0 : x;
  }
};
struct ThresholdedReluGradient : Thresholded, SlopeAtOutput {
  static constexpr auto name = "ThresholdedReluGradient";
  template <class T>
  DOPPIO_HD T operator()(T y, T dy) const {
    return y != 0 ? dy : 0;
  }
};

struct Sloped {
  float alpha = 0.2F;
  float beta = 0.5F;
  void describe(auto& s) {
    s.attribute("alpha", alpha, "the slope");
    s.attribute("beta", beta, "the value at 0");
  }
};
struct HardSigmoid : Sloped, OnReals, FromOutput {
  static constexpr auto name = "HardSigmoid", doc = "alpha x + beta, kept from 0 to 1.";
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return kernels::clamped<T>(alpha * x + beta, 0, 1);
  }
};
struct HardSigmoidGradient : Sloped, SlopeAtOutput {
  static constexpr auto name = "HardSigmoidGradient";
  template <class T>
  DOPPIO_HD T operator()(T y, T dy) const {
    return y > 0 && y < 1 ? dy * alpha : 0;
  }
};

struct Bounded {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  void describe(auto& s) {
    s.attribute("min", low, "the lowest value");
    s.attribute("max", high, "the highest value");
  }
};
struct Clip : Bounded, FromOutput {
  static constexpr auto name = "Clip", doc = "x, kept from min to max. NaN stays NaN.";
  using Takes = Floats;
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return kernels::clamped<T>(x, low, high);
  }
};
struct ClipGradient : Bounded, SlopeAtOutput {
  static constexpr auto name = "ClipGradient";
  using Takes = Floats;
  template <class T>
  DOPPIO_HD T operator()(T y, T dy) const {
    return y > low && y < high ? dy : 0;
  }
};

struct ReplaceNaN : OnReals {
  static constexpr auto name = "ReplaceNaN", doc = "x, or `value` where it is NaN.";
  float value = 0;
  void describe(auto& s) { s.attribute("value", value, "the replacement"); }
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return x == x ? x : value;
  }
};

struct ClipToHalf : Clip {
  using Takes = Float;
  using Gives = Float16;
};

using Functors = Types<Relu, ReluGradient, LeakyRelu, LeakyReluGradient, ReluN, ReluNGradient, ThresholdedRelu,
                       ThresholdedReluGradient, HardSigmoid, HardSigmoidGradient, Clip, ClipGradient, ReplaceNaN>;

}  // namespace ramps

#ifdef __CUDACC__
template void compile<ramps::Functors, ramps::ClipToHalf>();
#else
void rectify(Context& ctx, const View& values) { map(ctx, ramps::Relu{}, values, values); }

void clip_to_half(Context& ctx, const View& y, const View& x) {
  constexpr float kLargest = 65504;
  map(ctx, ramps::ClipToHalf{{{-kLargest, kLargest}}}, y, x);
}

void register_ramps(Registry& registry) { add_functors(registry, ramps::Functors{}); }
#endif

}  // namespace doppio::ops
