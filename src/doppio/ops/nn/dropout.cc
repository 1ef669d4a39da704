#include <array>

#include "doppio/ops/families.h"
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
};

}  // namespace

void register_dropout(Registry& registry) { registry.add<Dropout>("Dropout"); }

}  // namespace doppio::ops
