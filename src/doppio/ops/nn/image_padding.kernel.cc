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

  /// For a row of the padded image along its innermost axis, calls `visit(padded element, the image's or null)`.
  template <class Team, class Padded, class Plain, class Visit>
  DOPPIO_HD void for_row(Team team, int64_t row, const Maps<Padded>& padded, const Maps<Plain>& image, int64_t channels,
                         const Visit& visit) const {
    const bool by_pixel = padded.channel_stride == 1;
    const MapItem item(row * (by_pixel ? channels : padded.width), padded, channels, 1);
    Padded* const outer = padded.at(item.image, item.channel, item.y, item.x);
    const int64_t y = source(item.y - top, image.height);
    const auto pixel = [&](int64_t column) -> Plain* {
      const int64_t x = source(column - left, image.width);
      return y >= 0 && y < image.height && x >= 0 && x < image.width ? image.at(item.image, item.channel, y, x)
                                                                     : nullptr;
    };
    const auto run = [&](Padded* first, Plain* inner, int64_t count, int64_t step, int64_t inner_step) {
      if (inner == nullptr) return team.each(count, [&](int64_t j) { visit(first[j * step], nullptr); });
      if (step == 1 && inner_step == 1) return team.each(count, [&](int64_t j) { visit(first[j], inner[j]); });
      team.each(count, [&](int64_t j) { visit(first[j * step], inner[j * inner_step]); });
    };
    if (by_pixel) return run(outer, pixel(item.x), channels, 1, image.channel_stride);
#ifdef __CUDACC__
    // A border by itself would leave most of the team idle.
    team.each(padded.width, [&](int64_t x) {
      Plain* const inner = pixel(x);
      inner != nullptr ? visit(outer[x * padded.x_stride], *inner) : visit(outer[x * padded.x_stride], nullptr);
    });
#else
    const int64_t begin = std::clamp<int64_t>(left, 0, padded.width);
    const int64_t end = std::clamp<int64_t>(left + image.width, begin, padded.width);
    run(outer + begin * padded.x_stride, pixel(begin), end - begin, padded.x_stride, image.x_stride);
    for (int64_t x = begin > 0 ? 0 : end; x < padded.width; x = x + 1 == begin ? end : x + 1)
      run(outer + x * padded.x_stride, pixel(x), 1, 1, 1);
#endif
  }
};

struct Take {
  float constant;
  DOPPIO_HD void operator()(float& to, float from) const { to = from; }
  DOPPIO_HD void operator()(float& to, std::nullptr_t) const { to = constant; }
};

template <class Team>
struct GiveBack {
  DOPPIO_HD void operator()(float from, float& to) const { Team::add_shared(to, from); }
  DOPPIO_HD void operator()(float, std::nullptr_t) const {}
};

struct PadRow {
  Maps<float> out;
  Maps<const float> in;
  int64_t channels;
  Border border;
  float value;
  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t row) const {
    border.for_row(team, row, out, in, channels, Take{value});
  }
};

struct ReturnPadding {
  static constexpr bool kShared = true;
  Maps<float> dx;
  Maps<const float> dy;
  int64_t channels;
  Border border;
  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t row) const {
    border.for_row(team, row, dy, dx, channels, GiveBack<Team>{});
  }
};

#ifndef __CUDACC__

/// For the CPU, and images whose rows are dense runs of pixels: it copies the middle of a row as one.
struct PadPixels : PadRow {
  void operator()(kernels::VectorTeam team, int64_t row) const {
    const int64_t image = row / out.height, y = row % out.height, source = border.source(y - border.top, in.height);
    const int64_t begin = std::clamp<int64_t>(border.left, 0, out.width);
    const int64_t end =
        source < 0 || source >= in.height ? begin : std::clamp(border.left + in.width, begin, out.width);
    if (end > begin)
      team.copy(out.at(image, 0, y, begin), in.at(image, 0, source, begin - border.left), (end - begin) * channels);
    for (int64_t x = 0; x < begin; ++x) PadRow::operator()(team, row * out.width + x);
    for (int64_t x = end; x < out.width; ++x) PadRow::operator()(team, row * out.width + x);
  }
};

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
  void take_middle(Context& ctx, View dx, View dy) const {
    if (std::min({pads.top, pads.bottom, pads.left, pads.right}) < 0) ctx.fill(dx, 0);
    for (const auto& [axis, before] : {std::pair(2, pads.top), std::pair(3, pads.left)}) {
      const int64_t first = std::max<int64_t>(before, 0), end = std::min(before + dx.size(axis), dy.size(axis));
      if (end <= first) return;
      dy = dy.slice(axis, first, end - first);
      dx = dx.slice(axis, first - before, end - first);
    }
    ctx.copy(dx, dy);
  }
  void run(Context& ctx, const Tensor& input, Tensor& output) const {
    const View in = order.channels_second<View>(input);
    const View out = order.channels_second<View>(output);
    const Border border{mode, pads.top, pads.left};
    const View padded = IsGradient ? in : out;
    const int64_t width = padded.size(padded.strides()[1] == 1 ? 1 : 3);
    if (IsGradient && mode == Mode::Constant) return take_middle(ctx, out, in);
    if (IsGradient) ctx.fill(out, 0);
    if (width == 0) return;
    const Maps<float> to(out);
    const Maps<const float> from(in);
    const auto by_pixel = [](const View& maps) { return maps.strides()[1] == 1 && maps.strides()[3] == maps.size(1); };
    if (!IsGradient && ctx.target().device.is_cpu() && by_pixel(in) && by_pixel(out) && out.count() > 0) {
      return for_each_row(kernels::Cpu{}, out.size(0) * out.size(2), out.size(3) * width,
                          PadPixels{{to, from, width, border, value}});
    }
    IsGradient ? each_row(ctx, padded.count() / width, width, ReturnPadding{to, from, in.size(1), border})
               : each_row(ctx, padded.count() / width, width, PadRow{to, from, in.size(1), border, value});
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
