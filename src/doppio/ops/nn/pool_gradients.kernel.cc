// The gradients of pooling, over space and over channels, and LpPool, which is made of a mean.
#include "doppio/ops/elementwise/family.h"
#include "doppio/ops/nn/covering.h"
#ifndef __CUDACC__
#include "doppio/dnn/dnn.h"
#include "doppio/ops/elementwise/arithmetic.h"
#include "doppio/ops/nn/pooling.h"
#endif

namespace doppio::ops {
namespace pool_gradients {

enum class Kind : uint8_t { Max, Average, AverageWithPadding, Lp };

/// How a window's result changes with one of its inputs. A mean is of `taps` of them.
template <class W>
DOPPIO_HD W slope_of(Kind kind, W input, W result, W p, W taps) {
  if (kind == Kind::Max) return input == result ? 1 : 0;
  if (kind != Kind::Lp) return 1 / taps;
  const W slope = sign(input) * kernels::pow(std::abs(input) / result, p - 1);
  return result > 0 ? slope : 0;
}

/// The images are (outer, pixel, inner). So many of the outer share the search for a pixel's windows.
template <class T, int Outer = 1>
struct ReturnFromWindows {
  T* dx;
  const T *x, *y, *dy;
  Covering covering;
  int64_t outer, inner;
  Kind kind;
  float p;

  DOPPIO_HD void operator()(int64_t item) const {
    using W = Wide<T>;
    const int64_t lane = inner > 1 ? take_digit(item, inner) : 0;
    const int64_t pixel = take_digit(item, covering.input_pixels());
    const int64_t in_step = covering.input_pixels() * inner, out_step = covering.output_pixels() * inner;
    // The last overlap those before.
    const int64_t first = std::min(item * Outer, outer - Outer), i = first * in_step + pixel * inner + lane;
    const bool averages = kind == Kind::Average || kind == Kind::AverageWithPadding;
    W own[Outer], totals[Outer] = {};
    for (int u = 0; u < Outer; ++u) own[u] = averages ? 0 : widen(x[i + u * in_step]);
    covering.for_each_window(pixel, [&](int64_t window, int64_t, int64_t inside) {
      const int64_t at = first * out_step + window * inner + lane;
      const auto taps = static_cast<W>(kind == Kind::Average ? inside : covering.geometry.taps());
      const auto add = [&](Kind known) {
        for (int u = 0; u < Outer; ++u)
          totals[u] += widen(dy[at + u * out_step]) * slope_of<W>(known, own[u], widen(y[at + u * out_step]), p, taps);
      };
      averages ? add(Kind::Average) : kind == Kind::Max ? add(Kind::Max) : add(Kind::Lp);
    });
    for (int u = 0; u < Outer; ++u) dx[i + u * in_step] = convert<T>(totals[u]);
  }
};

constexpr int kPlanesAtOnce = 8;
template <class T>
using ReturnToElement = ReturnFromWindows<T>;

/// Max and the averages, for channels-last images, whose channels share the search for the windows.
struct ReturnByPixel {
  float* dx;
  const float *x, *y, *dy;
  Covering covering;
  int64_t channels;
  Kind kind;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t pixel) const {
    float* const out = dx + pixel * channels;
    const float* const own = x + pixel * channels;
    const int64_t place = take_digit(pixel, covering.input_pixels());
    bool started = false;
    // Each member keeps to its own channels, so it adds to what it wrote itself.
    const auto add = [&](const auto& term) {
      started ? team.each(channels, [&](int64_t c) { out[c] += term(c); })
              : team.each(channels, [&](int64_t c) { out[c] = term(c); });
      started = true;
    };
    covering.for_each_window(place, [&](int64_t window, int64_t, int64_t inside) {
      const int64_t at = (pixel * covering.output_pixels() + window) * channels;
      const float *const result = y + at, *const slope = dy + at;
      if (kind == Kind::Max) return add([&](int64_t c) { return slope[c] * (own[c] == result[c] ? 1.0F : 0.0F); });
      const float share = 1 / static_cast<float>(kind == Kind::Average ? inside : covering.geometry.taps());
      add([&](int64_t c) { return slope[c] * share; });
    });
    if (!started) add([](int64_t) { return 0.0F; });
  }
};

struct PowerOfSize {
  using Takes = Float;
  float factor, exponent;
  DOPPIO_HD float operator()(float x) const { return kernels::pow(factor * std::abs(x), exponent); }
};

struct ShareOfScale {
  using Takes = Float;
  float weight, bias;
  DOPPIO_HD float operator()(float dy, float y, float squares) const { return dy * y / (bias + weight * squares); }
};

struct ThroughResponse {
  using Takes = Float;
  float weight, beta, bias;
  DOPPIO_HD float operator()(float dy, float x, float squares, float shares) const {
    return dy * kernels::pow(bias + weight * squares, -beta) - 2 * weight * beta * x * shares;
  }
};

#ifndef __CUDACC__

/// For the CPU and NCHW.
template <Kind K>
struct ReturnToPlanes : ReturnFromWindows<float> {
  void operator()(int64_t group) const {
    const int64_t pixels = covering.input_pixels(), windows = covering.output_pixels();
    const int64_t first = group * covering.cached_planes(), end = std::min(first + covering.cached_planes(), outer);
    const float least = kind == Kind::AverageWithPadding ? static_cast<float>(covering.geometry.taps()) : 0;
    std::fill(dx + first * pixels, dx + end * pixels, 0);
    covering.for_each_pair(first, end, [&, p = p](int64_t plane, int64_t pixel, int64_t window, int64_t, float inside) {
      const int64_t i = plane * pixels + pixel, at = plane * windows + window;
      dx[i] += dy[at] * slope_of(K, x[i], y[at], p, inside > least ? inside : least);
    });
  }
};

void describe_exponent(Schema& s, float& p) {
  s.attribute("p", p, "the exponent");
  require(p > 0, "p must be positive");
}

struct LpPool : Pool {
  static constexpr auto doc = "The p-norm of each window.";
  float p = 2;

