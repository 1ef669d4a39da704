// Batch normalisation and its gradient. Each makes one pass for its statistics, in parts that are then merged in
// float64, and one for its result.
#include "doppio/ops/kernel.h"

namespace doppio::ops {
namespace batch_norm {

struct Pair {
  float first, second;
};

struct AddPairs {
  DOPPIO_HD Pair operator()(Pair a, Pair b) const { return {a.first + b.first, a.second + b.second}; }
};

/// How each channel of a dense image is cut up: into runs of pixels if it is channels-last, and otherwise of planes.
struct Parts {
  int64_t channels;
  int64_t length;  ///< of what is cut into runs: all the pixels, or a plane
  int64_t run, runs;
  int64_t count;  ///< for each channel
  int64_t tile;   ///< the channels that one team takes, or 0 for planes
  Pair* results;  ///< (channel, part)

  DOPPIO_HD int64_t size(int64_t part) const {
    return std::min(int64_t{run}, length - (runs == 1 ? 0 : runs == count ? part : part % runs) * run);
  }
  template <class Team, class Term>
  DOPPIO_HD double merge(Team team, int64_t channel, const Term& term) const {
    return team.sum(count, [&](int64_t part) -> double { return term(results[channel * count + part], part); });
  }
};

/// A part's mean, and its sum of squared deviations. They are summed around its first value, so that little cancels.
struct Moments {
  const float* x;

  DOPPIO_HD float centre(int64_t first, int64_t) const { return x[first]; }
  DOPPIO_HD Pair term(int64_t i, float centre) const { return {x[i] - centre, (x[i] - centre) * (x[i] - centre)}; }
  DOPPIO_HD static Pair finish(Pair sums, float centre, float size) {
    return {centre + sums.first / size, sums.second - sums.first * (sums.first / size)};
  }
};

/// The sums of dy, and of dy (x - mean).
struct Slopes {
  const float *x, *dy, *means;

  DOPPIO_HD float centre(int64_t, int64_t channel) const { return means[channel]; }
  DOPPIO_HD Pair term(int64_t i, float centre) const { return {dy[i], dy[i] * (x[i] - centre)}; }
  DOPPIO_HD static Pair finish(Pair sums, float, float) { return sums; }
};

template <class Kind>
struct OverPixels {
  Kind kind;
  Parts parts;
  int64_t tiles;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t item) const {
    const Kind own = kind;
    const int64_t part = item / tiles, channel = (item - part * tiles) * parts.tile, pitch = parts.channels;
    const int64_t first = part * parts.run * pitch + channel, size = parts.size(part);
    const auto centre = [&](int64_t j) { return own.centre(first + j, channel + j); };
    const auto row = [&](int64_t k) {
      return [&, k](int64_t j) { return own.term(first + k * pitch + j, centre(j)); };
    };
    team.fold(size, std::min(int64_t{parts.tile}, pitch - channel), Pair{}, AddPairs{}, row, [&](int64_t j, Pair sums) {
      parts.results[(channel + j) * parts.count + part] = Kind::finish(sums, centre(j), static_cast<float>(size));
    });
  }
};

template <class Kind>
struct OverPlanes {
  Kind kind;
  Parts parts;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t item) const {
    const int64_t plane = item / parts.runs, run = item - plane * parts.runs;
    const int64_t image = plane / parts.channels, channel = plane - image * parts.channels;
    const int64_t first = plane * parts.length + run * parts.run, size = parts.size(run);
    const float centre = kind.centre(first, channel);
    const Pair sums{team.sum(size, [&](int64_t i) { return kind.term(first + i, centre).first; }),
                    team.sum(size, [&](int64_t i) { return kind.term(first + i, centre).second; })};
    team.once([&] {
      parts.results[channel * parts.count + image * parts.runs + run] =
          Kind::finish(sums, centre, static_cast<float>(size));
    });
  }
};

/// Finds each channel's mean and variance, and the gain and offset that normalise by them.
struct Normalizer {
  Parts parts;
  const float *scale, *bias, *means, *variances;
  /// Over several batches, or null.
  const float *sums, *square_sums;
  float *gain, *offset;
  /// Null in a test.
  float *running_means, *running_variances, *saved_means, *saved_factors;
  double terms;
  float epsilon, momentum;

