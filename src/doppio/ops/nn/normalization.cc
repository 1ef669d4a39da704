#include <array>

#include "doppio/op/registry.h"
#include "doppio/ops/common.h"
#include "doppio/ops/nn/channels.h"
#include "doppio/ops/nn/normalization.kernel.h"
#include "doppio/ops/nn/pooling.h"

namespace doppio::ops {
namespace {

struct Softmax {
  static constexpr auto doc = "exp(x) / sum(exp(x)), where the sum is over all the axes from `axis` on.";
  int64_t axis = 1;

  void describe(Schema& s) {
    s.takes(Floats{}).input("X").output("Y").in_place();
    s.attribute("axis", axis, "the first of the axes that are normalised together");
  }
  TensorType infer(const Tensor& x) const {
    x.axis(axis);
    return {x.dtype(), x.shape()};
  }
  void run(Context& ctx, const Tensor& x, Tensor& y) const {
    const Dims rows = matrix_shape(x, x.axis(axis));
    if (x.count() > 0) ctx.launch(SoftmaxKernel{as_shape(y, rows), as_shape(x, rows)});
  }
  static void gradient(Gradient& g) { g.emit_gradient({g.y(0), g.dy(0)}, {g.dx(0)}); }
};

struct GroupSpatialSoftmax {
  static constexpr auto doc = "Softmax over each run of `num_classes` channels of each pixel of NCHW maps.";
  int64_t classes = 81;

  void describe(Schema& s) {
    s.takes(Floats{}).input("X").strided().output("Y");
    s.attribute("num_classes", classes, "the channels of a group").at_least(1);
  }
  TensorType infer(const Tensor& x) const {
    require(x.rank() == 4 && x.size(1) % classes == 0, "the input must be NCHW, with a multiple of {} channels",
            classes);
    return {x.dtype(), x.shape(), dnn::channels_last(4)};
  }
  void run(Context& ctx, const Tensor& x, Tensor& y) const {
    const Dims rows{x.count() / classes, classes};
    if (x.count() > 0)
      ctx.launch(SoftmaxKernel{as_shape(y, rows), as_shape(ctx.in_order(x, dnn::channels_last(4)), rows)});
  }
  static void gradient(Gradient& g) { g.emit_gradient({g.y(0), g.dy(0)}, {g.dx(0)}); }
};

struct SpatialBN {
  static constexpr auto doc =
      "Batch normalisation. With is_test it uses the given mean and variance. Without, it uses the batch's own, "
      "and also returns the updated running statistics, the batch's mean and its inverse standard deviation.";
  ImageOrder order;
  bool is_test = false;
  float epsilon = 1e-5F;
  float momentum = 0.9F;
  int64_t num_batches = 1;

  void describe(Schema& s) {
    s.attribute("is_test", is_test, "normalise by the given statistics").required();
    s.attribute("epsilon", epsilon, "added to the variance");
    s.attribute("momentum", momentum, "the share of the running statistics that is kept");
    s.attribute("num_batches", num_batches,
                "above 1, the statistics come from the last two inputs, summed over this many batches")
        .at_least(1);
    order.describe(s);
    require(epsilon > 0 && momentum >= 0 && momentum <= 1,
            "epsilon must be positive and momentum from 0 to 1, got {} and {}", epsilon, momentum);

    s.takes(dnn::ProductTypes{}).input("X").strided().output("Y").strided().in_place();
    for (const char* name : {"scale", "bias", "mean", "var"}) s.input(name).of(Types<float>{}).weight();
    for (const char* name : {"sums", "square_sums"})
      s.input(name).of(Types<float>{}).optional(is_test || num_batches == 1);
    if (is_test) return;
    for (const char* name : {"running_mean", "running_var", "saved_mean", "saved_inv_std"})
      s.output(name).of(Types<float>{});
  }

