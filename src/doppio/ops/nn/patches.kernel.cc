// The windows of an image as the rows of a matrix, through which convolutions get their gradients.
#include "doppio/ops/kernel.h"
#include "doppio/ops/nn/covering.h"
#ifndef __CUDACC__
#include "doppio/dnn/dnn.h"
#include "doppio/ops/elementwise/arithmetic.h"
#include "doppio/ops/nn/convolution.h"
#include "doppio/ops/reduce.h"
#endif

namespace doppio::ops {
namespace patches {

template <class T>
struct AddPatches {
  T* image;  ///< channels-last
  const T* patches;
  Covering covering;
  int64_t channels, group_size;
  /// In the patches.
  int64_t image_stride, pixel_stride, tap_stride, group_stride, channel_stride;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t pixel) const {
    T* const out = image + pixel * channels;
    const int64_t item = pixel / covering.input_pixels();
    // Each member keeps to its own channels, so it adds to what it wrote itself.
    for (int64_t first = 0, group = 0; first < channels; first += group_size, ++group) {
      team.each(group_size, [&](int64_t c) { out[first + c] = T{}; });
      covering.for_each_window(pixel - item * covering.input_pixels(), [&](int64_t window, int64_t tap, int64_t) {
        const T* const in =
            patches + item * image_stride + window * pixel_stride + tap * tap_stride + group * group_stride;
        team.each(group_size, [&](int64_t c) {
          out[first + c] = convert<T>(widen(out[first + c]) + widen(in[c * channel_stride]));
        });
      });
    }
  }
};

using Stored = Types<float, Float16, BFloat16>;

#ifndef __CUDACC__

/// A view of (image, channel, tap..., window...), of a padded copy.
View windows_of(Context& ctx, const View& x, const dnn::Window& window, const Dims& output) {
  Dims shape = x.shape();
  for (int i = 0; i < window.rank(); ++i)
    shape[i + 2] =
        std::max(std::max<int64_t>(window.pad_begin[i], 0) + x.size(i + 2),
                 (output[i] - 1) * window.stride[i] + window.reach(i) - std::min<int64_t>(window.pad_begin[i], 0));
  View padded = x;
  if (shape != x.shape()) {
    View inside = padded = ctx.scratch(shape, x.dtype(), dnn::channels_last(x.rank()));
    for (int i = 0; i < window.rank(); ++i)
      inside = inside.slice(i + 2, std::max<int64_t>(window.pad_begin[i], 0), x.size(i + 2));
    ctx.fill(padded, 0);
    ctx.copy(inside, x);
  }
  Dims taps;
  Dims steps;
  for (int i = 0; i < window.rank(); ++i) {
    if (window.pad_begin[i] < 0) padded = padded.slice(i + 2, -window.pad_begin[i], 1);
    taps.push_back(padded.strides()[i + 2] * window.dilation[i]);
    steps.push_back(padded.strides()[i + 2] * window.stride[i]);
  }
  return {padded.raw(), x.dtype(), x.shape().first(2) + window.kernel + output,
          padded.strides().first(2) + taps + steps};
}

/// The axes of `windows_of` as (image, window..., tap..., channel).
Dims by_pixel(int rank) {
  const Dims all = Dims::iota(2 + 2 * rank);
  return Dims{0} + all.from(2 + rank) + all.first(2 + rank).from(2) + Dims{1};
}

/// `patches` is (group, image, window, tap, channel of the group), with any strides.
void add_patches(Context& ctx, const View& image, const View& patches, const dnn::Window& window, const Dims& output) {
  const Dims& strides = patches.strides();
  const Covering covering(image, output, window);
  if (image.count() == 0) return;
  dispatch(Stored{}, image.dtype(), [&]<class T>() {
    each_row(ctx, image.count() / image.size(1), patches.size(4),
             AddPatches<T>{image.raw<T>(), patches.raw<T>(), covering, image.size(1), patches.size(4), strides[1],
                           strides[2], strides[3], strides[0], strides[4]});
  });
}

struct Unfolding {
  ImageOrder order;
  WindowAttributes window;

  void describe_window(Schema& s) {
    order.describe(s.takes(Stored{}));
    window.describe(s);
    require(window.has_kernel() || s.documenting(), "give kernel, kernels, or kernel_h and kernel_w");
  }
  WindowAttributes::Placed placed(const View& image) const {
    return window.place(spatial_shape(order.channels_second(image)));
  }
  Dims unfolded(const View& image) const {
    return order.shape(image.size(0),
                       checked_mul(order.channels_second(image).size(1), placed(image).window.kernel.product()),
                       placed(image).output);
  }
};

struct Im2Col : Unfolding {
  static constexpr auto doc =
      "Each window as the channels of a pixel: by channel and then tap, or for NHWC the other way round.";

