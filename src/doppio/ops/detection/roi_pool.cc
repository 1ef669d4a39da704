#include "doppio/op/registry.h"
#include "doppio/ops/detection/region_pooling.h"
#include "doppio/ops/detection/roi_pool.kernel.h"

namespace doppio::ops {
namespace {

struct WholePixels : RegionPooling {
  RegionBins bins(Context& ctx, const View& regions) const {
    return {Regions(regions, UprightBox::kSize, nullptr), spatial_scale, ctx.fault()};
  }
  View turned(const View& maps) const { return order.channels_second(maps); }
  std::optional<View> turned(const Tensor* maps) const {
    return maps != nullptr ? std::optional(turned(*maps)) : std::nullopt;
  }
  static std::array<TensorType, 2> with_indices(const TensorType& type) {
    return {type, {DType::Int32, type.shape, type.order}};
  }
  static void gradient_of(Gradient& g) {
    require(g.output_count() == 2, "its gradient needs its second output");
    g.emit(g.forward().type + "Gradient", {g.x(0), g.x(1), g.y(1), g.dy(0)}, {g.dx(0)});
  }
  static void describe_ports(Schema& s, std::string_view indices) {
    s.takes(Types<float>{})
        .input("X")
        .strided()
        .input("regions")
        .output("Y")
        .output(indices)
        .optional()
        .of(Types<int32_t>{});
  }
  static void describe_gradient_ports(Schema& s, std::string_view indices) {
    s.takes(Types<float>{}).input("X").shape_only().input("regions").input(indices).strided().of(Types<int32_t>{});
    s.input("dY").strided().output("dX");
  }
};

struct RoIPool : WholePixels {
  static constexpr auto doc =
      "Rounds each region to the map's pixels, with its last ones included, cuts it into bins, and takes the largest "
      "value of each. `argmax` has that pixel's index in its plane. A bin with no pixel gives 0 and -1.";
  bool is_test = false;

  void describe(Schema& s) {
    describe_ports(s, "argmax");
    describe_bins(s);
    s.attribute("is_test", is_test, "not needed");
  }
  std::array<TensorType, 2> infer(const Tensor& x, const Tensor& regions) const {
    return with_indices(pooled_type(x, regions, UprightBox::kSize));
  }
  void run(Context& ctx, const Tensor& x, const Tensor& regions, Tensor& y, Tensor* argmax) const {
    constexpr int64_t kReadsPerBin = 1024;
    ctx.launch(RoIPoolKernel{bins(ctx, regions), turned(y), turned(argmax), readable(ctx, x, y, kReadsPerBin)});
  }
  static void gradient(Gradient& g) { gradient_of(g); }
};

struct RoIPoolGradient : WholePixels {
  static constexpr auto doc = "Adds dY to the pixels that were the largest.";

  void describe(Schema& s) {
    describe_gradient_ports(s, "argmax");
    describe_bins(s);
  }
  TensorType infer(const Tensor& x, const Tensor& regions, const Tensor& argmax, const Tensor& dy) const {
    require(argmax.shape() == dy.shape(), "argmax and dY must have one shape");
    return gradient_type(x, pooled_type(x, regions, UprightBox::kSize), dy);
  }
  void run(Context& ctx, const Tensor&, const Tensor& regions, const Tensor& argmax, const Tensor& dy,
           Tensor& dx) const {
    ctx.fill(dx, 0);
    ctx.launch(RoIPoolGradientKernel{bins(ctx, regions), turned(dx), turned(argmax), turned(dy)});
  }
};

struct PositionSensitive : WholePixels {
  int64_t channels = 1;

  void describe_groups(Schema& s) {
    s.attribute("spatial_scale", spatial_scale, "the size of the map over that of the image, in which the regions are");
    s.attribute("group_size", height, "the rows of bins, and the columns").at_least(1);
    s.attribute("output_dim", channels, "the channels of the result").at_least(1);
    width = height;
    require(spatial_scale > 0, "spatial_scale must be positive, got {}", spatial_scale);
  }
  TensorType result_type(const View& x, const View& regions) const {
    const Dims shape = pooled_type(x, regions, UprightBox::kSize).shape.with(1, channels);
    require(x.size(1) == checked_count(shape.from(1)), "the map must have output_dim x group_size^2 = {} channels",
            shape.from(1).product());
    return {x.dtype(), shape};
  }
};

struct PSRoIPool : PositionSensitive {
  static constexpr auto doc =
      "Position-sensitive pooling (Dai et al. 2016): the mean of each bin, from a channel that belongs to that bin. "
      "`channels` names it.";

  void describe(Schema& s) {
    describe_ports(s, "channels");
    describe_groups(s);
  }
  std::array<TensorType, 2> infer(const Tensor& x, const Tensor& regions) const {
    return with_indices(result_type(x, regions));
  }
  void run(Context& ctx, const Tensor& x, const Tensor& regions, Tensor& y, Tensor* sources) const {
    ctx.launch(PSRoIPoolKernel{bins(ctx, regions), y, turned(sources), x});
  }
  static void gradient(Gradient& g) { gradient_of(g); }
};

struct PSRoIPoolGradient : PositionSensitive {
  static constexpr auto doc = "Shares dY among the pixels of each bin.";

  void describe(Schema& s) {
    describe_gradient_ports(s, "channels");
    describe_groups(s);
  }
  TensorType infer(const Tensor& x, const Tensor& regions, const Tensor&, const Tensor& dy) const {
    return gradient_type(x, result_type(x, regions), dy);
  }
  void run(Context& ctx, const Tensor&, const Tensor& regions, const Tensor&, const Tensor& dy, Tensor& dx) const {
    ctx.fill(dx, 0);
    ctx.launch(PSRoIPoolGradientKernel{bins(ctx, regions), dx, dy});
  }
};

}  // namespace

void register_roi_pool(Registry& registry) {
  registry.add<RoIPool>("RoIPool");
  registry.add<RoIPoolGradient>("RoIPoolGradient");
  registry.add<PSRoIPool>("PSRoIPool");
  registry.add<PSRoIPoolGradient>("PSRoIPoolGradient");
}

}  // namespace doppio::ops