  template <class Team>
  DOPPIO_HD Pair measure(Team team, int64_t c) const {
    if (terms == 0) return {};
    if (sums != nullptr) {
      const double mean = sums[c] / terms;
      return {static_cast<float>(mean), static_cast<float>(square_sums[c] / terms - mean * mean)};
    }
    const auto weight = [&](int64_t part) { return static_cast<double>(parts.size(part)); };
    const double mean = parts.merge(team, c, [&](Pair of, int64_t part) { return weight(part) * of.first; }) / terms;
    const double squares = parts.merge(team, c, [&](Pair of, int64_t part) {
      return of.second + weight(part) * (of.first - mean) * (of.first - mean);
    });
    return {static_cast<float>(mean), static_cast<float>((squares < 0 ? 0 : squares) / terms)};
  }

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t c) const {
    const Pair used = saved_means != nullptr ? measure(team, c) : Pair{means[c], variances[c]};
    team.once([&] {
      const float factor = 1 / std::sqrt(used.second + epsilon);
      gain[c] = scale[c] * factor;
      offset[c] = bias[c] - gain[c] * used.first;
      if (saved_means == nullptr) return;
      const float share = terms == 0 ? 0 : 1 - momentum;
      running_means[c] = (1 - share) * means[c] + share * used.first;
      running_variances[c] = (1 - share) * variances[c] + share * static_cast<float>(terms / (terms - 1)) * used.second;
      saved_means[c] = used.first;
      saved_factors[c] = terms == 0 ? 0 : factor;
    });
  }
};

/// Finds the gradients of each channel's scale and bias, and the factors of ThroughBatchNorm.
struct Differentiator {
  Parts parts;
  const float *means, *factors;
  float *dscale, *dbias;
  /// Over several batches, or null.
  const float *dscale_sums, *dbias_sums;
  float batch_share;
  /// Null if only the sums are wanted.
  const float* scale;
  float *of_dy, *of_x, *offset;
  float terms;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t c) const {
    const auto plain = static_cast<float>(parts.merge(team, c, [](Pair of, int64_t) { return of.first; }));
    const auto weighted = static_cast<float>(parts.merge(team, c, [](Pair of, int64_t) { return of.second; }));
    team.once([&] {
      dscale[c] = dscale_sums != nullptr ? dscale_sums[c] * batch_share : weighted * factors[c];
      dbias[c] = dbias_sums != nullptr ? dbias_sums[c] * batch_share : plain;
      if (scale == nullptr) return;
      of_dy[c] = scale[c] * factors[c];
      of_x[c] = -of_dy[c] * factors[c] * dscale[c] / terms;
      offset[c] = -of_dy[c] * dbias[c] / terms - of_x[c] * means[c];
    });
  }
};

struct MultiplyAdd {
  using Takes = Types<float, Float16, BFloat16>;
  template <class T>
  using Inputs = Types<float, float, T>;
  bool relu;
  DOPPIO_HD float operator()(float gain, float offset, float x) const {
    return kernels::rectified_if(relu, x * gain + offset);
  }
};

struct ThroughBatchNorm {
  using Takes = Float;
  DOPPIO_HD float operator()(float dy, float x, float of_dy, float of_x, float offset) const {
    return dy * of_dy + (x * of_x + offset);
  }
};

using Kinds = Types<Moments, Slopes>;

#ifndef __CUDACC__

/// Images that are read in the layout of the first.
class Images {
 public:
  Images(Context& ctx, const ImageOrder& order, const View& first) : ctx_(ctx), order_(order) {
    const View image = order.channels_second(first);
    by_pixel_ = image.move_axis(1, -1).is_contiguous();
    layout_ = by_pixel_ ? dnn::channels_last(image.rank()) : Dims::iota(image.rank());
    shape_ = around_axis(image, 1);
  }

  int64_t channels() const { return shape_[1]; }
  int64_t terms() const { return shape_[0] * shape_[2]; }
  /// So that a vector of channels broadcasts to it.
  View by_channel(const View& image) const { return order_.channels_second(image).move_axis(1, -1); }
  const float* dense(const Tensor& image) const {
    const Tensor laid_out = ctx_.in_order(order_.channels_second(image), layout_);
    return converted(ctx_, as_shape(laid_out, {image.count()}), DType::Float32).raw<float>();
  }

  template <class Kind>
  Parts sum(const Kind& kind) const {
    if (terms() * channels() == 0) return {};
    const Parts parts = cut();
    const int64_t tiles = by_pixel_ ? ceil_div(channels(), parts.tile) : 0;
    // The CPU needs to know the work of a row, and a GPU its width.
    const int64_t work = ctx_.target().device.is_gpu() ? 1 : parts.run;
    by_pixel_ ? each_row(ctx_, parts.count * tiles, parts.tile * work, OverPixels<Kind>{kind, parts, tiles})
              : each_row(ctx_, parts.count * channels(), parts.run, OverPlanes<Kind>{kind, parts});
    return parts;
  }

