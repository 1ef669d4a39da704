#include "doppio/dnn/channels.kernel.h"
#include "doppio/op/registry.h"
#include "doppio/ops/common.h"

namespace doppio::ops {
namespace {

template <bool Relu>
struct AffineChannel {
  static constexpr auto doc = "X * scale + bias, with one value of each for a channel.";
  ImageOrder order;
  bool learnable = false;

  void describe(Schema& s) {
    s.takes(dnn::ProductTypes{}).input("X").strided().output("Y").strided().in_place();
    for (const char* name : {"scale", "bias"}) s.input(name).of(Types<float>{}).weight();
    order.describe(s.attribute("is_learnable", learnable, "give the scale and the bias gradients"));
  }
  TensorType infer(const Tensor& x, const Tensor& scale, const Tensor& bias) const {
    const int64_t channels = order.channels_second<View>(x).size(1);
    require(scale.count() == channels && bias.count() == channels,
            "the input has {} channels, but the scale is {} and the bias {}", channels, scale, bias);
    return TensorType::like(x);
  }
  void run(Context& ctx, const Tensor& x, const Tensor& scale, const Tensor& bias, Tensor& y) const {
    ctx.launch(dnn::ScaleAndShift{order.channels_second<View>(y), order.channels_second<View>(x), scale, bias, Relu});
  }
  void gradient(Gradient& g) const {
    learnable ? g.emit_gradient({g.dy(0), g.x(0), g.x(1)}, g.all_dx()) : g.emit_gradient({g.dy(0), g.x(1)}, {g.dx(0)});
  }
};

}  // namespace

void register_affine(Registry& registry) {
  registry.add<AffineChannel<false>>("AffineChannel");
  registry.add_internal<AffineChannel<true>>("AffineRelu");
}

}  // namespace doppio::ops
