#include <cmath>

#include "doppio/ops/common.h"
#include "doppio/ops/families.h"
#include "doppio/ops/nn/resize.kernel.h"

namespace doppio::ops {
namespace {

using Method = ResizeKernel::Method;

/// Positions are float32, which counts exactly this far.
constexpr int64_t kLongestSide = 1 << 24;

/// Repeats each element along the last two axes, to fill `y`.
void repeat_pixels(Context& ctx, const View& y, const View& x, int64_t down, int64_t across) {
  const int rows = x.rank() - 2;
  ctx.copy(y.unflatten(rows + 1, {x.size(-1), across}).unflatten(rows, {x.size(-2), down}),
           x.unsqueeze(rows + 2).unsqueeze(rows + 1));
}

template <Method Way>
struct Resize {
  static constexpr auto doc =
      Way == Method::Nearest
          ? "Scales the height and width, rounding down. Each pixel is the one that its corner falls in."
          : "Scales the height and width, rounding down, and interpolates so that the corner pixels coincide.";
  ImageOrder order;
  float height_scale = 1;
  float width_scale = 1;

  void describe(Schema& s) {
    s.takes(dnn::ProductTypes{})
        .input("X")
        .strided()
        .input("scales")
        .optional()
        .on_host()
        .of(Types<float>{})
        .output("Y")
        .strided();
    s.attribute("height_scale", height_scale, "unless the input `scales` gives it, and then the width's");
    s.attribute("width_scale", width_scale, "the same");
    if (Way == Method::Nearest) order.describe(s);
  }
  std::vector<float> scales(const Tensor* given) const {
    std::vector<float> both = given != nullptr ? given->to_vector<float>() : std::vector{height_scale, width_scale};
    require(both.size() == 2 && both[0] > 0 && both[1] > 0, "there must be two positive scales, got {}",
            joined(both, 4));
    return both;
  }
  TensorType infer(const Tensor& input, const Tensor* given) const {
    require(input.rank() == 4, "the input must have a batch axis, a channel axis and two of space");
    const View x = order.channels_second<View>(input);
    const std::vector<float> both = scales(given);
    const auto scaled = [&](int axis) {
      const auto size = convert<int64_t>(static_cast<float>(x.size(2 + axis)) * both[axis]);
      require(std::max(size, x.size(2 + axis)) <= kLongestSide, "a side may have at most {} pixels", kLongestSide);
      return size;
    };
    return TensorType::like(input, order.shape(x.size(0), x.size(1), {scaled(0), scaled(1)}));
  }
  void run(Context& ctx, const Tensor& input, const Tensor* given, Tensor& output) const {
    const View x = order.channels_second<View>(input);
    const View y = order.channels_second<View>(output);
    std::vector<float> both = scales(given);
    const bool whole = std::ranges::all_of(both, [](float scale) { return scale == std::floor(scale); });
    if (Way == Method::Nearest && whole && y.strides()[3] == 1)
      return repeat_pixels(ctx, y, x, convert<int64_t>(both[0]), convert<int64_t>(both[1]));
    for (int axis = 0; axis < 2 && Way == Method::Bilinear; ++axis)
      both[axis] =
          static_cast<float>(x.size(2 + axis) - 1) / static_cast<float>(std::max<int64_t>(y.size(2 + axis) - 1, 1));
    ctx.launch(ResizeKernel{Way, y, x, both[0], both[1]});
  }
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
};

}  // namespace

void register_resizing(Registry& registry) {
  registry.add<Resize<Method::Nearest>>("ResizeNearest");
  registry.add<Resize<Method::Bilinear>>("UpsampleBilinear");
  registry.add<UpsampleNearest>("UpsampleNearest");
}

}  // namespace doppio::ops
