#include "doppio/ops/families.h"
#include "doppio/ops/nn/window.h"

namespace doppio::ops {
namespace {

struct Conv {
  static constexpr auto doc =
      "Convolves an image of 1 to 3 spatial axes. The filter is (outputs, channels / group, kernel...), "
      "with the channels last for NHWC.";
  ImageOrder order;
  WindowAttributes window;
  int64_t group = 1;

  void describe(Schema& s) {
    s.takes(dnn::ProductTypes{})
        .input("X")
        .strided()
        .input("filter")
        .weight()
        .input("bias")
        .weight()
        .optional()
        .output("Y");
    s.attribute("group", group, "the number of groups into which channels and outputs are split").at_least(1);
    order.describe(s);
    window.describe(s);
  }

  TensorType infer(const Target& target, const Tensor& input, const Tensor& filter, const Tensor* bias) const {
    const View x = order.channels_second<View>(input);
    const View w = order.channels_second<View>(filter);
    const Dims image = spatial_shape(x);
    require(w.rank() == x.rank(), "the filter must have the rank of the input");
    require(x.size(1) == checked_mul(w.size(1), group), "the input has {} channels, but the filter takes {}", x.size(1),
            w.size(1) * group);
    require(w.size(0) % group == 0, "{} outputs do not split into {} groups", w.size(0), group);
    require(bias == nullptr || bias->shape() == Dims{w.size(0)}, "the bias must be a vector of {}", w.size(0));
    const auto [placed, output] = window.place(image, w.shape().from(2));
    require(placed.kernel == w.shape().from(2), "the kernel attribute is {}, but the filter's kernel {}", placed.kernel,
            w.shape().from(2));

    const bool relaid =
        !order.channels_last() && dnn::prefers_channels_last(target.device, x.dtype(), target.precision);
    return {x.dtype(), order.shape(x.size(0), w.size(0), output), relaid ? dnn::channels_last(x.rank()) : Dims()};
  }

  void run(Context& ctx, const Tensor& input, const Tensor& filter, const Tensor* bias, Tensor& y) const {
    const View x = order.channels_second<View>(input);
    const Tensor w = order.channels_second(filter);
    dnn::convolve(ctx.stream(), ctx.target().precision, order.channels_second<View>(y), x, w, bias,
                  window.place(spatial_shape(x), w.shape().from(2)).window);
  }
};

}  // namespace

void register_convolution(Registry& registry) {
  for (const char* name : {"Conv", "Conv1D", "Conv2D", "Conv3D"}) registry.add<Conv>(name);
}

}  // namespace doppio::ops
