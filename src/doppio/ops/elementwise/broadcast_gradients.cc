// What flows back through broadcasting is summed.
#include "doppio/ops/elementwise/arithmetic.h"
#include "doppio/ops/elementwise/broadcast.h"
#include "doppio/ops/reduce.h"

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
    sum_to(ctx, c, a, broadcast.aligned(a, b).shape());
  }
};

struct BinaryGradient {
  static constexpr auto doc = kGradientDoc;
  Broadcast broadcast;

  void describe_outputs(Schema& s) {
    s.output("dA").output("dB");
    broadcast.describe(s);
  }
  std::array<TensorType, 2> infer(const Tensor& dc, const Tensor& a, const Tensor& b) const {
    require_shape(dc, broadcast.result(a, b).shape, "dC");
    return {type_of(a), type_of(b)};
  }
  /// Sums what `write` puts into a tensor of the result's shape.
  static void sum_written(Context& ctx, const View& sums, const Dims& kept, const View& dc,
                          FunctionRef<void(const View&)> write) {
    if (sums.count() == dc.count() && dc.count() > 0) return write(as_shape(sums, dc.shape()));
    const View whole = ctx.scratch(dc.shape(), dc.dtype());
    write(whole);
    sum_to(ctx, sums, whole, kept);
  }
};

template <bool Subtracts>
struct AddGradient : BinaryGradient {
  void describe(Schema& s) {
    describe_outputs(s.takes(Floats{}).input("dC").input("A").shape_only().input("B").shape_only());
  }
  void run(Context& ctx, const Tensor& dc, const Tensor& a, const Tensor& b, Tensor& da, Tensor& db) const {
    sum_to(ctx, da, dc, a.shape());
    if (Subtracts && db.count() == dc.count()) return scale(ctx, db, as_shape(dc, db.shape()), -1);
    sum_to(ctx, db, dc, broadcast.aligned(a, b).shape());
    if (Subtracts) scale(ctx, db, db, -1);
  }
};

struct MulGradient : BinaryGradient {
  void describe(Schema& s) { describe_outputs(s.takes(Numbers{}).input("dC").input("A").input("B")); }
  void run(Context& ctx, const Tensor& dc, const Tensor& a, const Tensor& given, Tensor& da, Tensor& db) const {
    const View b = broadcast.aligned(a, given);
    sum_written(ctx, da, a.shape(), dc, [&](const View& whole) { multiply(ctx, whole, dc, b); });
    sum_written(ctx, db, b.shape(), dc, [&](const View& whole) { multiply(ctx, whole, dc, a); });
  }
};

struct DivGradient : BinaryGradient {
  static constexpr auto doc = "The gradient of Div. Three inputs are B, C and dC, for an A of C's shape.";

  struct Operands {
    explicit Operands(Inputs in)
        : old(in.size() == 3), dc(*in[old ? 2 : 0]), a(*in[1]), b(*in[old ? 0 : 2]), c(*in[old ? 1 : 3]) {}
    bool old;
    const Tensor &dc, &a, &b, &c;
  };

  void describe(Schema& s) {
    describe_outputs(s.takes(Floats{}).input("dC").input("A").input("B").input("C").optional());
  }
  std::array<TensorType, 2> infer(Inputs inputs) const {
    const auto [old, dc, a, b, c] = Operands(inputs);
    require_shape(c, dc.shape(), "C");
    return BinaryGradient::infer(dc, a, b);
  }
  void run(Context& ctx, Inputs inputs, Tensor& da, Tensor& db) const {
    const Operands in(inputs);
    const View b = broadcast.aligned(in.a, in.b);
    sum_written(ctx, da, in.a.shape(), in.dc, [&](const View& whole) { divide(ctx, whole, in.dc, b); });
    sum_written(ctx, db, b.shape(), in.dc, [&](const View& whole) {
      multiply(ctx, whole, in.dc, in.c);
      divide(ctx, whole, whole, b);
    });
    scale(ctx, db, db, -1);
  }
};

}  // namespace

void register_broadcast_gradients(Registry& registry) {
  registry.add<SumReduceLike>("SumReduceLike");
  registry.add<AddGradient<false>>("AddGradient");
  registry.add<AddGradient<true>>("SubGradient");
  registry.add<MulGradient>("MulGradient");
  registry.add<DivGradient>("DivGradient");
}

}  // namespace doppio::ops
