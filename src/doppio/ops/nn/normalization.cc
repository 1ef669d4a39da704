#include <array>

#include "doppio/op/registry.h"
#include "doppio/ops/common.h"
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
  registry.add<LRN>("LRN");
}

}  // namespace doppio::ops
