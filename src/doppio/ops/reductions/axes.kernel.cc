// Reductions over any axes.
#include "doppio/ops/elementwise/family.h"
#include "doppio/ops/reduce.h"
#ifndef __CUDACC__
#include "doppio/ops/elementwise/arithmetic.h"
#include "doppio/ops/reductions/extremes.h"
#endif

namespace doppio::ops {
namespace axis_reductions {

template <class T>
using Summed = Elements<SumOf<T>>;
template <class T>
using Largest = Elements<MaxOf<T>>;
template <class T>
using Smallest = Elements<MinOf<T>>;

template <class T>
struct Magnitudes {
  using Total = SumOf<T>;
  const T* x;
  DOPPIO_HD T operator()(int64_t i, Place) const { return std::abs(x[i]); }
};

template <class T>
struct Squares {
  using Total = SumOf<T>;
  const T* x;
  DOPPIO_HD T operator()(int64_t i, Place) const { return x[i] * x[i]; }
};

template <class T>
struct Deviations {
  using Total = SumOf<T>;
  const T *x, *means;
  int64_t inner;
  DOPPIO_HD T operator()(int64_t i, Place at) const {
    const T deviation = x[i] - means[at.outer * inner + at.inner];
    return deviation * deviation;
  }
};

struct Root : OnReals {
  template <class T>
  DOPPIO_HD T operator()(T x) const {
    return std::sqrt(x);
  }
};

struct WhereEqual {
  using Takes = WideNumbers;
  template <class T>
  DOPPIO_HD T operator()(T x, T y, T dy) const {
    return x == y ? dy : 0;
  }
};

constexpr float kTiny = 1e-12F;

struct SlopeOfL1 : OnReals {
  double factor;
  template <class T>
  DOPPIO_HD T operator()(T x, T dy) const {
    return std::abs(x) <= kTiny ? 0 : sign(x) * dy * static_cast<T>(factor);
  }
};

struct SlopeOfL2 : OnReals {
  template <class T>
  DOPPIO_HD T operator()(T x, T norm, T dy) const {
    return norm < kTiny ? dy : dy * x / norm;
  }
};

struct SlopeOfMoments : OnReals {
  double share;
  template <class T>
  DOPPIO_HD T operator()(T x, T mean, T dmean, T dvariance) const {
    return (dmean + 2 * (x - mean) * dvariance) * static_cast<T>(share);
  }
};

#ifndef __CUDACC__

/// 16-bit floats are reduced as float32.
template <template <class> class Term, class List>
void reduce_as(Context& ctx, const View& y, const View& x, const Dims& kept, int64_t divisor = 1) {
  const bool narrow = item_size(x.dtype()) == 2;
  const View in = converted(ctx, x, narrow ? DType::Float32 : x.dtype());
  const View out = narrow ? ctx.scratch(y.shape(), DType::Float32) : y;
  require(divisor != 0 || is_floating(x.dtype()), "there is no mean of no integers");
  dispatch(List{}, in.dtype(), [&]<class T>() {
    reduce_to(ctx, out, x.shape(), Dims::filled(x.rank() - kept.size(), 1) + kept, Term<T>{in.raw<T>()}, divisor);
  });
  if (narrow) ctx.copy(y, out);
}

struct Axes {
  std::vector<int64_t> axes;
  bool keep = true;

  void describe_axes(Schema& s) {
    s.attribute("axes", axes, "those to reduce; all if absent").attribute("keepdims", keep, "leave them, with size 1");
  }
  bool reduces(const View& x, int axis) const {
    return axes.empty() || std::ranges::count_if(axes, [&](int64_t given) { return x.axis(given) == axis; }) > 0;
  }
  Dims shape_for(const View& x, bool with_ones) const {
    Dims shape;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (with_ones || !reduces(x, axis)) shape.push_back(reduces(x, axis) ? 1 : x.size(axis));
    }
    return shape;
  }
  Dims kept(const View& x) const { return shape_for(x, true); }
  int64_t terms(const View& x) const { return x.count() / std::max<int64_t>(kept(x).product(), 1); }
  View spread(const View& result, const View& x) const {
    require_count(result, kept(x).product(), "a reduced input");
    return as_shape(result, kept(x));
  }
};

enum class Kind : uint8_t { Sum, Mean, Max, Min, L1, L2 };

template <Kind K>
struct Reduce : Axes {
  static constexpr auto doc = std::array{"The sum over axes.",
                                         "The mean over axes.",
                                         "The largest value over axes, or NaN if there is one.",
                                         "The smallest value over axes, or NaN if there is one.",
                                         "The sum of magnitudes over axes.",
                                         "The root of the sum of squares over axes."}[static_cast<int>(K)];