  void describe(Schema& s) { describe_window(s.input("X").strided().output("Y")); }
  TensorType infer(const Tensor& x) const { return {x.dtype(), unfolded(x)}; }
  void run(Context& ctx, const Tensor& x, Tensor& y) const {
    const auto [sliding, output] = placed(x);
    View all = windows_of(ctx, order.channels_second<View>(x), sliding, output);
    if (order.channels_last()) all = all.permute(by_pixel(output.size()));
    ctx.copy(as_shape(y, all.shape()), all);
  }
  static void gradient(Gradient& g) { g.emit("Col2Im", {g.dy(0), g.x(0)}, {g.dx(0)}); }
};

TensorType laid_by_pixel(const ImageOrder& order, const View& image) {
  return {image.dtype(), image.shape(), order.channels_last() ? Dims() : dnn::channels_last(image.rank())};
}

struct Col2Im : Unfolding {
  static constexpr auto doc = "Adds the windows of Im2Col back into an image of the shape of `like`.";

  void describe(Schema& s) { describe_window(s.input("X").input("like").shape_only().output("Y")); }
  TensorType infer(const Tensor& x, const Tensor& like) const {
    require_shape(x, unfolded(like), "the input");
    return laid_by_pixel(order, like);
  }
  void run(Context& ctx, const Tensor& x, const Tensor& like, Tensor& y) const {
    const auto [sliding, output] = placed(like);
    const View image = order.channels_second<View>(y);
    const Dims shape{1, x.size(0), output.product(), sliding.kernel.product(), image.size(1)};
    add_patches(ctx, image,
                View(x.raw(), x.dtype(), shape,
                     dense_strides(shape, order.channels_last() ? Dims::iota(5) : Dims{0, 1, 4, 3, 2})),
                sliding, output);
  }
  static void gradient(Gradient& g) { g.emit("Im2Col", {g.dy(0)}, {g.dx(0)}); }
};

/// A convolution from `wide` to `narrow`, as matrix products over slices of the batch. The images have their channels
/// as axis 1, and the filter is contiguous and channels-last.
class Products {
 public:
  Products(Context& ctx, const View& wide, const Dims& narrow, const View& filter, const dnn::Window& window)
      : ctx_(ctx),
        wide_(wide),
        output_(narrow.from(2)),
        window_(window),
        groups_(wide.size(1) / filter.size(1)),
        weights_(as_shape(filter, {groups_, filter.size(0) / groups_, filter.shape().from(1).product()})),
        slice_(std::clamp<int64_t>(
            kMostPatchBytes / (groups_ * output_.product() * weights_.size(2) * item_size(wide.dtype())), 1,
            wide.size(0))),
        memory_(ctx.scratch({groups_ * slice_ * output_.product() * weights_.size(2)}, wide.dtype())) {}

  /// From channels-last `slopes` of the narrow side.
  void filter_slope(const View& dfilter, const View& slopes) const {
    const View total = as_shape(dfilter, weights_.shape());
    const View part = slice_ < wide_.size(0) ? ctx_.scratch(total.shape(), total.dtype()) : total;
    for_each_slice([&](int64_t first, int64_t count) {
      multiply(first == 0 ? total : part, rows_of(slopes, first, count).move_axis(1, 2), patches_of(first, count));
      if (first > 0) add(ctx_, total, total, part);
    });
  }
  void wide_slope(const View& dwide, const View& slopes) const {
    for_each_slice([&](int64_t first, int64_t count) {
      multiply(matrices(count), rows_of(slopes, first, count), weights_);
      add_patches(
          ctx_, dwide.slice(0, first, count),
          as_shape(memory_, {groups_, count, output_.product(), window_.kernel.product(), wide_.size(1) / groups_}),
          window_, output_);
    });
  }
  void convolve(const View& narrow) const {
    const View sums = ctx_.scratch({groups_, slice_ * output_.product(), weights_.size(1)}, narrow.dtype());
    for_each_slice([&](int64_t first, int64_t count) {
      const View rows = rows_of(narrow, first, count);
      multiply(as_shape(sums, rows.shape()), patches_of(first, count), weights_.move_axis(1, 2));
      ctx_.copy(rows, as_shape(sums, rows.shape()));
    });
  }

