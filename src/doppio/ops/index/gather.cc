#include "doppio/op/registry.h"
#include "doppio/ops/common.h"
#include "doppio/ops/index/gather.kernel.h"

namespace doppio::ops {
namespace {

struct Gathering {
  int64_t axis = 0;
  bool match_outer = false;
  bool wrap_indices = false;

  void describe_gather(Schema& s) {
    s.input("data").weight().input("indices").of(Indices{}).output("Y");
    s.attribute("match_outer", match_outer,
                "the indices start with the data's axes before the gathered one, and differ along them");
  }

  Dims picks(const View& indices, int gathered) const {
    return match_outer ? indices.shape().from(gathered) : indices.shape();
  }

  TensorType infer(const Tensor& data, const Tensor& indices) const {
    const int a = data.axis(axis);
    require(!match_outer || (indices.rank() >= a && indices.shape().first(a) == data.shape().first(a)),
            "with match_outer the indices must start with the sizes {}", data.shape().first(a));
    return {data.dtype(), data.shape().first(a) + picks(indices, a) + data.shape().from(a + 1)};
  }

  void run(Context& ctx, const Tensor& data, const Tensor& indices, Tensor& y) const {
    if (y.count() == 0) return;
    const int a = data.axis(axis);
    const int64_t outer = data.shape().first(a).product();
    const int64_t inner = data.shape().from(a + 1).product();
    const int64_t count = picks(indices, a).product();
    ctx.launch(GatherKernel{as_shape(y, {outer, count, inner}), as_shape(data, {outer, data.size(a), inner}),
                            as_shape(indices, {match_outer ? outer : 1, count}), wrap_indices, ctx.fault()});
  }
};

struct Gather : Gathering {
  static constexpr auto doc = "Picks entries along an axis, which the indices' axes replace.";
  bool dense_gradient = false;

  void describe(Schema& s) {
    describe_gather(s);
    s.attribute("axis", axis, "the axis to pick from");
    wrap_indices = axis == 0;
    s.attribute("wrap_indices", wrap_indices,
                "let negative indices count from the end; off by default unless axis is 0");
    s.attribute("dense_gradient", dense_gradient, "give the data a dense gradient");
  }
  void gradient(Gradient& g) const {
    if (axis != 0) return g.emit("BatchGatherGradient", {g.x(0), g.x(1), g.dy(0)}, {g.dx(0)});
    dense_gradient ? g.emit("SparseToDense", {g.x(1), g.dy(0), g.x(0)}, {g.dx(0)}, {})
                   : g.sparse_dx(0, g.x(1), g.dy(0));
  }
};

struct BatchGather : Gathering {
  static constexpr auto doc = "Gather along axis 1.";

  void describe(Schema& s) {
    describe_gather(s);
    axis = 1;
  }
  void gradient(Gradient& g) const {
    g.emit("BatchGatherGradient", {g.x(0), g.x(1), g.dy(0)}, {g.dx(0)}, {{"match_outer", match_outer ? 1 : 0}});
  }
};

struct BatchPermutation : Gathering {
  static constexpr auto doc = "The rows of X in the order of the indices, of which there is one for each row.";

  static void describe(Schema& s) { s.input("X").input("indices").of(Indices{}).output("Y"); }
  TensorType infer(const Tensor& x, const Tensor& indices) const {
    require(x.rank() >= 1 && indices.shape() == x.shape().first(1), "there must be one index for each row");
    return Gathering::infer(x, indices);
  }
  static void gradient(Gradient& g) { g.emit("SparseToDense", {g.x(1), g.dy(0), g.x(0)}, {g.dx(0)}, {}); }
};

}  // namespace

void register_gathers(Registry& registry) {
  registry.add<BatchPermutation>("BatchPermutation");
  registry.add<Gather>("Gather");
  registry.add<BatchGather>("BatchGather");
}

}  // namespace doppio::ops
