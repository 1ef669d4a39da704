#include "doppio/op/registry.h"
#include "doppio/ops/common.h"
#include "doppio/ops/elementwise/arithmetic.h"

namespace doppio::ops {
namespace {

struct Scale {
  static constexpr auto doc = "Multiplies by a number.";
  float factor = 1;

  void describe(Schema& s) {
    s.takes(Floats{}).input("X").strided().output("Y").strided().in_place();
    s.attribute("scale", factor, "the number");
  }
  static TensorType infer(const Tensor& x) { return TensorType::like(x); }
  void run(Context& ctx, const Tensor& x, Tensor& y) const { scale(ctx, y, x, factor); }
  static void gradient(Gradient& g) { g.emit("Scale", {g.dy(0)}, {g.dx(0)}); }
};

struct ScaleBlobs {
  static constexpr auto doc = "Scale for each of several tensors.";
  float factor = 1;

  void describe(Schema& s) {
    s.takes(Floats{}).input("Xs").repeated().strided();
    outputs_for(s, "Ys", s.input_count());
    s.attribute("scale", factor, "the number");
  }
  static std::vector<TensorType> infer(Inputs inputs) { return types_like(inputs); }
  void run(Context& ctx, Inputs inputs, Outputs outputs) const {
    for (size_t i = 0; i < inputs.size(); ++i) scale(ctx, outputs[i], *inputs[i], factor);
  }
};

struct RowMul {
  static constexpr auto doc = "Multiplies each row of X by its own weight.";

  static void describe(Schema& s) { s.takes(Floats{}).input("X").input("weights").output("Y").in_place(); }
  static TensorType infer(const Tensor& x, const Tensor& weights) {
    require(x.size(0) == weights.count(), "there must be one weight for each row");
    return type_of(x);
  }
  static void run(Context& ctx, const Tensor& x, const Tensor& weights, Tensor& y) {
    multiply(ctx, as_rows(y), as_rows(x), as_shape(weights, {x.size(0), 1}));
  }
  static void gradient(Gradient& g) {
    g.emit("RowMul", {g.dy(0), g.x(1)}, {g.dx(0)});
    g.emit("ResizeLike", {g.computed("ReduceTailSum", {g.computed("Mul", {g.dy(0), g.x(0)})}), g.x(1)}, {g.dx(1)});
  }
};

}  // namespace

void register_scaling(Registry& registry) {
  registry.add<Scale>("Scale");
  registry.add<ScaleBlobs>("ScaleBlobs");
  registry.add<RowMul>("RowMul");
}

}  // namespace doppio::ops
