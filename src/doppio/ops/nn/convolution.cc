#include "doppio/ops/nn/convolution.h"

#include "doppio/ops/families.h"

namespace doppio::ops {

void ConvolutionAttributes::describe_convolution(Schema& s) {
  s.attribute("group", group, "the number of groups into which channels and outputs are split").at_least(1);
  order.describe(s);
  window.describe(s);
}

Dims ConvolutionAttributes::result_shape(const View& x, const Dims& filter) const {
  const Dims image = spatial_shape(x);
  require(filter.size() == x.rank(), "the filter must have the rank of the input");
  require(x.size(1) == checked_mul(filter[1], group), "the input has {} channels, but the filter takes {}", x.size(1),
          filter[1] * group);
  require(filter[0] % group == 0, "{} outputs do not split into {} groups", filter[0], group);
  const auto [placed, output] = window.place(image, filter.from(2));
  require(placed.kernel == filter.from(2), "the kernel attribute is {}, but the filter's kernel {}", placed.kernel,
          filter.from(2));
  return order.shape(x.size(0), filter[0], output);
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
    const bool relaid =
        !order.channels_last() && dnn::prefers_channels_last(target.device, x.dtype(), target.precision);
    return {x.dtype(), shape, relaid ? dnn::channels_last(x.rank()) : Dims()};
  }
  void run(Context& ctx, const Tensor& input, const Tensor& filter, const Tensor* bias, Tensor& y) const {
    const View x = order.channels_second<View>(input);
    const Tensor w = order.channels_second(filter);
    dnn::convolve(ctx.stream(), ctx.target().precision, order.channels_second<View>(y), x, w, bias,
                  window_for(x, w.shape()));
  }
};

}  // namespace

void register_convolution(Registry& registry) {
  for (const char* name : {"Conv", "Conv1D", "Conv2D", "Conv3D"}) registry.add<Conv>(name);
}

}  // namespace doppio::ops
