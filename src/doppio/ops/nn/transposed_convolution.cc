#include "doppio/dnn/weight_forms.h"
#include "doppio/op/registry.h"
#include "doppio/ops/nn/convolution.h"
#include "doppio/ops/nn/resize.kernel.h"
#include "doppio/ops/nn/window.h"

namespace doppio::ops {
namespace {

/// One matrix product gives each input pixel's patch, and the patches are then added up where they overlap.
struct ConvTranspose : ConvolutionAttributes {
  static constexpr auto doc =
      "The transpose of a convolution over two spatial axes. The filter is (channels, outputs / group, kernel...), "
      "with the outputs last for NHWC.";

  void describe(Schema& s) {
    s.takes(dnn::ProductTypes{})
        .input("X")
        .strided()
        .input("filter")
        .weight()
        .input("bias")
        .weight()
        .optional()
        .output("Y")
        .strided();
    describe_transposed(s);
  }
  TensorType infer(const Tensor& input, const Tensor& filter, const Tensor* bias) const {
    const Dims shape =
        transposed_shape(order.channels_second<View>(input), order.channels_second<View>(filter).shape());
    if (bias != nullptr) require_shape(*bias, {shape[order.channels_last() ? 3 : 1]}, "the bias");
    return {input.dtype(), shape, order.channels_last() ? Dims() : dnn::channels_last(4)};
  }
  void run(Context& ctx, const Tensor& input, const Tensor& filter, const Tensor* bias, Tensor& y) const {
    if (y.count() == 0) return;
    const Tensor x = ctx.in_order(order.channels_second(input), dnn::channels_last(4));
    dnn::WeightForms forms(ctx.stream());
    const Tensor w = forms.in_order(order.channels_second(filter), dnn::channels_last(4));
    const Dims pixels{x.size(0), x.size(2), x.size(3)};
    const Dims patch{w.size(2), w.size(3), w.size(1)};
    const View patches = ctx.scratch(Dims{group} + pixels + patch, x.dtype());
    const int64_t each = x.size(1) / group;
    dnn::matmul(ctx.stream(), ctx.target().precision, as_shape(patches, {group, pixels.product(), patch.product()}),
                as_shape(x, {pixels.product(), group, each}).move_axis(1, 0),
                as_shape(w, {group, each, patch.product()}), nullptr);
    const dnn::Window placed = window.place_transposed(pixels.from(1), patch.first(2)).window;
    ctx.launch(OverlapKernel{order.channels_second<View>(y),
                             patches,
                             bias != nullptr ? std::optional<View>(*bias) : std::nullopt,
                             {placed.stride[0], placed.stride[1]},
                             {placed.pad_begin[0], placed.pad_begin[1]}});
  }
};

}  // namespace

void register_transposed_convolution(Registry& registry) { registry.add<ConvTranspose>("ConvTranspose"); }

}  // namespace doppio::ops
