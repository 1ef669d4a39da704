#include "doppio/ops/kernel.h"
#include "doppio/ops/maps.h"
#ifndef __CUDACC__
#include "doppio/dnn/dnn.h"
#include "doppio/ops/nn/resize.h"
#include "doppio/ops/reduce.h"
#endif

namespace doppio::ops {
namespace resize_gradients {

/// Where the pixels of the result lie along one axis of the input.
struct Axis {
  int32_t in, out;
  float scale;

  struct Source {
    int32_t first, second;
    float share;  ///< of the second
  };
  template <bool Bilinear>
  DOPPIO_HD Source source(int32_t at) const {
    const float position = Bilinear ? static_cast<float>(at) * scale : static_cast<float>(at) / scale;
    const int32_t first = std::min(static_cast<int32_t>(position), in - 1);
    return {first, std::min(first + 1, in - 1), Bilinear ? position - static_cast<float>(first) : 0};
  }
  /// How many pixels of the result have their first source before `pixel`.
  template <bool Bilinear>
  DOPPIO_HD int32_t count_before(int32_t pixel) const {
    if (pixel <= 0 || pixel >= in) return pixel <= 0 ? 0 : out;
    const float guess = Bilinear ? static_cast<float>(pixel) / scale : static_cast<float>(pixel) * scale;
    int32_t count = std::min(convert<int32_t>(guess), int32_t{out});
    while (count > 0 && source<Bilinear>(count - 1).first >= pixel) --count;
    while (count < out && source<Bilinear>(count).first < pixel) ++count;
    return count;
  }
  template <bool Bilinear>
  DOPPIO_HD float weight(int32_t at, int32_t pixel) const {
    const auto [first, second, share] = source<Bilinear>(at);
    return !Bilinear ? 1 : (first == pixel ? 1 - share : 0) + (second == pixel ? share : 0);
  }
};

struct Resized {
  Maps<float> dx;
  Maps<const float> dy;
  int64_t channels;
  Axis down, across;
};

/// For a GPU: each pixel collects what it gave, in a few channels at once.
template <bool Bilinear>
struct CollectPixel : Resized {
  static constexpr int kChannels = 4;
  int64_t parts;  ///< the channels of an item lie so far apart

  DOPPIO_HD void operator()(int64_t index) const {
    const MapItem item(index, dx, parts, 1);
    const auto y = static_cast<int32_t>(item.y), x = static_cast<int32_t>(item.x);
    const int32_t left = across.count_before<Bilinear>(x - Bilinear), right = across.count_before<Bilinear>(x + 1);
    const int32_t bottom = down.count_before<Bilinear>(y + 1);
    const auto has = [&](int u) { return item.channel + u * parts < channels; };
    float totals[kChannels] = {};
    for (int32_t row = down.count_before<Bilinear>(y - Bilinear); row < bottom; ++row) {
      const float above = down.weight<Bilinear>(row, y);
      for (int32_t column = left; column < right; ++column) {
        const float share = above * across.weight<Bilinear>(column, x);
        if (share == 0) continue;
        const float* const given = dy.at(item.image, item.channel, row, column);
        for (int u = 0; u < kChannels; ++u) totals[u] += share * given[has(u) ? u * parts * dy.channel_stride : 0];
      }
    }
    for (int u = 0; u < kChannels && has(u); ++u) *dx.at(item.image, item.channel + u * parts, y, x) = totals[u];
  }
};

#ifndef __CUDACC__

/// For the CPU, and maps with their channels adjacent: images share no sums, so threads can take one each.
template <bool Bilinear, bool OneChannel>
struct ReturnImage : Resized {
  void operator()(kernels::VectorTeam team, int64_t image) const {
    for (int32_t row = 0; row < down.out; ++row) {
      const Axis::Source y = down.source<Bilinear>(row);
      for (int32_t column = 0; column < across.out; ++column) {
        const Axis::Source x = across.source<Bilinear>(column);
        const float* const given = dy.at(image, 0, row, column);
        for (int corner = 0; corner < (Bilinear ? 4 : 1); ++corner) {
          const bool lower = corner / 2 == 1, later = corner % 2 == 1;
          const float share = (lower ? y.share : 1 - y.share) * (later ? x.share : 1 - x.share);
          if (share == 0) continue;  // or an infinity would give NaN
          float* const out = dx.at(image, 0, lower ? y.second : y.first, later ? x.second : x.first);
          team.each(OneChannel ? 1 : channels, [&](int64_t c) { out[c] += share * given[c]; });
        }
      }
    }
  }
};

template <bool Bilinear>
struct ResizeGradient : Scaling {
  static constexpr auto doc = kGradientDoc;

