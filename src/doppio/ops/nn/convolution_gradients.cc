#include "doppio/dnn/gradients.h"
#include "doppio/op/registry.h"
#include "doppio/ops/nn/convolution.h"
#include "doppio/ops/reduce.h"

namespace doppio::ops {
namespace {

template <bool Transposed>
struct Differentiating : ConvolutionAttributes {
  Schema& describe_inputs(Schema& s) {
    Transposed ? describe_transposed(s) : describe_convolution(s);
    return s.takes(dnn::ProductTypes{}).input("X").strided().input("filter").strided().input("dY").strided();
  }
  View image(const View& tensor) const { return order.channels_second(tensor); }

  /// Checks the inputs.
  TensorType input_slope_type(const Target& target, const View& x, const View& filter, const View& dy) const {
    const Dims weights = image(filter).shape();
    require_shape(dy, Transposed ? transposed_shape(image(x), weights) : result_shape(image(x), weights), "dY");
    return {x.dtype(), x.shape(), fastest_layout(target, x)};
  }
  dnn::Window placed(const View& x, const View& w) const {
    return Transposed ? window.place_transposed(x.shape().from(2), w.shape().from(2)).window : window_for(x, w.shape());
  }
  void input_slope(Context& ctx, const View& dx, const Tensor& filter, const View& dy) const {
    const Tensor w = order.channels_second(filter);
    Transposed
        ? dnn::convolve(ctx.stream(), ctx.target().precision, image(dx), image(dy), w, nullptr, placed(image(dx), w))
        : dnn::input_gradient(ctx.stream(), ctx.target().precision, image(dx), image(dy), w, placed(image(dx), w));
  }
};

template <bool Transposed>
struct ConvolutionGradient : Differentiating<Transposed> {
  using Differentiating<Transposed>::image;
  static constexpr auto doc =
      "The gradients of the filter, of the bias unless there is none, and perhaps of the input.";
  bool no_bias = false;

  void describe(Schema& s) {
    this->describe_inputs(s.attribute("no_bias", no_bias, "the convolution has none")).output("dfilter");
    if (!no_bias) s.output("dbias");
    s.output("dX").optional();
  }
  std::vector<TensorType> infer(const Target& target, const Tensor& x, const Tensor& filter, const Tensor& dy) const {
    std::vector<TensorType> types{type_of(filter), this->input_slope_type(target, x, filter, dy)};
    if (!no_bias) types.insert(types.begin() + 1, {dy.dtype(), {image(dy).size(1)}});
    return types;
  }
  void run(Context& ctx, const Tensor& x, const Tensor& filter, const Tensor& given, Outputs slopes) const {
    const auto laid_out = [&](const Tensor& tensor) -> View {
      return ctx.in_order(tensor, this->fastest_layout(ctx.target(), x));
    };
    const View dy = laid_out(given);
    if (!no_bias) {
      const int64_t channels = image(dy).size(1);
      const View last = image(dy).move_axis(1, -1);
      last.is_contiguous() ? sum_to(ctx, slopes[1], last, {channels})
                           : sum_to(ctx, slopes[1], as_shape(dy, around_axis(dy, 1)), {channels, 1});
    }
    dnn::filter_gradient(ctx.stream(), ctx.target().precision, image(slopes[0]), image(Transposed ? laid_out(x) : dy),
                         image(Transposed ? dy : x), this->placed(image(x), image(filter)));
    if (slopes.size() == (no_bias ? 2 : 3)) this->input_slope(ctx, slopes.back(), filter, dy);
  }
};

struct ConvInputGradient : Differentiating<false> {
  static constexpr auto doc = "The last output of ConvGradient, as a step that can run beside the rest.";

  void describe(Schema& s) { describe_inputs(s).output("dX"); }
  TensorType infer(const Target& target, const Tensor& x, const Tensor& filter, const Tensor& dy) const {
    return input_slope_type(target, x, filter, dy);
  }
  void run(Context& ctx, const Tensor&, const Tensor& filter, const Tensor& dy, Tensor& dx) const {
    input_slope(ctx, dx, filter, dy);
  }
};

}  // namespace

void register_convolution_gradients(Registry& registry) {
  registry.add<ConvolutionGradient<true>>("ConvTransposeGradient");
  for (const std::string rank : {"", "1D", "2D", "3D"})
    registry.add<ConvolutionGradient<false>>("Conv" + rank + "Gradient");
  registry.add_internal<ConvInputGradient>("ConvInputGradient");
}

}  // namespace doppio::ops