  void describe(Schema& s) {
    describe_pool(s.input("X").strided().output("Y"));
    describe_exponent(s.takes(Float{}), p);
    kind = dnn::Pooling::AverageWithPadding;
  }
  void run(Context& ctx, const Tensor& x, Tensor& y) const {
    const Tensor powers = ctx.scratch(x.shape(), x.dtype(), x.axis_order());
    map(ctx, PowerOfSize{1, p}, powers, x);
    Pool::run(ctx, powers, y);
    map(ctx, PowerOfSize{static_cast<float>(placed(x).window.kernel.product()), 1 / p}, y, y);
  }
};

template <Kind K>
struct PoolGradient {
  static constexpr auto doc =
      K == Kind::Max ? "Gives dY to every element that equals its window's maximum." : kGradientDoc;
  Pool pool{};
  bool count_include_pad = false;
  float p = 2;

  void describe(Schema& s) {
    pool.describe_pool(s.input("X").strided().input("Y").strided().input("dY").strided().output("dX"));
    if (K == Kind::Average) s.attribute("count_include_pad", count_include_pad, "as for AveragePool");
    if (K == Kind::Lp) describe_exponent(s, p);
  }
  struct Layout {
    Dims order;
    int64_t inner;  ///< the elements that lie together at each pixel
  };
  /// Whether the image is in planes, with rows of windows that can fill vectors.
  bool suits_planes(const View& x) const {
    constexpr int64_t kShortestRow = 16, kMostTaps = 256;
    const auto [window, output] = pool.placed(x);
    return !pool.order.channels_last() && x.dtype() == DType::Float32 && x.is_contiguous() && x.count() > 0 &&
           output[output.size() - 1] >= kShortestRow && window.kernel.product() <= kMostTaps;
  }
  /// The CPU needs vectors there, so where channels are few it takes the batch too.
  Layout layout(const Target& target, const View& x) const {
    constexpr int64_t kOneVector = 8;
    const Dims all = Dims::iota(x.rank());
    if (pool.order.channels_last()) return {all, x.size(-1)};
    const bool on_cpu = target.device.is_cpu();
    if (on_cpu && suits_planes(x)) return {all, 1};
    if (on_cpu && x.size(1) < kOneVector) return {all.from(2) + all.first(2), x.size(0) * x.size(1)};
    const bool by_pixel = on_cpu || !pool.infer(Tensor(x, nullptr)).order.empty();
    return by_pixel ? Layout{dnn::channels_last(x.rank()), x.size(1)} : Layout{all, 1};
  }
  TensorType infer(const Target& target, const Tensor& x, Inputs results) const {
    require_shape(*results[0], pool.infer(x).shape, "Y");
    like_all(results);
    return {x.dtype(), x.shape(), layout(target, x).order};
  }
  void run(Context& ctx, const Tensor& x, const Tensor& y, const Tensor& dy, Tensor& dx) const {
    const View image = pool.order.channels_second<View>(x);
    const auto [window, output] = pool.placed(x);
    if (K == Kind::Average && pool.global && ctx.target().device.is_cpu() && dx.count() > 0)
      return scale(ctx, dx, dy, 1 / static_cast<double>(window.kernel.product()));
    const Layout laid_out = layout(ctx.target(), x);
    const int64_t inner = laid_out.inner;
    const Covering covering(image, output, window);
    const Kind kind = count_include_pad ? Kind::AverageWithPadding : K;
    dispatch(Floats{}, x.dtype(), [&]<class T>() {
      const auto dense = [&](const Tensor& tensor) { return ctx.in_order(tensor, laid_out.order).template raw<T>(); };
      if constexpr (std::is_same_v<T, float> && K != Kind::Lp) {
        if (inner > 1) {
          return each_row(ctx, dx.count() / inner, inner,
                          ReturnByPixel{dx.raw<T>(), dense(x), dense(y), dense(dy), covering, inner, kind});
        }
      }
      if (dx.count() == 0) return;
      const int64_t outer = dx.count() / inner / covering.input_pixels();
      const auto kernel = [&]<int Outer = 1>() {
        return ReturnFromWindows<T, Outer>{dx.raw<T>(), dense(x), dense(y), dense(dy), covering, outer, inner, kind, p};
      };
      if constexpr (std::is_same_v<T, float>) {
        if (ctx.target().device.is_cpu() && suits_planes(x)) {
          const int64_t groups = ceil_div(outer, covering.cached_planes());
          return for_each(kernels::Cpu{}, groups, ReturnToPlanes<K>{kernel()}, 4 * dx.count() / groups);
        }
        if (ctx.target().device.is_gpu() && outer >= 8 * kPlanesAtOnce)
          return each(ctx, dx.count() / outer * ceil_div(outer, kPlanesAtOnce),
                      kernel.template operator()<kPlanesAtOnce>(), 64);
      }
      each(ctx, dx.count(), kernel(), 32);
    });
  }
};

struct LRNGradient {
  static constexpr auto doc = kGradientDoc;
  LocalResponseAttributes local;

