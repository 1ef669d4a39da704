#include "doppio/op/registry.h"
#include "doppio/ops/detection/counted.h"
#include "doppio/ops/detection/region_pooling.h"
#include "doppio/ops/detection/roi_align.kernel.h"

namespace doppio::ops {
namespace {

struct Aligning : RegionPooling {
  int64_t samples = -1;
  bool aligned = false;
  bool rotated = false;

  void describe_aligning(Schema& s) {
    constexpr int64_t kMostSamples = 256;
    describe_bins(s);
    s.attribute("sampling_ratio", samples, "the samples of a bin along each axis; 0 or less for about one per pixel");
    s.attribute("aligned", aligned,
                "take a pixel's value to lie at its centre, and let a region be smaller than a pixel");
    require(samples <= kMostSamples, "sampling_ratio must be at most {}, got {}", kMostSamples, samples);
  }
  int64_t box_size() const { return rotated ? RotatedBox::kSize : UprightBox::kSize; }
  RoIAlignKernel kernel(Context& ctx, RoIAlignKernel::Direction direction, const View& pooled, const View& regions,
                        const int64_t* count) const {
    return {direction,  pooled,  {},
            {},         {},      Regions(regions, box_size(), count),
            rotated,    aligned, std::max<int64_t>(samples, 0),
            ctx.fault()};
  }
};

template <bool Rotated>
struct RoIAlign : Aligning {
  static constexpr auto doc =
      Rotated
          ? "RoIAlign of rotated boxes: a centre, a size and an angle in degrees, counter-clockwise."
          : "Cuts each region into bins, and averages bilinear samples of the map in each. A region is a box, perhaps "
            "after its image's index.";
  static constexpr bool kReadsCount = true, kMakesCount = false;

  void describe(Schema& s, bool) {
    rotated = Rotated;
    s.takes(dnn::ProductTypes{}).input("X").strided().input("regions").of(Types<float>{}).output("Y");
    describe_aligning(s);
  }
  std::vector<TensorType> types(Inputs inputs) const { return {pooled_type(*inputs[0], *inputs[1], box_size())}; }
  void launch(Context& ctx, Inputs inputs, Outputs outputs, Counts counts) const {
    const View y = order.channels_second<View>(outputs[0]);
    RoIAlignKernel pool = kernel(ctx, RoIAlignKernel::Direction::Pool, y, *inputs[1], counts.given);
    pool.levels = {readable(ctx, *inputs[0], y)};
    pool.scales = {spatial_scale};
    ctx.launch(pool);
  }
  static void gradient(Gradient& g) { g.emit(g.forward().type + "Gradient", {g.x(0), g.x(1), g.dy(0)}, {g.dx(0)}); }
};

template <bool Rotated>
struct RoIAlignGradient : Aligning {
  static constexpr auto doc = "Spreads dY over the pixels that were sampled.";

  void describe(Schema& s) {
    rotated = Rotated;
    s.takes(Types<float>{}).input("X").shape_only().input("regions").input("dY").strided().output("dX");
    describe_aligning(s);
  }
  TensorType infer(const Tensor& x, const Tensor& regions, const Tensor& dy) const {
    return gradient_type(x, pooled_type(x, regions, box_size()), dy);
  }
  void run(Context& ctx, const Tensor&, const Tensor& regions, const Tensor& dy, Tensor& dx) const {
    ctx.fill(dx, 0);
    RoIAlignKernel spread =
        kernel(ctx, RoIAlignKernel::Direction::Spread, with_channels_adjacent(ctx, dy), regions, nullptr);
    spread.levels = {order.channels_second<View>(dx)};
    spread.scales = {spatial_scale};
    ctx.launch(spread);
  }
};

struct PyramidRoIAlign : Aligning, PyramidAttributes {
  static constexpr auto doc = "RoIAlign of each region from the level that DistributeFpnProposals would give it.";
  static constexpr bool kReadsCount = true, kMakesCount = false;
  std::vector<float> scales;

  void describe(Schema& s, bool) {
    s.attribute("scales", scales, "the spatial_scale of each level");
    s.attribute("rotated", rotated, "as for RoIAlignRotated");
    s.takes(dnn::ProductTypes{}).input("regions").of(Types<float>{}).input("levels").repeated().strided().output("Y");
    describe_aligning(s);
    describe_pyramid(s);
  }
  std::vector<TensorType> types(Inputs inputs) const {
    require(!rotated || inputs[0]->size(-1) > box_size(), "a pyramid's rotated boxes need their image's index");
    const TensorType type = pooled_type(*inputs[1], *inputs[0], box_size());
    for (const Tensor* level : inputs.subspan(2))
      require(pooled_type(*level, *inputs[0], box_size()).shape == type.shape, "the levels must have as many channels");
    return {type};
  }
  void launch(Context& ctx, Inputs inputs, Outputs outputs, Counts counts) const {
    const View y = order.channels_second<View>(outputs[0]);
    RoIAlignKernel pool = kernel(ctx, RoIAlignKernel::Direction::Pool, y, *inputs[0], counts.given);
    for (const Tensor* level : inputs.subspan(1)) pool.levels.push_back(readable(ctx, *level, y));
    pool.scales = scales;
    pool.pyramid = pyramid;
    ctx.launch(pool);
  }
};

}  // namespace

void register_roi_align(Registry& registry) {
  add_counted<RoIAlign<false>>(registry, "RoIAlign");
  add_counted<RoIAlign<true>>(registry, "RoIAlignRotated");
  registry.add<RoIAlignGradient<false>>("RoIAlignGradient");
  registry.add<RoIAlignGradient<true>>("RoIAlignRotatedGradient");
  registry.add_internal<Exact<PyramidRoIAlign>>("PyramidRoIAlign");
  registry.add_internal<Padded<PyramidRoIAlign>>("PaddedPyramidRoIAlign");
}

}  // namespace doppio::ops
