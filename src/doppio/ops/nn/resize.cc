#include <cmath>

#include "doppio/op/registry.h"
#include "doppio/ops/common.h"
#include "doppio/ops/nn/resize.h"
#include "doppio/ops/nn/resize.kernel.h"

namespace doppio::ops {
namespace {

using Method = ResizeKernel::Method;

/// Repeats each element along the last two axes, to fill `y`.
void repeat_pixels(Context& ctx, const View& y, const View& x, int64_t down, int64_t across) {
  const int rows = x.rank() - 2;
  ctx.copy(y.unflatten(rows + 1, {x.size(-1), across}).unflatten(rows, {x.size(-2), down}),
           x.unsqueeze(rows + 2).unsqueeze(rows + 1));
}

template <Method Way>
struct Resize : Scaling {
  static constexpr auto doc =
      Way == Method::Nearest
          ? "Scales the height and width, rounding down. Each pixel is the one that its corner falls in."
          : "Scales the height and width, rounding down, and interpolates so that the corner pixels coincide.";

  void describe(Schema& s) {
    describe_scales(s.takes(dnn::ProductTypes{}).input("X").strided().output("Y").strided(), Way == Method::Bilinear);
  }
  TensorType infer(const Tensor& input, const Tensor* given) const {
    return TensorType::like(input, scaled_shape(input, given));
  }

  void run(Context& ctx, const Tensor& input, const Tensor* given, Tensor& output) const {
    const View x = order.channels_second<View>(input);
    const View y = order.channels_second<View>(output);
    std::vector<float> both = scales(given);
    const bool whole = std::ranges::all_of(both, [](float scale) { return scale == std::floor(scale); });
    const bool kernel_doubles = ctx.target().device.is_cpu() && both == std::vector{2.0F, 2.0F};
    if (Way == Method::Nearest && whole && y.strides()[3] == 1 && !kernel_doubles)
      return repeat_pixels(ctx, y, x, convert<int64_t>(both[0]), convert<int64_t>(both[1]));
    if (Way == Method::Bilinear) both = corner_steps(x, y);
    ctx.launch(ResizeKernel{Way, y, x, both[0], both[1]});
  }
  static void gradient(Gradient& g) { g.emit_gradient(g.with_inputs({g.dy(0)}, 0), {g.dx(0)}); }
};

struct UpsampleNearest {
  static constexpr auto doc = "Repeats each element `scale` times along each of the last two axes.";
  int64_t scale = 2;

  void describe(Schema& s) {
    s.input("X").strided().output("Y").strided();
    s.attribute("scale", scale, "how many times").at_least(1);
  }
  TensorType infer(const Tensor& x) const {
    require(x.rank() >= 2, "the input needs at least two axes");
    return TensorType::like(
        x, x.shape().first(x.rank() - 2) + Dims{checked_mul(x.size(-2), scale), checked_mul(x.size(-1), scale)});
  }
  void run(Context& ctx, const Tensor& x, Tensor& y) const { repeat_pixels(ctx, y, x, scale, scale); }
  static void gradient(Gradient& g) { g.emit_gradient({g.x(0), g.dy(0)}, {g.dx(0)}); }
};

}  // namespace

void register_resizing(Registry& registry) {
  registry.add<Resize<Method::Nearest>>("ResizeNearest");
  registry.add<Resize<Method::Bilinear>>("UpsampleBilinear");
  registry.add<UpsampleNearest>("UpsampleNearest");
}

}  // namespace doppio::ops
