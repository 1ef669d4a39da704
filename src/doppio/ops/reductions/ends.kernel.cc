// Reductions over the first or the last axes, which may stop early for each result.
#include "doppio/ops/reduce.h"
#ifndef __CUDACC__
#include "doppio/ops/elementwise/arithmetic.h"
#include "doppio/ops/reductions/extremes.h"
#endif

namespace doppio::ops {
namespace end_reductions {

struct Limits {
  IndexList lengths;
  int64_t n, inner;
  DOPPIO_HD int64_t of(Place at) const { return lengths[at.outer * inner + at.inner]; }
};

template <class Kind>
struct Limited {
  using Total = Kind;
  const float* x;
  Limits limits;
  DOPPIO_HD float operator()(int64_t i, Place at) const { return at.k < limits.of(at) ? x[i] : float{Kind::kStart}; }
};

struct CheckLength {
  float* sums;  ///< become means, unless null
  Limits limits;
  Fault* fault;
  DOPPIO_HD void operator()(int64_t i) const {
    const int64_t length = limits.lengths[i];
    if (length < 0 || length > limits.n) fault->report(Fault::Length, length, limits.n);
    if (sums != nullptr) sums[i] /= static_cast<float>(length);
  }
};

struct LimitSlope {
  float* dx;
  Limits limits;
  bool mean;
  DOPPIO_HD void operator()(int64_t i) const {
    const Place at{i / limits.inner / limits.n, i / limits.inner % limits.n, i % limits.inner};
    dx[i] = at.k >= limits.of(at) ? 0 : mean ? dx[i] / static_cast<float>(limits.of(at)) : dx[i];
  }
};

#ifndef __CUDACC__

enum class Kind : uint8_t { Sum, Mean, Max };

struct End {
  Kind kind;
  bool front;
  int64_t count = 1;

  void describe_end(Schema& s) {
    s.input("lengths").optional().of(Indices{}).attribute("num_reduce_dim", count, "how many axes").at_least(0);
  }
  Dims merged(const Dims& shape) const {
    require(count <= shape.size(), "cannot reduce {} axes of {}", count, shape);
    const int split = front ? static_cast<int>(count) : shape.size() - static_cast<int>(count);
    const int64_t first = shape.first(split).product();
    const int64_t second = shape.from(split).product();
    return front ? Dims{1, first, second} : Dims{first, second, 1};
  }
  static Limits limits(const Dims& shape, const Tensor& lengths, DType dtype) {
    require(dtype == DType::Float32, "with lengths it takes float32");
    require_count(lengths, shape[0] * shape[2], "lengths");
    return {IndexList(lengths), shape[1], shape[2]};
  }
};

template <Kind K, bool Front>
struct ReduceEnd : End {
  static constexpr auto doc = Front ? "Reduces the first axes. With lengths, each result takes only so many terms."
                                    : "Reduces the last axes. With lengths, each result takes only so many terms.";
  ReduceEnd() : End{K, Front} {}

  void describe(Schema& s) { describe_end(s.takes(Numbers{}).output("Y").input("X")); }
  TensorType infer(const Tensor& x) const {
    merged(x.shape());
    const auto reduced = static_cast<int>(count);
    return {x.dtype(), Front ? x.shape().from(reduced) : x.shape().first(x.rank() - reduced)};
  }
  void run(Context& ctx, const Tensor& x, const Tensor* lengths, Tensor& y) const {
    const Dims shape = merged(x.shape());
    if (lengths == nullptr) {
      return K == Kind::Max ? extreme_to(ctx, y, as_shape(x, shape), shape.with(1, 1), true)
                            : sum_to(ctx, y, as_shape(x, shape), shape.with(1, 1), K == Kind::Mean ? shape[1] : 1);
    }
    const Limits within = limits(shape, *lengths, x.dtype());
    reduce(ctx, y, shape,
           Limited<std::conditional_t<K == Kind::Max, MaxOf<float>, SumOf<float>>>{x.raw<float>(), within});
    each(ctx, y.count(), CheckLength{K == Kind::Mean ? y.raw<float>() : nullptr, within, ctx.fault()});
  }
  static void gradient(Gradient& g) {
    g.emit_gradient(
        g.with_inputs(K == Kind::Max ? Gradient::Names{g.dy(0), g.x(0), g.y(0)} : Gradient::Names{g.dy(0), g.x(0)}, 1),
        {g.dx(0)});
  }
};

template <Kind K, bool Front>
struct ReduceEndGradient : End {
  static constexpr auto doc =
      "The gradient of the operator that it is named after. An int64 vector for X is its shape.";
  ReduceEndGradient() : End{K, Front} {}

