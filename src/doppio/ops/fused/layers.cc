// The operators that a model's convolutions and fully connected layers become.
#include "doppio/dnn/channels.kernel.h"
#include "doppio/op/registry.h"
#include "doppio/ops/nn/convolution.h"

namespace doppio::ops {
namespace {

/// The inputs are X, the packed weights, the bias, the scale and shift of a prologue, and a residual.
struct FusedLayer {
  enum class Residual : uint8_t { None, Sum, Add };
  std::vector<int64_t> filter_shape;
  bool prologue = false;
  Residual residual = Residual::None;
  bool relu = false;

  /// `channel_axis` is that of X.
  void describe_layer(Schema& s, int64_t channel_axis) {
    s.attribute("filter_shape", filter_shape, "of the weights before they were packed, with the channels second");
    s.attribute("prologue", prologue, "take max(X * scale + shift, 0) first");
    s.choice("residual", residual, {"none", "Sum", "Add"}, "the operator that adds the last input");
    s.attribute("relu", relu, "rectify the result");
    s.takes(dnn::ProductTypes{}).input("X").padded(channel_axis).input("weights").strided().input("bias");
    if (prologue) s.input("scale").of(Types<float>{}).input("shift").of(Types<float>{});
    if (residual != Residual::None) s.input("residual").strided();
    s.output("Y").strided();
  }

  TensorType with_residual(const TensorType& sums, Inputs inputs) const {
    if (residual == Residual::None || inputs.back()->shape() == sums.shape) return sums;
    require(residual == Residual::Add, "the terms must have one shape, got {} and {}", sums.shape,
            inputs.back()->shape());
    const Dims shape = broadcast_shapes(sums.shape, inputs.back()->shape());
    return {sums.dtype, shape, shape.size() == sums.shape.size() ? sums.order : Dims()};
  }

  /// `as_image` gives the sums' tensors the axes that dnn expects, if their strides allow.
  void apply(Context& ctx, const View& y, const View& x, const TensorType& sums, Inputs inputs,
             const dnn::Window& window, FunctionRef<std::optional<View>(const View&)> as_image) const {
    dnn::Layer layer{*inputs[1], Dims(filter_shape), window, {}, {*inputs[2], {}, relu}};
    if (prologue) layer.prologue = {*inputs[3], *inputs[4]};
    std::optional<View> term;
    if (residual != Residual::None) term = *inputs.back();
    const std::optional<View> image = y.shape() == sums.shape ? as_image(y) : std::nullopt;
    if (image && term) layer.epilogue.residual = as_image(term->expand(y.shape()));
    if (image && layer.epilogue.residual.has_value() == term.has_value())
      return dnn::apply(ctx.stream(), ctx.target().precision, *image, x, layer);

    const View aside =
        ctx.scratch(sums.shape, sums.dtype, sums.order.empty() ? Dims::iota(sums.shape.size()) : sums.order);
    layer.epilogue.relu = false;
    dnn::apply(ctx.stream(), ctx.target().precision, *as_image(aside), x, layer);
    ctx.launch(dnn::FinishSums{y, aside, {{}, term, relu}});
  }
};

struct FusedConv : FusedLayer, ConvolutionAttributes {
  static constexpr auto doc = "Conv with constant weights, and the steps around it.";

  void describe(Schema& s) {
    describe_convolution(s);
    describe_layer(s, order.channels_last() ? -1 : 1);
  }
  TensorType sums_of(const View& x) const {
    return {x.dtype(), result_shape(x, Dims(filter_shape)),
            order.channels_last() ? Dims() : dnn::channels_last(x.rank())};
  }
  TensorType infer(Inputs inputs) const {
    return with_residual(sums_of(order.channels_second<View>(*inputs[0])), inputs);
  }
  void run(Context& ctx, Inputs inputs, Tensor& y) const {
    const View x = order.channels_second<View>(*inputs[0]);
    apply(ctx, y, x, sums_of(x), inputs, window_for(x, Dims(filter_shape)),
          [&](const View& tensor) { return order.channels_second(tensor); });
  }
};

/// Each row is an image of one pixel.
struct FusedFC : FusedLayer {
  static constexpr auto doc = "FC or MatMul with constant weights, and the steps around it.";
  int64_t axis = 1;
  bool matrix = false;

  void describe(Schema& s) {
    s.attribute("axis", axis, "X is a matrix whose columns are the axes from this one on");
    s.attribute("matrix", matrix, "the result is a matrix, as MatMul's is");
    describe_layer(s, axis);
  }
  Dims matrix_of(const View& x) const { return matrix_shape(x, matrix ? split_point(x, axis) : x.axis(axis)); }
  TensorType sums_of(const View& x) const {
    const Dims flat = matrix_of(x);
    require(flat[1] == filter_shape[1], "cannot multiply {} columns by {} rows", flat[1], filter_shape[1]);
    return {x.dtype(), (matrix ? flat.first(1) : x.shape().first(x.axis(axis))) + Dims{filter_shape[0]}};
  }
  TensorType infer(Inputs inputs) const { return with_residual(sums_of(*inputs[0]), inputs); }
  void run(Context& ctx, Inputs inputs, Tensor& y) const {
    const Tensor& x = *inputs[0];
    const Dims pixels = matrix_of(x) + Dims{1};
    const std::optional<View> image = x.try_reshape(pixels);
    apply(ctx, y, image ? *image : as_shape(ctx.in_order(x, Dims::iota(x.rank())), pixels), sums_of(x), inputs,
          {{1}, {1}, {1}, {0}, {0}},
          [&](const View& tensor) { return tensor.try_reshape(pixels.with(1, filter_shape[0])); });
  }
};

}  // namespace

void register_fused_layers(Registry& registry) {
  registry.add_internal<FusedConv>("FusedConv");
  registry.add_internal<FusedFC>("FusedFC");
}

}  // namespace doppio::ops