  std::array<TensorType, 5> infer(const Tensor& x, Inputs vectors) const {
    const TensorType per_channel{DType::Float32, {order.channels_second<View>(x).size(1)}};
    for (const Tensor* vector : vectors) {
      require(vector->count() == per_channel.shape[0], "the input has {} channels, but a parameter is {}",
              per_channel.shape[0], *vector);
    }
    return {TensorType::like(x), per_channel, per_channel, per_channel, per_channel};
  }

  void run(Context& ctx, const Tensor& x, const Tensor& scale, const Tensor& bias, Inputs given, Tensor& y,
           Outputs statistics) const {
    if (!is_test) measure(ctx, order.channels_second(x), given, statistics);
    if (x.count() == 0) return;
    const auto by_channel = [&](const View& image) { return order.channels_second(image).move_axis(1, -1); };
    ctx.launch(NormalizeChannels{by_channel(y), by_channel(x), is_test ? *given[0] : statistics[2],
                                 is_test ? *given[1] : statistics[3], scale, bias,
                                 ctx.scratch({2, scale.count()}, DType::Float32), epsilon});
    if (!is_test) ctx.launch(InverseDeviation{statistics[3], epsilon});
  }

  /// Sets the running statistics, and the batch's mean and variance.
  void measure(Context& ctx, const Tensor& x, Inputs given, Outputs statistics) const {
    const Tensor& mean = statistics[2];
    const Tensor& variance = statistics[3];
    const int64_t count = checked_mul(x.size(0) * x.shape().from(2).product(), num_batches);
    if (count == 0) {
      ctx.fill(mean, 0);
      ctx.fill(variance, 0);
    } else if (num_batches > 1) {
      ctx.launch(MomentsFromSums{mean, variance, *given[2], *given[3], count});
    } else {
      channel_moments(ctx, mean, variance, x);
    }
    const float share = count == 0 ? 0 : 1 - momentum;
    const float unbiased = static_cast<float>(count) / static_cast<float>(count - 1);
    ctx.launch(Blend{statistics[0], as_shape(*given[0], mean.shape()), mean, 1 - share, share});
    ctx.launch(Blend{statistics[1], as_shape(*given[1], mean.shape()), variance, 1 - share, share * unbiased});
  }

  void gradient(Gradient& g) const {
    require(!is_test && num_batches == 1, "it has a gradient only in training, on one batch");
    g.emit_gradient({g.x(0), g.x(1), g.dy(0), g.y(3), g.y(4)}, {g.dx(0), g.dx(1), g.dx(2)});
  }
};

struct LRN : LocalResponseAttributes {
  static constexpr auto doc =
      "Local response normalisation: Y = X / scale^beta, where scale is bias + alpha times the mean square over "
      "`size` neighbouring channels.";
  void describe(Schema& s) {
    s.takes(dnn::ProductTypes{})
        .input("X")
        .strided()
        .output("Y")
        .in_place()
        .output("scale")
        .optional()
        .of(Types<float>{});
    describe_response(s);
  }
  std::array<TensorType, 2> infer(const Tensor& x) const {
    order.channels_second<View>(x);
    const TensorType type = TensorType::like(x);
    return {type, {DType::Float32, type.shape, type.order}};
  }
  void run(Context& ctx, const Tensor& x, Tensor& y, Tensor* wanted) const {
    if (x.count() == 0) return;
    const View scale = wanted != nullptr ? *wanted : ctx.scratch(y.shape(), DType::Float32, y.axis_order());
    ctx.launch(LocalResponse{order.channels_second<View>(y), order.channels_second(scale),
                             order.channels_second<View>(x), size, alpha, beta, bias});
  }
  static void gradient(Gradient& g) { g.emit_gradient({g.x(0), g.y(0), g.dy(0)}, {g.dx(0)}); }
};

}  // namespace

void register_normalization(Registry& registry) {
  registry.add<Softmax>("Softmax");
  registry.add<GroupSpatialSoftmax>("GroupSpatialSoftmax");
  registry.add<SpatialBN>("SpatialBN");
  registry.add<LRN>("LRN");
}

}  // namespace doppio::ops
