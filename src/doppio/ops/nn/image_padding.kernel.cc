#include "doppio/ops/kernel.h"
#include "doppio/ops/maps.h"
#ifndef __CUDACC__
#include "doppio/ops/nn/sides.h"
#endif

namespace doppio::ops {
namespace image_padding {

enum class Mode : uint8_t { Constant, Reflect, Edge };

struct Border {
  Mode mode;
  int64_t top, left;

  /// Outside the axis only for a constant.
  DOPPIO_HD int64_t source(int64_t at, int64_t size) const {
    if (mode == Mode::Reflect) at = std::min(std::abs(at), 2 * size - std::abs(at) - 2);
    return mode == Mode::Constant ? at : std::max<int64_t>(std::min(at, size - 1), 0);
  }
  template <class T>
  DOPPIO_HD T* pixel_for(const MapItem& item, const Maps<T>& image) const {
    const int64_t y = source(item.y - top, image.height), x = source(item.x - left, image.width);
    return y >= 0 && y < image.height && x >= 0 && x < image.width ? image.at(item.image, item.channel, y, x) : nullptr;
  }
};

/// A row is the innermost axis of the result.
struct PadRow {
  Maps<float> out;
  Maps<const float> in;
  int64_t channels;
  Border border;
  float value;
  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t row) const {
    const bool by_pixel = out.channel_stride == 1;
    const MapItem first(row * (by_pixel ? channels : out.width), out, channels, 1);
    float* const to = out.at(first.image, first.channel, first.y, first.x);
    if (const float* const from = border.pixel_for(first, in); by_pixel)
      return team.each(channels, [&](int64_t c) { to[c] = from != nullptr ? from[c * in.channel_stride] : value; });
    team.each(out.width, [&](int64_t x) {
      MapItem item = first;
      item.x = x;
      const float* const from = border.pixel_for(item, in);
      to[x * out.x_stride] = from != nullptr ? *from : value;
    });
  }
};

struct ReturnPadding {
  static constexpr bool kShared = true;
  Maps<float> dx;
  Maps<const float> dy;
  int64_t channels;
  Border border;
  template <class Team>
  DOPPIO_HD void operator()(Team, int64_t index) const {
    const MapItem item(index, dy, channels, 1);
    if (float* const to = border.pixel_for(item, dx))
      Team::add_shared(*to, *dy.at(item.image, item.channel, item.y, item.x));
  }
};

#ifndef __CUDACC__

template <bool IsGradient>
struct PadImage {
  static constexpr auto doc = IsGradient ? kGradientDoc : "Pads the height and the width. Negative padding crops.";
  ImageOrder order;
  Sides pads;
  Mode mode = Mode::Constant;
  float value = 0;

  void describe(Schema& s) {
    order.describe(s.takes(Float{}).input(IsGradient ? "dY" : "X").strided().output(IsGradient ? "dX" : "Y"));
    pads.describe(s);
    s.choice("mode", mode, {"constant", "reflect", "edge"}, "what the padding holds")
        .attribute("value", value, "the constant");
  }
  TensorType infer(const Tensor& input) const {
    const View given = order.channels_second<View>(input);
    const Dims other = pads.resized(given, IsGradient ? -1 : 1);
    const Dims inner = IsGradient ? other : given.shape().from(2);
    require(mode != Mode::Edge || inner.product() > 0, "an empty image has no edge");
    require(mode != Mode::Reflect || (std::max(pads.top, pads.bottom) < inner[0] &&
                                      std::max(pads.left, pads.right) < inner[1] && inner.product() > 0),
            "reflected padding must be shorter than the image");
    return TensorType::like(input, order.shape(given.size(0), given.size(1), other));
  }
  void run(Context& ctx, const Tensor& input, Tensor& output) const {
    const View in = order.channels_second<View>(input);
    const View out = order.channels_second<View>(output);
    const Border border{mode, pads.top, pads.left};
    if (IsGradient) {
      ctx.fill(out, 0);
      return each_row(ctx, in.count(), 1, ReturnPadding{Maps<float>(out), Maps<const float>(in), in.size(1), border});
    }
    const int64_t width = out.size(out.strides()[1] == 1 ? 1 : 3);
    if (width > 0)
      each_row(ctx, out.count() / width, width,
               PadRow{Maps<float>(out), Maps<const float>(in), in.size(1), border, value});
  }
  static void gradient(Gradient& g)
    requires(!IsGradient)
  {
    g.emit_gradient({g.dy(0)}, {g.dx(0)});
  }
};

#endif

}  // namespace image_padding

using namespace image_padding;

#ifdef __CUDACC__
template void compile<PadRow, ReturnPadding>();
#else
void register_image_padding(Registry& registry) {
  registry.add<PadImage<false> >("PadImage");
  registry.add<PadImage<true> >("PadImageGradient");
}
#endif

}  // namespace doppio::ops
