// The windows of an image as the rows of a matrix, and back.
#include "doppio/ops/kernel.h"
#include "doppio/ops/nn/covering.h"
#ifndef __CUDACC__
#include "doppio/dnn/dnn.h"
#include "doppio/ops/nn/window.h"
#endif

namespace doppio::ops {
namespace patches {

template <class T>
struct AddPatches {
  T* image;  ///< channels-last
  const T* patches;
  Covering covering;
  int64_t channels;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t pixel) const {
    T* const out = image + pixel * channels;
    const int64_t item = pixel / covering.input_pixels();
    // Each member keeps to its own channels, so it adds to what it wrote itself.
    team.each(channels, [&](int64_t c) { out[c] = T{}; });
    covering.for_each_window(pixel - item * covering.input_pixels(), [&](int64_t window, int64_t tap, int64_t) {
      const T* const in =
          patches + ((item * covering.output_pixels() + window) * covering.geometry.taps() + tap) * channels;
      team.each(channels, [&](int64_t c) { out[c] = convert<T>(widen(out[c]) + widen(in[c])); });
    });
  }
};

/// For a GPU and NCHW.
template <class T>
struct AddTaps {
  T* image;
  const T* patches;
  Covering covering;

  DOPPIO_HD void operator()(int64_t i) const {
    int64_t plane = i;
    const int64_t pixel = take_digit(plane, covering.input_pixels());
    float total = 0;
    covering.for_each_window(pixel, [&](int64_t window, int64_t tap, int64_t) {
      total += widen(patches[(plane * covering.geometry.taps() + tap) * covering.output_pixels() + window]);
    });
    image[i] = convert<T>(total);
  }
};

using Stored = Types<float, Float16, BFloat16>;

#ifndef __CUDACC__

/// For the CPU and NCHW.
template <class T>
struct AddToPlanes {
  T* image;
  const T* patches;
  Covering covering;
  int64_t planes;

  void operator()(int64_t group) const {
    const int64_t pixels = covering.input_pixels(), windows = covering.output_pixels(), taps = covering.geometry.taps();
    const int64_t first = group * covering.cached_planes(), end = std::min(first + covering.cached_planes(), planes);
    std::fill(image + first * pixels, image + end * pixels, T{});
    covering.for_each_pair(first, end, [&](int64_t plane, int64_t pixel, int64_t window, int64_t tap, float) {
      T& total = image[plane * pixels + pixel];
      total = convert<T>(widen(total) + widen(patches[(plane * taps + tap) * windows + window]));
    });
  }
};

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

struct Col2Im : Unfolding {
  static constexpr auto doc = "Adds the windows of Im2Col back into an image of the shape of `like`.";

  void describe(Schema& s) { describe_window(s.input("X").input("like").shape_only().output("Y")); }
  TensorType infer(const Tensor& x, const Tensor& like) const {
    require_shape(x, unfolded(like), "the input");
    return type_of(like);
  }
  void run(Context& ctx, const Tensor& x, const Tensor& like, Tensor& y) const {
    const auto [sliding, output] = placed(like);
    const View image = order.channels_second<View>(y);
    const Covering covering(image, output, sliding);
    if (image.count() == 0) return;
    const int64_t channels = order.channels_last() ? image.size(1) : 1, pixels = y.count() / channels;
    const int64_t taps = sliding.kernel.product(), windows = output.product();
    dispatch(Stored{}, y.dtype(), [&]<class T>() {
      if (order.channels_last())
        return each_row(ctx, pixels, channels, AddPatches<T>{y.raw<T>(), x.raw<T>(), covering, channels});
      if (ctx.target().device.is_gpu()) return each(ctx, pixels, AddTaps<T>{y.raw<T>(), x.raw<T>(), covering});
      const int64_t planes = pixels / covering.input_pixels(), at_once = covering.cached_planes();
      for_each(kernels::Cpu{}, ceil_div(planes, at_once), AddToPlanes<T>{y.raw<T>(), x.raw<T>(), covering, planes},
               at_once * taps * windows);
    });
  }
  static void gradient(Gradient& g) { g.emit("Im2Col", {g.dy(0)}, {g.dx(0)}); }
};

#endif

}  // namespace patches

using namespace patches;

#ifdef __CUDACC__
template void compile<Over<AddPatches, Stored>, Over<AddTaps, Stored>>();
#else
void register_patches(Registry& registry) {
  registry.add<Im2Col>("Im2Col");
  registry.add<Col2Im>("Col2Im");
}
#endif

}  // namespace doppio::ops
