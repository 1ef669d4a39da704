#include <array>

#include "doppio/op/registry.h"
#include "doppio/ops/common.h"
#include "doppio/ops/nn/dropout.kernel.h"

namespace doppio::ops {
namespace {

struct Dropout {
  static constexpr auto doc = "Zeroes each element with probability `ratio`, and divides the others by 1 - ratio.";
  float ratio = 0.5F;
  bool is_test = false;

  void describe(Schema& s) {
    s.attribute("ratio", ratio, "the probability of dropping an element");
    s.attribute("is_test", is_test, "pass the input through, with a mask of all true").required();
    require(ratio >= 0 && ratio <= 1, "ratio must be from 0 to 1, got {}", ratio);
    s.random(!is_test).takes(Floats{}).input("X").strided().output("Y");
    is_test ? s.view() : s.in_place();
    s.output("mask").optional().of(Types<bool>{});
  }
  static std::array<TensorType, 2> infer(const Tensor& x) { return {TensorType::like(x), {DType::Bool, x.shape()}}; }
  void run(Context& ctx, const Tensor& x, Tensor& y, Tensor* mask) const {
    if (!is_test)
      return ctx.launch(
          DropoutKernel{y, mask != nullptr ? *mask : ctx.scratch(x.shape(), DType::Bool), x, ratio, ctx.random()});
    y = x;
    if (mask != nullptr) ctx.fill(*mask, true);
  }
  void gradient(Gradient& g) const {
    require(is_test || g.output_count() == 2, "its gradient needs the mask");
    is_test ? g.pass(0, g.dy(0)) : g.emit("DropoutGrad", {g.dy(0), g.y(1)}, {g.dx(0)});
  }
};

struct DropoutGrad {
  static constexpr auto doc = "The gradient of Dropout.";
  float ratio = 0.5F;
  bool is_test = false;

  void describe(Schema& s) {
    s.attribute("ratio", ratio, "as for Dropout").attribute("is_test", is_test, "as for Dropout");
    s.takes(Floats{}).input("dY").strided().input("mask").optional(is_test).of(Types<bool>{}).output("dX").in_place();
  }
  static TensorType infer(Inputs alike) { return like_all(alike); }
  void run(Context& ctx, const Tensor& dy, const Tensor* mask, Tensor& dx) const {
    is_test ? ctx.copy(dx, dy) : ctx.launch(DropoutKernel{dx, *mask, dy, ratio, {}});
  }
};

}  // namespace

void register_dropout(Registry& registry) {
  registry.add<Dropout>("Dropout");
  registry.add<DropoutGrad>("DropoutGrad");
}

}  // namespace doppio::ops
