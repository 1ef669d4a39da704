#include "doppio/kernels/reduce.h"
#include "doppio/ops/common.h"
#include "doppio/ops/elementwise/broadcast.h"
#include "doppio/ops/families.h"

namespace doppio::ops {
namespace {

struct SumReduceLike {
  static constexpr auto doc = "Sums A over the axes along which B broadcasts to it, which gives the shape of B.";
  Broadcast broadcast{true};

  void describe(Schema& s) {
    s.takes(Numbers{}).input("A").input("B").shape_only().of(AllTypes{}).output("C");
    broadcast.describe(s);
  }
  TensorType infer(const Tensor& a, const Tensor& b) const {
    broadcast.aligned(a, b).expand(a.shape());
    return {a.dtype(), b.shape()};
  }
  void run(Context& ctx, const Tensor& a, const Tensor& b, Tensor& c) const {
    if (a.count() == 0) return ctx.fill(c, 0);
    const Dims kept = broadcast.aligned(a, b).shape();
    const Dims target = Dims::filled(a.rank() - kept.size(), 1) + kept;
    View rest = a;
    // Each run of neighbouring axes is one pass.
    for (int begin = 0; rest.count() != c.count(); ++begin) {
      if (rest.shape()[begin] == target[begin]) continue;
      int end = begin + 1;
      while (end < a.rank() && target[end] == 1) ++end;
      const Dims shape = target.first(end) + rest.shape().from(end);
      const View sums = shape.product() == c.count() ? as_shape(c, shape) : ctx.scratch(shape, a.dtype());
      kernels::sum_middle(
          ctx.stream(), sums,
          as_shape(rest, {shape.first(begin).product(), rest.count() / sums.count(), shape.from(end).product()}));
      rest = sums;
    }
    if (rest.raw() != c.raw()) ctx.copy(c, as_shape(a, c.shape()));
  }
};

}  // namespace

void register_reductions(Registry& registry) { registry.add<SumReduceLike>("SumReduceLike"); }

}  // namespace doppio::ops