  void describe(Schema& s) {
    for (const char* name : {"X", "Y", "dY"}) s.input(name).strided();
    local.describe_response(s.takes(Float{}).output("dX"));
  }
  TensorType infer(Inputs alike) const {
    local.order.channels_second<View>(*alike[0]);
    return like_all(alike);
  }
  View sum_neighbours(Context& ctx, const View& terms) const {
    const View sums = ctx.scratch(terms.shape(), DType::Float32, terms.axis_order());
    const View to = local.order.channels_second(sums), from = local.order.channels_second(terms);
    ctx.copy(sums, terms);
    for (int64_t shift = 1; shift <= std::min(local.size / 2, to.size(1) - 1); ++shift) {
      for (const int64_t first : {int64_t{0}, shift}) {
        const View part = to.slice(1, first, to.size(1) - shift);
        add(ctx, part, part, from.slice(1, shift - first, part.size(1)));
      }
    }
    return sums;
  }
  void run(Context& ctx, const Tensor& x, const Tensor& y, const Tensor& dy, Tensor& dx) const {
    if (dx.count() == 0) return;
    const float weight = local.alpha / static_cast<float>(local.size);
    multiply(ctx, dx, x, x);
    const View squares = sum_neighbours(ctx, dx);
    map(ctx, ShareOfScale{weight, local.bias}, dx, dy, y, squares);
    map(ctx, ThroughResponse{weight, local.beta, local.bias}, dx, dy, x, squares, sum_neighbours(ctx, dx));
  }
};

#endif

}  // namespace pool_gradients

using namespace pool_gradients;

#ifdef __CUDACC__
template void compile<Over<ReturnToElement, Floats>, ReturnFromWindows<float, kPlanesAtOnce>, ReturnByPixel,
                      PowerOfSize, ShareOfScale, ThroughResponse>();
#else
void register_pool_gradients(Registry& registry) {
  registry.add<LpPool>("LpPool");
  registry.add<PoolGradient<Kind::Lp> >("LpPoolGradient");
  registry.add<LRNGradient>("LRNGradient");
  for (const std::string rank : {"", "1D", "2D", "3D"}) {
    registry.add<PoolGradient<Kind::Max> >("MaxPool" + rank + "Gradient");
    registry.add<PoolGradient<Kind::Average> >("AveragePool" + rank + "Gradient");
  }
}
#endif

}  // namespace doppio::ops
