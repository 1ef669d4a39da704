// Operators with a parameter or a statistic for each channel.
#include "doppio/ops/reduce.h"
#ifndef __CUDACC__
#include "doppio/ops/elementwise/arithmetic.h"
#endif

namespace doppio::ops {
namespace channels {

/// The terms a b, or with `negative` only those where b is not positive.
struct ChannelTerms {
  using Total = SumOf<float>;
  const float *a, *b;
  bool negative;
  DOPPIO_HD float operator()(int64_t i, Place) const { return negative && b[i] > 0 ? 0 : a[i] * b[i]; }
};

struct Leak {
  using Takes = Floats;
  template <class T>
  using Inputs = Types<float, T, T>;
  template <class T>
  DOPPIO_HD T operator()(float slope, T x, T value) const {
    return x > 0 ? value : slope * value;
  }
};

struct Linear {
  using Takes = Float;
  float gain = 1, offset = 1;
  DOPPIO_HD float operator()(float x, float w, float b) const { return x * (w * gain) + b * offset; }
};

#ifndef __CUDACC__

/// A contiguous tensor as (before, channels, after).
class Channels {
 public:
  explicit Channels(const Dims& shape) : shape_(shape) {}

  TensorType vector_type() const { return {DType::Float32, {shape_[1]}}; }
  int64_t terms() const { return shape_[0] * shape_[2]; }
  void require_vectors(Inputs vectors) const {
    for (const Tensor* vector : vectors) require_count(*vector, shape_[1], "a value for each channel");
  }
  View whole(const View& tensor) const { return as_shape(tensor, shape_); }
  static View each(const View& vector) { return as_shape(vector, {vector.count(), 1}); }

  void sum(Context& ctx, const View& y, const View& x, int64_t divisor = 1) const {
    sum_to(ctx, y, whole(x), {shape_[1], 1}, divisor);
  }
  void sum_products(Context& ctx, const View& y, const View& a, const View& b, int64_t divisor = 1,
                    bool negative = false) const {
    reduce_to(ctx, y, shape_, {1, shape_[1], 1}, ChannelTerms{a.raw<float>(), b.raw<float>(), negative}, divisor);
  }

 private:
  Dims shape_;
};

struct OnImages {
  ImageOrder order;

  Channels of(const View& x) const { return Channels(order.around_channels(x)); }
};

struct PRelu : OnImages {
  static constexpr auto doc = "x if it is positive, and otherwise x times its channel's slope, or the only one.";

  void describe(Schema& s) {
    order.describe(
        s.takes(Floats{}).input("X").strided().input("slopes").of(Float{}).weight().output("Y").strided().in_place());
  }
  TensorType infer(const Tensor& x, Inputs slopes) const {
    if (slopes[0]->count() != 1) of(x).require_vectors(slopes);
    return TensorType::like(x);
  }
  void run(Context& ctx, const Tensor& x, const Tensor& slopes, Tensor& y) const {
    map(ctx, Leak{}, y,
        as_shape(slopes, Dims{slopes.count()} + Dims::filled(order.channels_last() ? 0 : std::max(x.rank() - 2, 0), 1)),
        x, x);
  }
  static void gradient(Gradient& g) { g.emit_gradient({g.y(0), g.dy(0), g.x(0), g.x(1)}, g.all_dx()); }
};

struct PReluGradient : OnImages {
  static constexpr auto doc = kGradientDoc;

  void describe(Schema& s) {
    order.describe(outputs(inputs(s.takes(Float{}), {"Y", "dY", "X", "slopes"}), {"dX", "dslopes"}));
  }
  Channels sharing(const View& x, const View& slopes) const {
    return slopes.count() == 1 ? Channels({1, 1, x.count()}) : of(x);
  }
  std::array<TensorType, 2> infer(Inputs in) const {
    sharing(*in[2], *in[3]).require_vectors(in.last(1));
    return {like_all(in.first(3)), type_of(*in[3])};
  }
  void run(Context& ctx, const Tensor&, const Tensor& dy, const Tensor& x, const Tensor& slopes, Tensor& dx,
           Tensor& dslopes) const {
    const Channels channels = sharing(x, slopes);
    channels.sum_products(ctx, dslopes, dy, x, 1, true);
    map(ctx, Leak{}, channels.whole(dx), Channels::each(slopes), channels.whole(x), channels.whole(dy));
  }
};

struct OnColumns {
  int64_t axis = 1;