  void describe(Schema& s) {
    describe_axes(s.takes(K < Kind::L1 ? DTypeSet(Numbers{}) : Reals{}).input("X").output("Y"));
  }
  TensorType infer(const Tensor& x) const { return {x.dtype(), shape_for(x, keep)}; }
  void run(Context& ctx, const Tensor& x, Tensor& y) const {
    // As in Caffe2, whatever the kind.
    if (x.count() == 0) return ctx.fill(y, 0);
    if (K == Kind::Sum || K == Kind::Mean) return sum_to(ctx, y, x, kept(x), K == Kind::Mean ? terms(x) : 1);
    if (K == Kind::Max || K == Kind::Min) return extreme_to(ctx, y, x, kept(x), K == Kind::Max);
    if (K == Kind::L1) return reduce_as<Magnitudes, Reals>(ctx, y, x, kept(x));
    reduce_as<Squares, Reals>(ctx, y, x, kept(x));
    map(ctx, Root{}, y, y);
  }
  static void gradient(Gradient& g) { g.emit_gradient({g.dy(0), g.x(0), g.y(0)}, {g.dx(0)}); }
};

template <Kind K>
struct ReduceGradient : Axes {
  static constexpr auto doc = kGradientDoc;

  void describe(Schema& s) {
    const bool any_number = K == Kind::Sum || K == Kind::Max || K == Kind::Min;
    describe_axes(inputs(s.takes(any_number ? DTypeSet(WideNumbers{}) : Reals{}), {"dY", "X", "Y"}).output("dX"));
  }
  static TensorType infer(const Tensor&, const Tensor& x) { return type_of(x); }
  void run(Context& ctx, const Tensor& given, const Tensor& x, const Tensor& y, Tensor& dx) const {
    const View dy = spread(given, x);
    if (K == Kind::Sum) return ctx.copy(dx, dy);
    if (K == Kind::Mean) return scale(ctx, dx, dy, 1 / static_cast<double>(terms(x)));
    if (K == Kind::L1) return map(ctx, SlopeOfL1{{}, 1}, dx, x, dy);
    K == Kind::L2 ? map(ctx, SlopeOfL2{}, dx, x, spread(y, x), dy) : pass_where_equal(ctx, dx, x, spread(y, x), dy);
  }
};

struct Moments : Axes {
  static constexpr auto doc = "The mean, and the mean squared distance from it, over axes.";

  void describe(Schema& s) { describe_axes(outputs(s.takes(Reals{}).input("X"), {"mean", "variance"})); }
  std::vector<TensorType> infer(const Tensor& x) const { return {2, {x.dtype(), shape_for(x, keep)}}; }
  void run(Context& ctx, const Tensor& x, Tensor& mean, Tensor& variance) const {
    const int64_t count = std::max<int64_t>(terms(x), 1);
    sum_to(ctx, mean, x, kept(x), count);
    // Each result of the first pass needs its own copy of a mean.
    const ReductionPass first(x.shape(), kept(x));
    const View means = first.rest == kept(x) ? View(mean) : ctx.scratch(first.rest, x.dtype());
    if (first.rest != kept(x)) ctx.copy(means, spread(mean, x));
    dispatch(Reals{}, x.dtype(), [&]<class T>() {
      reduce_to(ctx, variance, x.shape(), kept(x), Deviations<T>{x.raw<T>(), means.raw<T>(), first.merged[2]}, count);
    });
  }
  static void gradient(Gradient& g) { g.emit_gradient({g.dy(0), g.dy(1), g.x(0), g.y(0)}, {g.dx(0)}); }
};

struct MomentsGradient : Axes {
  static constexpr auto doc = kGradientDoc;

  void describe(Schema& s) {
    describe_axes(inputs(s.takes(Reals{}), {"dmean", "dvariance", "X", "mean"}).output("dX"));
  }
  static TensorType infer(Inputs in) { return type_of(*in[2]); }
  void run(Context& ctx, const Tensor& dmean, const Tensor& dvariance, const Tensor& x, const Tensor& mean,
           Tensor& dx) const {
    map(ctx, SlopeOfMoments{{}, 1 / static_cast<double>(terms(x))}, dx, x, spread(mean, x), spread(dmean, x),
        spread(dvariance, x));
  }
};

struct Whole {
  bool average = false;

  void describe_average(Schema& s) { s.attribute("average", average, "divide by the number of elements"); }
  int64_t divisor(const View& x) const { return average ? std::max<int64_t>(x.count(), 1) : 1; }
  static void gradient(Gradient& g) { g.emit_gradient({g.x(0), g.dy(0)}, {g.dx(0)}); }
};

template <bool Average>
struct SumElements : Whole {
  static constexpr auto doc =
      Average ? "The mean of all elements, as a scalar." : "The sum of all elements, as a scalar.";

  void describe(Schema& s) {
    s.takes(Numbers{}).input("X").output("Y");
    Average ? void(average = true) : describe_average(s);
  }
  static TensorType infer(const Tensor& x) { return {x.dtype(), {}}; }
  void run(Context& ctx, const Tensor& x, Tensor& y) const { sum_all(ctx, y, x, divisor(x)); }
};

template <bool Average>
struct SumElementsGradient {
  static constexpr auto doc = kGradientDoc;
  Whole whole{Average};