 private:
  static constexpr int64_t kMostPatchBytes = 128 * kMiB;

  void for_each_slice(FunctionRef<void(int64_t, int64_t)> use) const {
    for (int64_t first = 0; first < wide_.size(0); first += slice_) use(first, std::min(slice_, wide_.size(0) - first));
  }
  void multiply(const View& c, const View& a, const View& b) const {
    dnn::matmul(ctx_.stream(), ctx_.target().precision, c, a, b, nullptr);
  }
  View matrices(int64_t count) const {
    return as_shape(memory_, {groups_, count * output_.product(), weights_.size(2)});
  }
  View rows_of(const View& narrow, int64_t first, int64_t count) const {
    return as_shape(narrow.slice(0, first, count), {count * output_.product(), groups_, weights_.size(1)})
        .move_axis(1, 0);
  }
  View patches_of(int64_t first, int64_t count) const {
    const View all = windows_of(ctx_, wide_.slice(0, first, count), window_, output_).permute(by_pixel(output_.size()));
    const View grouped = all.unflatten(-1, {groups_, wide_.size(1) / groups_}).move_axis(-2, 0);
    ctx_.copy(as_shape(memory_, grouped.shape()), grouped);
    return matrices(count);
  }

  Context& ctx_;
  View wide_;
  Dims output_;
  dnn::Window window_;
  int64_t groups_;
  View weights_;
  int64_t slice_;
  View memory_;
};

template <bool Transposed>
struct ConvolutionGradient : ConvolutionAttributes {
  static constexpr auto doc =
      "The gradients of the filter, of the bias unless there is none, and perhaps of the input.";
  bool no_bias = false;

  void describe(Schema& s) {
    s.attribute("no_bias", no_bias, "the convolution has none");
    s.takes(Stored{}).input("X").strided().input("filter").strided().input("dY").strided().output("dfilter");
    if (!no_bias) s.output("dbias");
    s.output("dX").optional();
    Transposed ? describe_transposed(s) : describe_convolution(s);
  }
  std::vector<TensorType> infer(const Tensor& input, const Tensor& filter, const Tensor& dy) const {
    const View x = order.channels_second<View>(input);
    const Dims weights = order.channels_second<View>(filter).shape();
    require_shape(dy, Transposed ? transposed_shape(x, weights) : result_shape(x, weights), "dY");
    std::vector<TensorType> types{
        type_of(filter), {dy.dtype(), {order.channels_second<View>(dy).size(1)}}, laid_by_pixel(order, input)};
    if (no_bias) types.erase(types.begin() + 1);
    return types;
  }
  void run(Context& ctx, const Tensor& input, const Tensor& filter, const Tensor& given, Outputs slopes) const {
    const auto by_pixel = [&](const Tensor& image) -> View {
      return ctx.in_order(order.channels_second(image), dnn::channels_last(image.rank()));
    };
    const View dy = by_pixel(given);
    if (!no_bias) sum_to(ctx, slopes[1], dy.move_axis(1, -1), {dy.size(1)});
    const bool wants_input = slopes.size() == (no_bias ? 2 : 3);
    if (input.count() == 0 || dy.count() == 0) {
      if (wants_input) ctx.fill(slopes.back(), 0);
      return ctx.fill(slopes[0], 0);
    }
    const View x = by_pixel(input);
    const View w = by_pixel(filter);
    const Products products(
        ctx, Transposed ? dy : x, (Transposed ? x : dy).shape(), w,
        Transposed ? window.place_transposed(x.shape().from(2), w.shape().from(2)).window : window_for(x, w.shape()));
    const View dw = ctx.scratch(w.shape(), w.dtype(), dnn::channels_last(w.rank()));
    products.filter_slope(dw, Transposed ? x : dy);
    ctx.copy(order.channels_second<View>(slopes[0]), dw);
    if (!wants_input) return;
    const View dx = order.channels_second<View>(slopes.back());
    Transposed ? products.convolve(dx) : products.wide_slope(dx, dy);
  }
};

#endif

}  // namespace patches

using namespace patches;

#ifdef __CUDACC__
template void compile<Over<AddPatches, Stored>>();
#else
void register_patches(Registry& registry) {
  registry.add<Im2Col>("Im2Col");
  registry.add<Col2Im>("Col2Im");
  registry.add<ConvolutionGradient<true>>("ConvTransposeGradient");
  for (const std::string rank : {"", "1D", "2D", "3D"})
    registry.add<ConvolutionGradient<false>>("Conv" + rank + "Gradient");
}
#endif

}  // namespace doppio::ops
