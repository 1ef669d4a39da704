#pragma once

#include "doppio/dnn/dnn.h"
#include "doppio/ops/common.h"
#include "doppio/ops/nn/window.h"

namespace doppio::ops {

struct Pool {
  dnn::Pooling kind;
  ImageOrder order;
  WindowAttributes window;
  bool global = false;

  void describe_pool(Schema& s) {
    s.takes(Floats{}).attribute("global_pooling", global, "one window over the whole image");
    order.describe(s);
    if (!global) window.describe(s);
    require(global || window.has_kernel() || s.documenting(),
            "give kernel, kernels, kernel_h and kernel_w, or global_pooling");
  }

  WindowAttributes::Placed placed(const View& input) const {
    const Dims image = spatial_shape(order.channels_second(input));
    return window.place(image, image);
  }

  TensorType infer(const Tensor& input) const {
    const View x = order.channels_second<View>(input);
    const Dims image = spatial_shape(x);
    const auto [sliding, output] = window.place(image, image);
    require(sliding.dilation == Dims::filled(image.size(), 1), "pooling takes no dilation");
    require(image.product() > 0 || x.size(0) * x.size(1) * output.product() == 0, "the image has no pixels");
    const bool relaid = !order.channels_last() && !x.is_contiguous() && x.strides()[1] == 1;
    return {x.dtype(), order.shape(x.size(0), x.size(1), output), relaid ? dnn::channels_last(x.rank()) : Dims()};
  }

  void run(Context& ctx, const Tensor& input, Tensor& y) const {
    dnn::pool(ctx.stream(), kind, order.channels_second<View>(y), order.channels_second<View>(input),
              placed(input).window);
  }
  static void gradient(Gradient& g) { g.emit_gradient({g.x(0), g.y(0), g.dy(0)}, {g.dx(0)}); }
};

/// Pooling over channels.
struct LocalResponseAttributes {
  ImageOrder order;
  int64_t size = 0;
  float alpha = 0;
  float beta = 0;
  float bias = 1;

  void describe_response(Schema& s) {
    s.attribute("size", size, "the odd number of channels in a window").required().at_least(1);
    s.attribute("alpha", alpha, "the weight of the mean square").required();
    s.attribute("beta", beta, "the exponent").required();
    s.attribute("bias", bias, "added to the weighted mean square");
    order.describe(s);
    require(size % 2 == 1 || s.documenting(), "size must be odd, got {}", size);
  }
};

}  // namespace doppio::ops