 private:
  /// Into enough parts to fill the device, and short enough ones to keep rounding small.
  Parts cut() const {
    const bool gpu = ctx_.target().device.is_gpu();
    Parts parts{channels(), by_pixel_ ? terms() : shape_[2], std::min<int64_t>(shape_[2], 4096)};
    if (by_pixel_) {
      parts.tile = std::min<int64_t>(channels(), gpu ? 32 : 1024);
      const int64_t wanted = ceil_div(gpu ? 8192 : 16, ceil_div(channels(), parts.tile));
      parts.run = std::clamp<int64_t>(round_up(ceil_div(terms(), wanted), 8), 32, 256);
    }
    parts.runs = ceil_div(parts.length, parts.run);
    parts.count = parts.runs * (by_pixel_ ? 1 : shape_[0]);
    parts.results = ctx_.scratch({channels(), parts.count, 2}, DType::Float32).raw<Pair>();
    return parts;
  }

  Context& ctx_;
  ImageOrder order_;
  bool by_pixel_;
  Dims layout_;
  Dims shape_;
};

/// Checks the vectors, and returns the type of one.
TensorType per_channel(const ImageOrder& order, const View& x, Inputs vectors) {
  const int64_t channels = order.channels_second(x).size(1);
  for (const Tensor* vector : vectors)
    require(vector->count() == channels, "the input has {} channels, but a parameter is {}", channels, *vector);
  return {DType::Float32, {channels}};
}

template <bool Relu>
struct SpatialBN {
  static constexpr auto doc =
      "Batch normalisation. With is_test it uses the given mean and variance. Without, it uses the batch's own, "
      "and also returns the updated running statistics, the batch's mean and its inverse standard deviation.";
  ImageOrder order;
  bool is_test = false;
  float epsilon = 1e-5F;
  float momentum = 0.9F;
  int64_t num_batches = 1;

  void describe(Schema& s) {
    s.attribute("is_test", is_test, "normalise by the given statistics").required();
    s.attribute("epsilon", epsilon, "added to the variance");
    s.attribute("momentum", momentum, "the share of the running statistics that is kept");
    s.attribute("num_batches", num_batches,
                "above 1, the statistics come from the last two inputs, summed over this many batches")
        .at_least(1);
    order.describe(s);
    require(epsilon > 0 && momentum >= 0 && momentum <= 1,
            "epsilon must be positive and momentum from 0 to 1, got {} and {}", epsilon, momentum);

    s.takes(dnn::ProductTypes{}).input("X").strided().output("Y").strided().in_place();
    for (const char* name : {"scale", "bias", "mean", "var"}) s.input(name).of(Float{}).weight();
    for (const char* name : {"sums", "square_sums"}) s.input(name).of(Float{}).optional(is_test || num_batches == 1);
    if (is_test) return;
    s.output("running_mean").of(Float{}).updates(3).output("running_var").of(Float{}).updates(4);
    for (const char* name : {"saved_mean", "saved_inv_std"}) s.output(name).of(Float{});
  }

  std::array<TensorType, 5> infer(const Tensor& x, Inputs vectors) const {
    const TensorType vector = per_channel(order, x, vectors);
    return {TensorType::like(x), type_of(*vectors[2]), type_of(*vectors[3]), vector, vector};
  }

  void run(Context& ctx, const Tensor& x, Inputs vectors, Tensor& y, Outputs statistics) const {
    const Images images(ctx, order, x);
    const bool from_sums = !is_test && num_batches > 1;
    for (size_t i = 0; i < 2 && !is_test; ++i) {
      if (!statistics[i].defined()) statistics[i] = fresh(ctx, type_of(*vectors[i + 2]));
    }
    const auto in = [&](size_t i) { return i < 4 || from_sums ? vectors[i]->raw<float>() : nullptr; };
    const auto out = [&](size_t i) { return is_test ? nullptr : statistics[i].raw<float>(); };
    const View factors = ctx.scratch({2, images.channels()}, DType::Float32);
    const View gain = factors.select(0, 0), offset = factors.select(0, 1);
    const Parts parts = is_test || from_sums ? Parts() : images.sum(Moments{images.dense(x)});
    each_row(ctx, images.channels(), parts.count,
             Normalizer{parts, in(0), in(1), in(2), in(3), in(4), in(5), gain.raw<float>(), offset.raw<float>(), out(0),
                        out(1), out(2), out(3), static_cast<double>(checked_mul(images.terms(), num_batches)), epsilon,
                        momentum});
    map(ctx, MultiplyAdd{Relu}, images.by_channel(y), gain, offset, images.by_channel(x));
  }