  void describe(Schema& s) {
    s.not_inferable().takes(Reals{}).output("dX").view().input("dY").input("X");
    K == Kind::Max ? s.input("Y") : s.unmoved().of(Numbers{});
    describe_end(s);
  }
  void run(Context& ctx, const Tensor& dy, const Tensor& x, Inputs more, Tensor& dx) const {
    const bool is_shape = x.dtype() == DType::Int64 && x.rank() == 1;
    dx = fresh(ctx, {dy.dtype(), is_shape ? Dims(x.to_vector<int64_t>()) : x.shape()});
    const Dims shape = merged(dx.shape());
    const auto spread = [&](const View& result) {
      require_count(result, shape[0] * shape[2], "a reduced input");
      return as_shape(result, shape.with(1, 1));
    };
    const bool limited = more.size() > (K == Kind::Max ? 1 : 0);
    K == Kind::Max ? pass_where_equal(ctx, as_shape(dx, shape), as_shape(x, shape), spread(*more[0]), spread(dy))
                   : scale(ctx, as_shape(dx, shape), spread(dy),
                           K == Kind::Mean && !limited ? 1 / static_cast<double>(shape[1]) : 1);
    if (!limited) return;
    const Limits within = limits(shape, *more.back(), dy.dtype());
    each(ctx, dy.count(), CheckLength{nullptr, within, ctx.fault()});
    each(ctx, dx.count(), LimitSlope{dx.raw<float>(), within, K == Kind::Mean});
  }
};

struct ReduceTailSum {
  static constexpr auto doc = "The sum of each row.";

  static void describe(Schema& s) { s.takes(Numbers{}).input("X").output("Y"); }
  static TensorType infer(const Tensor& x) { return {x.dtype(), {x.size(0)}}; }
  static void run(Context& ctx, const Tensor& x, Tensor& y) { sum_to(ctx, y, as_rows(x), {x.size(0), 1}); }
};

template <int Axis>
struct MatrixMax {
  static constexpr auto doc = Axis == 2 ? "The largest value in each row of a batch of matrices."
                                        : "The largest value in each column of a batch of matrices.";

  static void describe(Schema& s) { s.takes(Reals{}).input("X").output("Y"); }
  static TensorType infer(const Tensor& x) {
    require(x.rank() == 3, "the input must have three axes");
    return {x.dtype(), {x.size(0), x.size(3 - Axis)}};
  }
  static void run(Context& ctx, const Tensor& x, Tensor& y) { extreme_to(ctx, y, x, x.shape().with(Axis, 1), true); }
  static void gradient(Gradient& g) { g.emit_gradient({g.x(0), g.y(0), g.dy(0)}, {g.dx(0)}); }
};

template <int Axis>
struct MatrixMaxGradient {
  static constexpr auto doc = kGradientDoc;

  static void describe(Schema& s) { inputs(s.takes(Reals{}), {"X", "Y", "dY"}).output("dX"); }
  static TensorType infer(const Tensor& x, Inputs results) {
    require_shape(*results[0], MatrixMax<Axis>::infer(x).shape, "Y");
    like_all(results);
    return type_of(x);
  }
  static void run(Context& ctx, const Tensor& x, const Tensor& y, const Tensor& dy, Tensor& dx) {
    pass_where_equal(ctx, dx, x, y.unsqueeze(Axis), dy.unsqueeze(Axis));
  }
};

template <Kind K>
void add_ends(Registry& registry, const std::string& kind) {
  registry.add<ReduceEnd<K, true>>("ReduceFront" + kind);
  registry.add<ReduceEnd<K, false>>("ReduceBack" + kind);
  registry.add<ReduceEndGradient<K, true>>("ReduceFront" + kind + "Gradient");
  registry.add<ReduceEndGradient<K, false>>("ReduceBack" + kind + "Gradient");
}

#endif

}  // namespace end_reductions

using namespace end_reductions;

#ifdef __CUDACC__
template void compile<Limited<SumOf<float>>, Limited<MaxOf<float>>, CheckLength, LimitSlope>();
#else
void register_end_reductions(Registry& registry) {
  add_ends<Kind::Sum>(registry, "Sum");
  add_ends<Kind::Mean>(registry, "Mean");
  add_ends<Kind::Max>(registry, "Max");
  registry.add<ReduceTailSum>("ReduceTailSum");
  registry.add<MatrixMax<2>>("RowwiseMax");
  registry.add<MatrixMax<1>>("ColwiseMax");
  registry.add<MatrixMaxGradient<2>>("RowwiseMaxGradient");
  registry.add<MatrixMaxGradient<1>>("ColwiseMaxGradient");
}
#endif

}  // namespace doppio::ops