  void describe(Schema& s) {
    describe_scales(s.takes(Float{}).input("dY").strided().input("X").shape_only().output("dX"), Bilinear);
  }
  /// The CPU would rather have vectors of channels.
  bool keeps_planes(const Target& target, const View& dy) const {
    constexpr int64_t kOneVector = 8;
    return !order.channels_last() && dy.is_contiguous() && (target.device.is_gpu() || dy.size(1) < kOneVector);
  }
  TensorType infer(const Target& target, const Tensor& dy, const Tensor& x, const Tensor* given) const {
    require_shape(dy, scaled_shape(x, given), "dY");
    return {x.dtype(), x.shape(), order.channels_last() || keeps_planes(target, dy) ? Dims() : dnn::channels_last(4)};
  }
  void run(Context& ctx, const Tensor& slopes, const Tensor&, const Tensor* given, Tensor& result) const {
    const bool planar = keeps_planes(ctx.target(), slopes), on_cpu = ctx.target().device.is_cpu();
    // The CPU takes each plane as an image of one channel, and a GPU all as one image.
    const auto planes = [&](const View& all) {
      return as_shape(all, all.shape().with(on_cpu ? 0 : 1, all.size(0) * all.size(1)).with(on_cpu ? 1 : 0, 1));
    };
    const View dy = planar ? planes(slopes) : View(ctx.in_order(order.channels_second(slopes), dnn::channels_last(4)));
    const View dx = planar ? planes(result) : order.channels_second<View>(result);
    const std::vector<float> both = Bilinear ? corner_steps(dx, dy) : scales(given);
    const auto axis = [&](int i) {
      return Axis{static_cast<int32_t>(dx.size(2 + i)), static_cast<int32_t>(dy.size(2 + i)), both[i]};
    };
    const Resized resized{Maps<float>(dx), Maps<const float>(dy), dy.size(1), axis(0), axis(1)};
    if (on_cpu || dy.count() == 0) ctx.fill(dx, 0);
    if (dy.count() == 0) return;
    if (!on_cpu) {
      const int64_t parts = ceil_div(dx.size(1), CollectPixel<Bilinear>::kChannels);
      return each(ctx, dx.count() / dx.size(1) * parts, CollectPixel<Bilinear>{resized, parts}, 64);
    }
    const auto by_image = [&](const auto& kernel) {
      for_each_row(kernels::Cpu{}, dy.size(0), dy.count() / dy.size(0), kernel);
    };
    dy.size(1) == 1 ? by_image(ReturnImage<Bilinear, true>{resized}) : by_image(ReturnImage<Bilinear, false>{resized});
  }
};

struct UpsampleNearestGradient {
  static constexpr auto doc = kGradientDoc;
  int64_t scale = 2;

  void describe(Schema& s) {
    s.takes(Floats{})
        .input("X")
        .shape_only()
        .input("dY")
        .output("dX")
        .attribute("scale", scale, "as for UpsampleNearest")
        .at_least(1);
  }
  TensorType infer(const Tensor& x, const Tensor& dy) const {
    require_shape(
        dy, x.shape().with(x.axis(-2), checked_mul(x.size(-2), scale)).with(x.axis(-1), checked_mul(x.size(-1), scale)),
        "dY");
    return type_of(x);
  }
  void run(Context& ctx, const Tensor& x, const Tensor& dy, Tensor& dx) const {
    const int64_t rows = x.shape().first(x.rank() - 1).product();
    sum_to(ctx, dx, as_shape(dy, {rows, scale, x.size(-1), scale}), {rows, 1, x.size(-1), 1});
  }
};

#endif

}  // namespace resize_gradients

using namespace resize_gradients;

#ifdef __CUDACC__
template void compile<CollectPixel<false>, CollectPixel<true>>();
#else
void register_resize_gradients(Registry& registry) {
  registry.add<ResizeGradient<false>>("ResizeNearestGradient");
  registry.add<ResizeGradient<true>>("UpsampleBilinearGradient");
  registry.add<UpsampleNearestGradient>("UpsampleNearestGradient");
}
#endif

}  // namespace doppio::ops
