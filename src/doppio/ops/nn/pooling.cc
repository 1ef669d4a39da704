#include "doppio/ops/families.h"
#include "doppio/ops/nn/window.h"

namespace doppio::ops {
namespace {

struct Pool {
  dnn::Pooling kind;
  ImageOrder order;
  WindowAttributes window;
  bool global = false;

  void describe_pool(Schema& s) {
    s.takes(Floats{}).input("X").strided().output("Y").strided();
    s.attribute("global_pooling", global, "one window over the whole image");
    order.describe(s);
    if (!global) window.describe(s);
    require(global || window.has_kernel() || s.documenting(),
            "give kernel, kernels, kernel_h and kernel_w, or global_pooling");
  }

  TensorType infer(const Tensor& input) const {
    const View x = order.channels_second<View>(input);
    const Dims image = spatial_shape(x);
    const auto [placed, output] = window.place(image, image);
    require(placed.dilation == Dims::filled(image.size(), 1), "pooling takes no dilation");
    const bool relaid = !order.channels_last() && !x.is_contiguous() && x.strides()[1] == 1;
    return {x.dtype(), order.shape(x.size(0), x.size(1), output), relaid ? dnn::channels_last(x.rank()) : Dims()};
  }

  void run(Context& ctx, const Tensor& input, Tensor& y) const {
    const View x = order.channels_second<View>(input);
    const Dims image = spatial_shape(x);
    dnn::pool(ctx.stream(), kind, order.channels_second<View>(y), x, window.place(image, image).window);
  }
};

struct MaxPool : Pool {
  static constexpr auto doc = "The largest value in each window of an image of 1 to 3 spatial axes.";

  void describe(Schema& s) {
    describe_pool(s);
    kind = dnn::Pooling::Max;
  }
};

struct AveragePool : Pool {
  static constexpr auto doc = "The mean of each window of an image of 1 to 3 spatial axes.";
  bool count_include_pad = false;

  void describe(Schema& s) {
    describe_pool(s);
    s.attribute("count_include_pad", count_include_pad, "count the padding, as zeros");
    kind = count_include_pad ? dnn::Pooling::AverageWithPadding : dnn::Pooling::Average;
  }
};

}  // namespace

void register_pooling(Registry& registry) {
  for (const std::string rank : {"", "1D", "2D", "3D"}) {
    registry.add<MaxPool>("MaxPool" + rank);
    registry.add<AveragePool>("AveragePool" + rank);
  }
}

}  // namespace doppio::ops