  void describe_axis(Schema& s) {
    s.takes(Float{}).attribute("axis", axis, "the first of the axes that are the columns");
  }
  Channels of(const View& x) const { return Channels(matrix_shape(x, x.axis(axis)) + Dims{1}); }
};

struct ElementwiseLinear : OnColumns {
  static constexpr auto doc = "X w + b, with one value of each for a column.";

  void describe(Schema& s) {
    describe_axis(s.input("X").input("w").weight().input("b").weight().output("Y").in_place());
  }
  TensorType infer(const Tensor& x, Inputs vectors) const {
    of(x).require_vectors(vectors);
    return type_of(x);
  }
  void run(Context& ctx, const Tensor& x, const Tensor& w, const Tensor& b, Tensor& y) const {
    map(ctx, Linear{}, of(x).whole(y), of(x).whole(x), Channels::each(w), Channels::each(b));
  }
  static void gradient(Gradient& g) { g.emit_gradient({g.dy(0), g.x(0), g.x(1)}, g.all_dx()); }
};

template <class Base>
struct AffineGradient : Base {
  static constexpr auto doc = kGradientDoc;
  bool learnable = std::is_same_v<Base, OnColumns>;

  void describe(Schema& s) {
    if constexpr (std::is_same_v<Base, OnColumns>) {
      this->describe_axis(s);
    } else {
      this->order.describe(s.takes(Float{}).attribute("is_learnable", learnable,
                                                      "take X, and give the gradients of the scale and the bias"));
    }
    s.input("dY").output("dX");
    if (learnable || s.documenting())
      s.input("X").optional(!learnable).output("dscale").optional(!learnable).output("dbias").optional(!learnable);
    s.input("scale");
  }
  std::array<TensorType, 3> infer(Inputs in) const {
    this->of(*in[0]).require_vectors(in.last(1));
    return {like_all(in.first(in.size() - 1)), type_of(*in.back()), type_of(*in.back())};
  }
  void run(Context& ctx, Inputs in, Tensor& dx, Outputs vectors) const {
    const Channels channels = this->of(dx);
    multiply(ctx, channels.whole(dx), channels.whole(*in[0]), Channels::each(*in.back()));
    if (!learnable) return;
    channels.sum_products(ctx, vectors[0], *in[0], *in[1]);
    channels.sum(ctx, vectors[1], *in[0]);
  }
};

template <bool Means>
struct ChannelStats : OnImages {
  static constexpr auto doc =
      Means ? "The mean and the mean square of each channel." : "The sum and the sum of squares of each channel.";

  void describe(Schema& s) { order.describe(outputs(s.takes(Float{}).input("X"), {"of_values", "of_squares"})); }
  std::vector<TensorType> infer(const Tensor& x) const { return {2, of(x).vector_type()}; }
  void run(Context& ctx, const Tensor& x, Tensor& values, Tensor& squares) const {
    of(x).sum(ctx, values, x, Means ? of(x).terms() : 1);
    of(x).sum_products(ctx, squares, x, x, Means ? of(x).terms() : 1);
  }
  static void gradient(Gradient& g)
    requires Means
  {
    g.emit_gradient({g.dy(0), g.dy(1), g.x(0)}, {g.dx(0)});
  }
};

struct BatchMomentsGradient : OnImages {
  static constexpr auto doc = kGradientDoc;

  void describe(Schema& s) { order.describe(inputs(s.takes(Float{}), {"dmean", "dmean_square", "X"}).output("dX")); }
  TensorType infer(Inputs in) const {
    of(*in[2]).require_vectors(in.first(2));
    return type_of(*in[2]);
  }
  void run(Context& ctx, const Tensor& dmean, const Tensor& dsquare, const Tensor& x, Tensor& dx) const {
    const float share = 1 / static_cast<float>(of(x).terms());
    map(ctx, Linear{2 * share, share}, of(x).whole(dx), of(x).whole(x), Channels::each(dsquare), Channels::each(dmean));
  }
};

#endif

}  // namespace channels

using namespace channels;

#ifdef __CUDACC__
template void compile<ChannelTerms, Leak, Linear>();
#else
void register_channels(Registry& registry) {
  registry.add<PRelu>("PRelu");
  registry.add<PReluGradient>("PReluGradient");
  registry.add<ElementwiseLinear>("ElementwiseLinear");
  registry.add<AffineGradient<OnColumns> >("ElementwiseLinearGradient");
  registry.add<AffineGradient<OnImages> >("AffineChannelGradient");
  registry.add<ChannelStats<false> >("ChannelStats");
  registry.add<ChannelStats<true> >("BatchMoments");
  registry.add<BatchMomentsGradient>("BatchMomentsGradient");
}
#endif

}  // namespace doppio::ops
