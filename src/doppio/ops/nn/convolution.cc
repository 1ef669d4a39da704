#include "doppio/ops/nn/convolution.h"

#include "doppio/op/registry.h"
#include "doppio/ops/elementwise/arithmetic.h"

namespace doppio::ops {

void ConvolutionAttributes::describe_convolution(Schema& s) {
  s.attribute("group", group, "the number of groups into which channels and outputs are split").at_least(1);
  order.describe(s);
  window.describe(s);
}

Dims ConvolutionAttributes::result_shape(const View& x, const Dims& filter) const {
  const Dims image = spatial_shape(x);
  require(filter.size() == x.rank(), "the filter must have the rank of the input");
  const int64_t channels = checked_mul(filter[1], group);
  require(x.size(1) == channels, "the input has {} channels, but the filter takes {}", x.size(1), channels);
  require(filter[0] % group == 0, "{} outputs do not split into {} groups", filter[0], group);
  const auto [placed, output] = window.place(image, filter.from(2));
  require(placed.kernel == filter.from(2), "the kernel attribute is {}, but the filter's kernel {}", placed.kernel,
          filter.from(2));
  return order.shape(x.size(0), filter[0], output);
}

void ConvolutionAttributes::describe_transposed(Schema& s) {
  s.attribute("group", group, "the number of groups into which channels and outputs are split").at_least(1);
  order.describe(s);
  window.describe_transposed(s);
}

Dims ConvolutionAttributes::transposed_shape(const View& x, const Dims& filter) const {
  require(x.rank() == 4 && filter.size() == 4, "the input and the filter must have four axes");
  require(x.size(1) == filter[0], "the input has {} channels, but the filter takes {}", x.size(1), filter[0]);
  require(x.size(1) % group == 0, "{} channels do not split into {} groups", x.size(1), group);
  return order.shape(x.size(0), checked_mul(filter[1], group),
                     window.place_transposed(x.shape().from(2), filter.from(2)).output);
}

Dims ConvolutionAttributes::fastest_layout(const Target& target, const View& image) const {
  const bool relaid =
      !order.channels_last() && dnn::prefers_channels_last(target.device, image.dtype(), target.precision);
  return relaid ? dnn::channels_last(image.rank()) : Dims::iota(image.rank());
}

void ConvolutionAttributes::gradient(Gradient& g) {
  Arguments arguments = g.forward().arguments;
  const auto stop = arguments.find("no_gradient_to_input");
  Gradient::Names slopes{g.dx(1)};
  if (g.input_count() == 3) slopes.push_back(g.dx(2));
  if (stop == arguments.end() || stop->second == Argument(0)) slopes.push_back(g.dx(0));
  arguments["no_bias"] = g.input_count() == 3 ? 0 : 1;
  std::string slope = g.dy(0);
  const bool rectified = g.forward().type == "ConvRelu";
  if (rectified) slope = g.computed("ReluGradient", {g.y(0), slope});
  g.emit((rectified ? "Conv" : g.forward().type) + "Gradient", {g.x(0), g.x(1), slope}, slopes, arguments);
}

namespace {

struct Conv : ConvolutionAttributes {
  static constexpr auto doc =
      "Convolves an image of 1 to 3 spatial axes. The filter is (outputs, channels / group, kernel...), "
      "with the channels last for NHWC.";

  void describe(Schema& s) {
    s.takes(dnn::ProductTypes{}).input("X").strided().input("filter").weight();
    s.input("bias").weight().optional().output("Y");
    describe_convolution(s);
  }
  TensorType infer(const Target& target, const Tensor& input, const Tensor& filter, const Tensor* bias) const {
    const View x = order.channels_second<View>(input);
    const Dims shape = result_shape(x, order.channels_second<View>(filter).shape());
    require(bias == nullptr || bias->shape() == Dims{filter.size(0)}, "the bias must be a vector of {}",
            filter.size(0));
    return {x.dtype(), shape, fastest_layout(target, x)};
  }
  void run(Context& ctx, const Tensor& input, const Tensor& filter, const Tensor* bias, Tensor& y) const {
    const View x = order.channels_second<View>(input);
    const Tensor w = order.channels_second(filter);
    dnn::convolve(ctx.stream(), ctx.target().precision, order.channels_second<View>(y), x, w, bias,
                  window_for(x, w.shape()));
  }
};

struct ConvRelu : Conv {
  static constexpr auto doc = "Conv, then Relu.";

  void run(Context& ctx, const Tensor& input, const Tensor& filter, const Tensor* bias, Tensor& y) const {
    Conv::run(ctx, input, filter, bias, y);
    rectify(ctx, y);
  }
};

}  // namespace

void register_convolution(Registry& registry) {
  for (const char* name : {"Conv", "Conv1D", "Conv2D", "Conv3D"}) registry.add<Conv>(name);
  registry.add<ConvRelu>("ConvRelu");
}

}  // namespace doppio::ops
