#include "doppio/ops/kernel.h"
#include "doppio/ops/maps.h"
#ifndef __CUDACC__
#include "doppio/dnn/dnn.h"
#include "doppio/ops/nn/resize.h"
#include "doppio/ops/reduce.h"
#endif

namespace doppio::ops {
namespace resize_gradients {

/// Both maps have their channels adjacent.
struct ReturnPixel {
  static constexpr bool kShared = true;
  Maps<float> dx;
  Maps<const float> dy;
  int64_t channels;
  bool bilinear;
  float y_scale, x_scale;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t image) const {
    const int64_t column = take_digit(image, dy.width), row = take_digit(image, dy.height);
    spread(team, image, row, column);
  }
  template <class Team>
  DOPPIO_HD void spread(Team team, int64_t image, int64_t row, int64_t column) const {
    const float y = bilinear ? static_cast<float>(row) * y_scale : static_cast<float>(row) / y_scale;
    const float x = bilinear ? static_cast<float>(column) * x_scale : static_cast<float>(column) / x_scale;
    const int64_t top = std::min(convert<int64_t>(y), dx.height - 1),
                  left = std::min(convert<int64_t>(x), dx.width - 1);
    const float down = bilinear ? y - static_cast<float>(top) : 0, right = bilinear ? x - static_cast<float>(left) : 0;
    const float* const given = dy.at(image, 0, row, column);
    for (int corner = 0; corner < (bilinear ? 4 : 1); ++corner) {
      const float share = (corner / 2 == 1 ? down : 1 - down) * (corner % 2 == 1 ? right : 1 - right);
      float* const out =
          dx.at(image, 0, std::min(top + corner / 2, dx.height - 1), std::min(left + corner % 2, dx.width - 1));
      team.each(channels, [&](int64_t c) { Team::add_shared(out[c], share * given[c]); });
    }
  }
};

#ifndef __CUDACC__

/// For the CPU: images share no sums, so threads can take one each.
template <bool Bilinear, bool OneChannel>
struct ReturnImage {
  ReturnPixel pixels;

  void operator()(kernels::VectorTeam team, int64_t image) const {
    ReturnPixel known = pixels;
    known.bilinear = Bilinear;
    if (OneChannel) known.channels = 1;
    for (int64_t row = 0; row < known.dy.height; ++row) {
      for (int64_t column = 0; column < known.dy.width; ++column) known.spread(team, image, row, column);
    }
  }
};

template <bool Bilinear>
struct ResizeGradient : Scaling {
  static constexpr auto doc = "The gradient of the operator that it is named after. A GPU adds in no fixed order.";

  void describe(Schema& s) {
    describe_scales(s.takes(Float{}).input("dY").strided().input("X").shape_only().output("dX"), Bilinear);
  }
  /// Whether to take each plane as an image of one channel. The CPU would rather have vectors of channels.
  bool by_planes(const Target& target, const View& dy) const {
    constexpr int64_t kOneVector = 8;
    return !order.channels_last() && dy.is_contiguous() && (target.device.is_gpu() || dy.size(1) < kOneVector);
  }
  TensorType infer(const Target& target, const Tensor& dy, const Tensor& x, const Tensor* given) const {
    require_shape(dy, scaled_shape(x, given), "dY");
    return {x.dtype(), x.shape(), order.channels_last() || by_planes(target, dy) ? Dims() : dnn::channels_last(4)};
  }
  void run(Context& ctx, const Tensor& slopes, const Tensor&, const Tensor* given, Tensor& result) const {
    const auto planes = [](const View& all) {
      return as_shape(all, all.shape().with(0, all.size(0) * all.size(1)).with(1, 1));
    };
    const bool planar = by_planes(ctx.target(), slopes);
    const View dy = planar ? planes(slopes) : View(ctx.in_order(order.channels_second(slopes), dnn::channels_last(4)));
    const View dx = planar ? planes(result) : order.channels_second<View>(result);
    const std::vector<float> both = Bilinear ? corner_steps(dx, dy) : scales(given);
    ctx.fill(dx, 0);
    const ReturnPixel pixels{Maps<float>(dx), Maps<const float>(dy), dy.size(1), Bilinear, both[0], both[1]};
    if (ctx.target().device.is_gpu() || dy.count() == 0)
      return each_row(ctx, dy.size(0) * dy.size(2) * dy.size(3), dy.size(1), pixels);
    const auto by_image = [&](const auto& kernel) {
      for_each_row(kernels::Cpu{}, dy.size(0), dy.count() / dy.size(0), kernel);
    };
    dy.size(1) == 1 ? by_image(ReturnImage<Bilinear, true>{pixels}) : by_image(ReturnImage<Bilinear, false>{pixels});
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
template void compile<ReturnPixel>();
#else
void register_resize_gradients(Registry& registry) {
  registry.add<ResizeGradient<false> >("ResizeNearestGradient");
  registry.add<ResizeGradient<true> >("UpsampleBilinearGradient");
  registry.add<UpsampleNearestGradient>("UpsampleNearestGradient");
}
#endif

}  // namespace doppio::ops
