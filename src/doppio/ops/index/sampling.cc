#include "doppio/base/integers.h"
#include "doppio/op/registry.h"
#include "doppio/ops/common.h"
#include "doppio/ops/index/sampling.kernel.h"

namespace doppio::ops {
namespace {

void require_label_per_row(const View& x, const View& labels) {
  require(x.rank() >= 1 && labels.rank() >= 1 && labels.size(0) == x.size(0) && labels.count() == x.size(0),
          "there must be one label for each row");
}

/// Moves the rows, and only then waits to learn how many were selected.
int64_t sample(Context& ctx, SampleKernel::Direction direction, const View& all, const View& selected,
               const View& labels) {
  const int64_t groups = ceil_div(labels.count(), Selection::kGroup);
  if (groups == 0) return 0;
  const Tensor offsets = ctx.scratch({groups + 1}, DType::Int64);
  const Selection selection{labels, ctx.scratch({groups}, DType::Int64), ctx.scratch({groups}, DType::Int32), offsets};
  ctx.launch(selection);
  ctx.launch(SampleKernel{direction, as_shape(all, matrix_shape(all, 1)), as_shape(selected, matrix_shape(selected, 1)),
                          selection});
  return offsets.select(0, groups).to_vector<int64_t>()[0];
}

struct SampleAs {
  static constexpr auto doc = "The rows of X whose label is above zero, in order.";

  static void describe(Schema& s) { s.input("X").input("labels").of(Indices{}).output("Y").bound(); }
  static TensorType infer(const Tensor& x, const Tensor& labels) {
    require_label_per_row(x, labels);
    return {x.dtype(), x.shape()};
  }
  static void run(Context& ctx, const Tensor& x, const Tensor& labels, Tensor& y) {
    constexpr int64_t kMostSlack = 8;
    y.shrink_to(sample(ctx, SampleKernel::Pick, x, y, labels));
    if (y.bytes() * kMostSlack < x.bytes()) y = y.clone();  // so that a few rows do not hold the memory of all
  }
  static void gradient(Gradient& g) { g.emit("SampleAsGradient", {g.x(0), g.x(1), g.dy(0)}, {g.dx(0)}); }
};

struct SampleAsGradient {
  static constexpr auto doc = "Zeros like X, with the rows of dY at those whose label is above zero.";

  static void describe(Schema& s) { s.input("X").shape_only().input("labels").of(Indices{}).input("dY").output("dX"); }
  static TensorType infer(const Tensor& x, const Tensor& labels, const Tensor& dy) {
    require_label_per_row(x, labels);
    require(dy.rank() == x.rank() && dy.shape().from(1) == x.shape().from(1),
            "the rows of dY must have the shape of X's");
    return {x.dtype(), x.shape()};
  }
  static void run(Context& ctx, const Tensor&, const Tensor& labels, const Tensor& dy, Tensor& dx) {
    const int64_t selected = sample(ctx, SampleKernel::Spread, dx, dy, labels);
    require(selected == dy.size(0), "{} labels are above zero, but dY has {} rows", selected, dy.size(0));
  }
};

}  // namespace

void register_sampling(Registry& registry) {
  registry.add<SampleAs>("SampleAs");
  registry.add<SampleAsGradient>("SampleAsGradient");
}

}  // namespace doppio::ops