  void describe(Schema& s) {
    s.takes(Floats{}).input("X").shape_only().input("dY").output("dX");
    if (!Average) whole.describe_average(s);
  }
  static TensorType infer(const Tensor& x, const Tensor& dy) {
    require_count(dy, 1, "dY");
    return type_of(x);
  }
  void run(Context& ctx, const Tensor& x, const Tensor& dy, Tensor& dx) const {
    scale(ctx, dx, as_shape(dy, {}), 1 / static_cast<double>(whole.divisor(x)));
  }
};

struct SumSqrElements {
  static constexpr auto doc = "The sum of the squares of all elements, as a scalar.";
  Whole whole;

  void describe(Schema& s) { whole.describe_average(s.takes(Floats{}).input("X").output("Y")); }
  static TensorType infer(const Tensor& x) { return {x.dtype(), {}}; }
  void run(Context& ctx, const Tensor& x, Tensor& y) const { sum_squares(ctx, y, x, whole.divisor(x)); }
};

struct Norm {
  Whole whole;
  int64_t p = 2;

  void describe_norm(Schema& s) {
    whole.describe_average(s.takes(Reals{}).attribute("p", p, "1 or 2"));
    require(p == 1 || p == 2, "p must be 1 or 2, got {}", p);
  }
};

struct LpNorm : Norm {
  static constexpr auto doc = "The sum of |x|^p, with no root taken, as a vector of one.";

  void describe(Schema& s) { describe_norm(s.input("X").output("Y")); }
  static TensorType infer(const Tensor& x) { return {x.dtype(), {1}}; }
  void run(Context& ctx, const Tensor& x, Tensor& y) const {
    p == 1 ? reduce_as<Magnitudes, Reals>(ctx, y, x, {}, whole.divisor(x)) : sum_squares(ctx, y, x, whole.divisor(x));
  }
  static void gradient(Gradient& g) { Whole::gradient(g); }
};

struct LpNormGradient : Norm {
  static constexpr auto doc = kGradientDoc;

  void describe(Schema& s) { describe_norm(s.input("X").input("dY").output("dX")); }
  static TensorType infer(const Tensor& x, const Tensor& dy) { return SumElementsGradient<false>::infer(x, dy); }
  void run(Context& ctx, const Tensor& x, const Tensor& dy, Tensor& dx) const {
    const double share = 1 / static_cast<double>(whole.divisor(x));
    if (p == 1) return map(ctx, SlopeOfL1{{}, share}, dx, x, as_shape(dy, {}));
    multiply(ctx, dx, x, as_shape(dy, {}));
    scale(ctx, dx, dx, 2 * share);
  }
};

template <Kind K>
void add_reduction(Registry& registry, const std::string& name) {
  registry.add<Reduce<K>>(name);
  registry.add<ReduceGradient<K>>(name + "Gradient");
}

#endif

}  // namespace axis_reductions

using namespace axis_reductions;

#ifdef __CUDACC__
template void
compile<Over<Deviations, Reals>, Over<Summed, WideNumbers>, Over<Largest, WideNumbers>, Over<Smallest, WideNumbers>,
        Over<Magnitudes, Reals>, Over<Squares, Reals>, Root, WhereEqual, SlopeOfL1, SlopeOfL2, SlopeOfMoments>();
#else
void sum_to(Context& ctx, const View& y, const View& x, const Dims& kept, int64_t divisor) {
  if (y.count() == x.count() && divisor == 1) return ctx.copy(y, as_shape(x, y.shape()));
  reduce_as<Summed, WideNumbers>(ctx, y, x, kept, divisor);
}

void sum_squares_to(Context& ctx, const View& y, const View& x, const Dims& kept, int64_t divisor) {
  reduce_as<Squares, Reals>(ctx, y, x, kept, divisor);
}

void extreme_to(Context& ctx, const View& y, const View& x, const Dims& kept, bool largest) {
  largest ? reduce_as<Largest, WideNumbers>(ctx, y, x, kept) : reduce_as<Smallest, WideNumbers>(ctx, y, x, kept);
}

void pass_where_equal(Context& ctx, const View& dx, const View& x, const View& y, const View& dy) {
  map(ctx, WhereEqual{}, dx, x, y, dy);
}

void register_axis_reductions(Registry& registry) {
  add_reduction<Kind::Sum>(registry, "ReduceSum");
  add_reduction<Kind::Mean>(registry, "ReduceMean");
  add_reduction<Kind::Max>(registry, "ReduceMax");
  add_reduction<Kind::Min>(registry, "ReduceMin");
  add_reduction<Kind::L1>(registry, "ReduceL1");
  add_reduction<Kind::L2>(registry, "ReduceL2");
  registry.add<Moments>("Moments");
  registry.add<MomentsGradient>("MomentsGradient");
  registry.add<SumElements<false>>("SumElements");
  registry.add<SumElements<false>>("SumElementsInt");
  registry.add<SumElements<true>>("AveragedLoss");
  registry.add<SumElementsGradient<false>>("SumElementsGradient");
  registry.add<SumElementsGradient<true>>("AveragedLossGradient");
  registry.add<SumSqrElements>("SumSqrElements");
  registry.add<LpNorm>("LpNorm");
  registry.add<LpNormGradient>("LpNormGradient");
}
#endif

}  // namespace doppio::ops
