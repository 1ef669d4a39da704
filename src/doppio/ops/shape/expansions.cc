#include "doppio/ops/reduce.h"

namespace doppio::ops {
namespace {

Dims sizes_in(const Tensor& vector) {
  require(vector.rank() == 1, "the sizes must be a vector");
  return Dims(vector.to_vector<int64_t>());
}

struct Expand {
  static constexpr auto doc = "Broadcasts the input and a shape together. A size of -1 counts as 1.";

  static void describe(Schema& s) { s.input("X").strided().input("shape").on_host().of(Indices{}).output("Y"); }
  static TensorType infer(const Tensor& x, const Tensor& given) {
    Dims shape = sizes_in(given);
    std::ranges::replace(shape, -1, 1);
    checked_count(shape);
    return {x.dtype(), broadcast_shapes(x.shape(), shape)};
  }
  static void run(Context& ctx, const Tensor& x, Tensor& y) { ctx.copy(y, x); }
  static void gradient(Gradient& g) { g.emit_gradient({g.dy(0), g.x(0)}, {g.dx(0)}); }
};

struct ExpandGradient {
  static constexpr auto doc = kGradientDoc;

  static void describe(Schema& s) { s.takes(Numbers{}).input("dY").input("X").shape_only().output("dX"); }
  static TensorType infer(const Tensor& dy, const Tensor& x) {
    x.expand(dy.shape());
    return type_of(x);
  }
  static void run(Context& ctx, const Tensor& dy, Tensor& dx) { sum_to(ctx, dx, dy, dx.shape()); }
};

struct NumpyTile {
  static constexpr auto doc = "Repeats the whole input so many times along each axis.";

  static void describe(Schema& s) { s.input("X").strided().input("repeats").on_host().of(Indices{}).output("Y"); }
  static TensorType infer(const Tensor& x, const Tensor& repeats) {
    Dims shape = sizes_in(repeats);
    require(shape.size() == x.rank() && checked_count(shape) >= 0, "there must be a count for each axis");
    std::ranges::transform(shape, x.shape(), shape.begin(), checked_mul);
    return {x.dtype(), shape};
  }
  static void run(Context& ctx, const Tensor& x, Tensor& y) {
    if (y.count() == 0) return;
    View from = x;
    View to = y;
    for (int axis = x.rank() - 1; axis >= 0; --axis) {
      if (x.size(axis) == 1 || x.size(axis) == y.size(axis)) continue;
      to = to.unflatten(axis, {y.size(axis) / x.size(axis), x.size(axis)});
      from = from.unsqueeze(axis);
    }
    ctx.copy(to, from);
  }
};

}  // namespace

void register_expansions(Registry& registry) {
  registry.add<Expand>("Expand");
  registry.add<ExpandGradient>("ExpandGradient");
  registry.add<NumpyTile>("NumpyTile");
}

}  // namespace doppio::ops