  void gradient(Gradient& g) const {
    require(!is_test && num_batches == 1, "it has a gradient only in training, on one batch");
    g.emit_gradient({g.x(0), g.x(1), g.dy(0), g.y(3), g.y(4)}, {g.dx(0), g.dx(1), g.dx(2)});
  }
};

struct ChannelBackpropStats {
  static constexpr auto doc = "The gradients of SpatialBN's scale and bias, for one batch of several.";
  ImageOrder order;

  void describe(Schema& s) {
    inputs(s.takes(Float{}).input("X").strided(), {"mean", "inverse_deviation", "dY"}).strided();
    order.describe(outputs(s, {"dscale", "dbias"}));
  }
  std::vector<TensorType> infer(Inputs in) const {
    require_shape(*in[3], in[0]->shape(), "dY");
    return {2, per_channel(order, *in[0], in.subspan(1, 2))};
  }
  void run(Context& ctx, const Tensor& x, const Tensor& mean, const Tensor& factor, const Tensor& dy, Tensor& dscale,
           Tensor& dbias) const {
    const Images images(ctx, order, x);
    const Parts parts = images.sum(Slopes{images.dense(x), images.dense(dy), mean.raw<float>()});
    each_row(ctx, images.channels(), parts.count,
             Differentiator{parts, mean.raw<float>(), factor.raw<float>(), dscale.raw<float>(), dbias.raw<float>()});
  }
};

struct SpatialBNGradient {
  static constexpr auto doc = "The gradient of SpatialBN in training.";
  ImageOrder order;
  int64_t batches = 1;

  void describe(Schema& s) {
    bool is_test = false;
    order.describe(s.attribute("is_test", is_test, "not supported"));
    require(!is_test, "SpatialBN has a gradient only in training");
    s.attribute("num_batches", batches,
                "above 1, the last two inputs are ChannelBackpropStats, summed over this many batches")
        .at_least(1);
    inputs(s.takes(Float{}).input("X").strided().input("scale").input("dY").strided(), {"mean", "inverse_deviation"});
    for (const char* name : {"dscale_sum", "dbias_sum"}) s.input(name).optional(batches == 1);
    outputs(s, {"dX", "dscale", "dbias"});
  }
  std::array<TensorType, 3> infer(Inputs in) const {
    per_channel(order, *in[0], in.subspan(1, 1));
    per_channel(order, *in[0], in.subspan(3));
    require_shape(*in[2], in[0]->shape(), "dY");
    return {TensorType::like(*in[0]), type_of(*in[1]), type_of(*in[1])};
  }
  void run(Context& ctx, const Tensor& x, const Tensor& scale, const Tensor& dy, const Tensor& mean,
           const Tensor& factor, Inputs sums, Tensor& dx, Tensor& dscale, Tensor& dbias) const {
    const Images images(ctx, order, x);
    const Parts parts =
        batches > 1 ? Parts() : images.sum(Slopes{images.dense(x), images.dense(dy), mean.raw<float>()});
    const auto summed = [&](size_t i) { return batches > 1 ? sums[i]->raw<float>() : nullptr; };
    const View factors = ctx.scratch({3, images.channels()}, DType::Float32);
    const View of_dy = factors.select(0, 0), of_x = factors.select(0, 1), offset = factors.select(0, 2);
    each_row(
        ctx, images.channels(), parts.count,
        Differentiator{parts, mean.raw<float>(), factor.raw<float>(), dscale.raw<float>(), dbias.raw<float>(),
                       summed(0), summed(1), x.count() > 0 ? 1 / static_cast<float>(batches) : 0, scale.raw<float>(),
                       of_dy.raw<float>(), of_x.raw<float>(), offset.raw<float>(), static_cast<float>(images.terms())});
    map(ctx, ThroughBatchNorm{}, images.by_channel(dx), images.by_channel(dy), images.by_channel(x), of_dy, of_x,
        offset);
  }
};

#endif

}  // namespace batch_norm

using namespace batch_norm;

#ifdef __CUDACC__
template void
compile<Over<OverPixels, Kinds>, Over<OverPlanes, Kinds>, Normalizer, Differentiator, MultiplyAdd, ThroughBatchNorm>();
#else
void register_batch_norm(Registry& registry) {
  registry.add<SpatialBN<false> >("SpatialBN");
  registry.add_internal<SpatialBN<true> >("SpatialBNRelu");
  registry.add<ChannelBackpropStats>("ChannelBackpropStats");
  registry.add<SpatialBNGradient>("SpatialBNGradient");
}
#endif

}  // namespace doppio::ops
