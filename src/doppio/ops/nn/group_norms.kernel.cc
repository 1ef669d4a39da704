// LayerNorm, GroupNorm, InstanceNorm and RMSNorm all normalise the rows of (item, group, channel of the group, place),
// and then scale and shift each channel.
#include "doppio/ops/reduce.h"

namespace doppio::ops {
namespace group_norms {

template <class T>
struct Rows {
  const T* x;
  /// Null without an affine part.
  const T* gains;
  /// Null if the rows are not centred.
  T* means;
  /// The inverse of the deviation, or with `inverted` false the deviation itself.
  T* spreads;
  bool inverted;
  int64_t groups, channels, places;

  DOPPIO_HD int64_t width() const { return channels * places; }
  DOPPIO_HD T mean(int64_t row) const { return means != nullptr ? means[row] : 0; }
  DOPPIO_HD T factor(int64_t row) const { return inverted ? spreads[row] : 1 / spreads[row]; }

  /// The mean and the deviation.
  template <class Team>
  DOPPIO_HD std::pair<T, T> measure(Team team, int64_t row, T epsilon) const {
    const int64_t size = width();
    const T* const in = x + row * size;
    const auto count = static_cast<T>(std::max<int64_t>(size, 1));
    const T mean = means != nullptr ? team.sum(size, [&](int64_t j) { return in[j]; }) / count : 0;
    const T squares = team.sum(size, [&](int64_t j) { return (in[j] - mean) * (in[j] - mean); });
    return {mean, std::sqrt(squares / count + epsilon)};
  }

  /// Calls `visit(count, first, value)` for runs of a row, where value(j) is the entry for that element's channel.
  template <class Visit>
  DOPPIO_HD void by_channel(int64_t row, const Visit& visit) const {
    const int64_t first = groups == 1 ? 0 : row % groups * channels;
    if (gains == nullptr) return visit(width(), 0, [](const T*, int64_t, T absent) { return absent; });
    if (places == 1) return visit(channels, 0, [first](const T* all, int64_t j, T) { return all[first + j]; });
    for (int64_t c = 0; c < channels; ++c)
      visit(places, c * places, [at = first + c](const T* all, int64_t, T) { return all[at]; });
  }
};

template <class T>
struct NormalizeRow {
  Rows<T> rows;
  T* y;
  const T* shifts;
  T epsilon;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t row) const {
    const int64_t width = rows.width();
    const T* const in = rows.x + row * width;
    const std::pair<T, T> measured = rows.measure(team, row, epsilon);
    const T mean = measured.first, deviation = measured.second, factor = 1 / deviation;
    team.once([&] {
      if (rows.means != nullptr) rows.means[row] = mean;
      rows.spreads[row] = rows.inverted ? factor : deviation;
    });
    rows.by_channel(row, [&, gains = rows.gains, offsets = shifts](int64_t size, int64_t first, auto entry) {
      T* const out = y + row * width + first;
      team.each(size, [&](int64_t j) {
        out[j] = (in[first + j] - mean) * factor * entry(gains, j, 1) + entry(offsets, j, 0);
      });
    });
  }
};

/// What a row's mean and spread give back to each of its elements.
template <class T>
struct Returned {
  T mean, factor, level, tilt;

  /// From the sums of g, and of g times the normalised x, where g is the gradient before the gain.
  DOPPIO_HD Returned(const Rows<T>& rows, T mean, T factor, T total, T along)
      : mean(mean),
        factor(factor),
        level(rows.means != nullptr ? total / static_cast<T>(rows.width()) : 0),
        tilt(along * factor / static_cast<T>(rows.width())) {}
  DOPPIO_HD T slope(T x, T g) const { return factor * (g - level - tilt * (x - mean)); }
};

/// For rows with one place in each channel.
template <class T>
struct SlopeOfRow {
  Rows<T> rows;
  T* dx;
  const T* dy;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t row) const {
    const int64_t width = rows.width();
    const T mean = rows.mean(row), factor = rows.factor(row);
    const T *const in = rows.x + row * width, *const given = dy + row * width, *const gains = rows.gains;
    T* const out = dx + row * width;
    const auto spread = [&](const auto& g) {
      const Returned<T> returned(rows, mean, factor, team.sum(width, g),
                                 team.sum(width, [&](int64_t j) { return g(j) * (in[j] - mean); }) * factor);
      team.each(width, [&](int64_t j) { out[j] = returned.slope(in[j], g(j)); });
    };
    gains != nullptr ? spread([&](int64_t j) { return given[j] * gains[j]; })
                     : spread([&](int64_t j) { return given[j]; });
  }
};

/// A loop vectorises only if nothing in it is conditional, so `means` is never null.
template <class T>
struct SlopeOfGain {
  using Total = SumOf<T>;
  const T *x, *dy, *means, *spreads;
  bool centred, inverted;
  DOPPIO_HD T operator()(int64_t i, Place at) const {
    const T mean = means[at.k], spread = spreads[at.k];
    return dy[i] * (x[i] - (centred ? mean : 0)) * (inverted ? spread : 1 / spread);
  }
};

/// For images, the sums of each plane serve both its row and the gradients of its channel's gain and shift.
template <class T>
struct Planes {
  Rows<T> rows;
  T* dx;
  const T* dy;
  T *totals, *alongs;  ///< of dy, and of dy times the normalised x
  Returned<T>* returned;

  /// Stores the two sums too.
  template <class Team>
  DOPPIO_HD std::pair<T, T> sum(Team team, int64_t plane, T mean, T factor) const {
    const T *const in = rows.x + plane * rows.places, *const given = dy + plane * rows.places;
    const T along = team.sum(rows.places, [&](int64_t j) { return given[j] * (in[j] - mean); }) * factor;
    const T total = team.sum(rows.places, [&](int64_t j) { return given[j]; });
    team.once([&] { totals[plane] = total, alongs[plane] = along; });
    return {total, along};
  }
  DOPPIO_HD T gain_of(int64_t plane) const { return rows.gains[plane % (rows.groups * rows.channels)]; }
  template <class Team>
  DOPPIO_HD void write_slopes(Team team, int64_t plane, Returned<T> by_row, T gain) const {
    const int64_t first = plane * rows.places;
    const T *const in = rows.x + first, *const given = dy + first;
    T* const out = dx + first;
    team.each(rows.places, [&](int64_t j) { out[j] = by_row.slope(in[j], given[j] * gain); });
  }
};

template <class T>
struct SumPlane : Planes<T> {
  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t plane) const {
    const int64_t row = plane / this->rows.channels;
    this->sum(team, plane, this->rows.mean(row), this->rows.factor(row));
  }
};

template <class T>
struct JoinPlanes : Planes<T> {
  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t row) const {
    const Rows<T>& rows = this->rows;
    const T* const gains = rows.gains + row % rows.groups * rows.channels;
    const auto weighted = [&](const T* sums) {
      return team.sum(rows.channels, [&](int64_t c) { return gains[c] * sums[row * rows.channels + c]; });
    };
    const Returned<T> joined(rows, rows.mean(row), rows.factor(row), weighted(this->totals), weighted(this->alongs));
    team.once([&] { this->returned[row] = joined; });
  }
};

template <class T>
struct SlopeOfPlane : Planes<T> {
  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t plane) const {
    this->write_slopes(team, plane, this->returned[plane / this->rows.channels], this->gain_of(plane));
  }
};

/// A row of one plane needs no joining, and stays in the cache from its statistics to its slopes.
template <class T>
struct SlopeOfLonePlane : Planes<T> {
  bool measured;
  T epsilon;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t plane) const {
    const Rows<T>& rows = this->rows;
    const auto [mean, spread] =
        measured ? std::pair(rows.means[plane], rows.spreads[plane]) : rows.measure(team, plane, epsilon);
    const T factor = measured ? spread : 1 / spread, gain = this->gain_of(plane);
    const auto [total, along] = this->sum(team, plane, mean, factor);
    this->write_slopes(team, plane, {rows, mean, factor, gain * total, gain * along}, gain);
  }
};

template <class T>
using Kernels = Types<NormalizeRow<T>, SlopeOfRow<T>, SlopeOfGain<T>, SumPlane<T>, JoinPlanes<T>, SlopeOfPlane<T>,
                      SlopeOfLonePlane<T>>;

#ifndef __CUDACC__

enum class Kind : uint8_t { Layer, Group, Instance, Rms };

/// An NHWC image is computed with its channels outermost, and its result laid out so.
struct Norm {
  Kind kind;
  float epsilon = kind == Kind::Rms ? 0 : 1e-5F;
  int64_t axis = 1;
  int64_t group = 32;
  bool affine = kind != Kind::Layer;
  ImageOrder order;

  bool of_images() const { return kind == Kind::Group || kind == Kind::Instance; }
  void describe_norm(Schema& s) {
    s.takes(Reals{}).attribute(kind == Kind::Rms ? "eps" : "epsilon", epsilon, "added to the variance");
    of_images() ? order.describe(s)
                : void(s.attribute("axis", axis, "the first of the axes that are normalised together"));
    if (kind == Kind::Group) s.attribute("group", group, "the number of groups").at_least(1);
    if (kind == Kind::Layer) s.attribute("elementwise_affine", affine, "take a scale and a bias");
    require(epsilon >= 0, "epsilon must not be negative");
  }

  /// (item, group, channel of the group, place)
  Dims blocks(const View& input) const {
    if (!of_images())
      return Dims{matrix_shape(input, input.axis(axis))[0], 1, matrix_shape(input, input.axis(axis))[1], 1};
    const Dims shape = around_axis(order.channels_second(input), 1);
    require(kind == Kind::Instance || shape[1] % group == 0, "{} channels do not split into {} groups", shape[1],
            group);
    return kind == Kind::Group ? Dims{shape[0], group, shape[1] / group, shape[2]}
                               : Dims{shape[0], shape[1], 1, shape[2]};
  }
  TensorType statistic(const View& x) const {
    return {x.dtype(), of_images() ? blocks(x).first(2)
                                   : x.shape().first(x.axis(axis)) + (kind == Kind::Layer ? Dims{1} : Dims())};
  }
  Dims planar(int rank) const {
    Dims axes = Dims::iota(rank);
    if (order.channels_last()) std::rotate(axes.begin() + 1, axes.end() - 1, axes.end());
    return axes;
  }
  TensorType like(const View& x) const { return {x.dtype(), x.shape(), planar(x.rank())}; }
  void require_channels(const View& x, const Tensor* vector) const {
    if (vector != nullptr) require_count(*vector, blocks(x)[1] * blocks(x)[2], "the scale, and the bias,");
  }

  template <class T>
  Rows<T> rows(Context& ctx, const Tensor& x, const Tensor* gains, const View* means, const View& spreads) const {
    const Dims shape = blocks(x);
    return {ctx.in_order(x, planar(x.rank())).raw<T>(),
            data_or_null<T>(gains),
            data_or_null<T>(means),
            spreads.raw<T>(),
            kind != Kind::Layer,
            shape[1],
            shape[2],
            shape[3]};
  }
  View or_scratch(Context& ctx, const Tensor* given, const View& x) const {
    return given != nullptr ? *given : ctx.scratch(statistic(x).shape, x.dtype());
  }
};

template <Kind K>
struct Forward : Norm {
  static constexpr auto doc = std::array{
      "Normalises the last axes to mean 0 and variance 1, and gives the mean and the deviation.",
      "Normalises each group of channels of each image, and gives the mean and the inverse deviation.",
      "Normalises each channel of each image, and gives the mean and the inverse deviation.",
      "Divides by the root of the mean square over the last axes, and gives its inverse."}[static_cast<int>(K)];
  Forward() : Norm{K} {}

  void describe(Schema& s) {
    describe_norm(s);
    s.input("X").strided().output("Y").in_place();
    if (affine || s.documenting()) s.input("scale").weight().optional(!affine).input("bias").weight().optional(!affine);
    if (K != Kind::Rms) s.output("mean").optional();
    s.output(K == Kind::Layer ? "deviation" : "inverse_deviation").optional();
  }
  std::array<TensorType, 3> infer(const Tensor& x, Inputs vectors) const {
    for (const Tensor* vector : vectors) require_channels(x, vector);
    return {like(x), statistic(x), statistic(x)};
  }
  void run(Context& ctx, const Tensor& x, const Tensor* gains, const Tensor* shifts, Tensor& y, Tensor* second,
           Tensor* third) const {
    const View means = or_scratch(ctx, second, x);
    const View spreads = K == Kind::Rms ? means : or_scratch(ctx, third, x);
    const bool in_planes = x.View::permute(planar(x.rank())).is_contiguous();
    if (!in_planes) ctx.copy(y, x);
    dispatch(Reals{}, x.dtype(), [&]<class T>() {
      const NormalizeRow<T> kernel{rows<T>(ctx, in_planes ? x : y, gains, K == Kind::Rms ? nullptr : &means, spreads),
                                   y.raw<T>(), data_or_null<T>(shifts), epsilon};
      each_row(ctx, spreads.count(), kernel.rows.width(), kernel);
    });
  }
  void gradient(Gradient& g) const {
    require(K == Kind::Instance || g.output_count() == (K == Kind::Rms ? 2 : 3), "its gradient needs all its outputs");
    using Names = Gradient::Names;
    Names given = K == Kind::Instance ? Names{g.x(0), g.x(1), g.x(2), g.dy(0)}
                  : K == Kind::Group  ? Names{g.dy(0), g.x(0), g.x(1), g.x(2), g.y(1), g.y(2)}
                  : K == Kind::Rms    ? Names{g.dy(0), g.x(0), g.x(1), g.y(1)}
                                      : Names{g.dy(0), g.y(0), g.y(1), g.y(2), g.x(0)};
    if (K == Kind::Layer && affine) given.push_back(g.x(1));
    g.emit_gradient(given, g.all_dx());
  }
};

template <Kind K>
struct Backward : Norm {
  static constexpr auto doc = kGradientDoc;
  Backward() : Norm{K} {}

  struct Operands {
    const Tensor *dy, *x, *gains, *means, *spreads;
  };
  static Operands named(Inputs in) {
    const auto at = [&](size_t i) { return i < in.size() ? in[i] : nullptr; };
    if (K == Kind::Instance) return {in[3], in[0], in[1], at(5) != nullptr ? in[4] : nullptr, at(5)};
    if (K == Kind::Group) return {in[0], in[1], in[2], in[4], in[5]};
    return K == Kind::Rms ? Operands{in[0], in[1], in[2], nullptr, in[3]} : Operands{in[0], in[4], at(5), in[2], in[3]};
  }

  void describe(Schema& s) {
    describe_norm(s);
    if (K == Kind::Instance)
      inputs(s, {"X", "scale", "bias", "dY", "mean"}).optional().input("inverse_deviation").optional();
    if (K == Kind::Group) inputs(s, {"dY", "X", "scale", "bias", "mean", "inverse_deviation"});
    if (K == Kind::Rms) inputs(s, {"dY", "X", "scale", "inverse_deviation"});
    if (K == Kind::Layer) inputs(s, {"dY", "Y", "mean", "deviation", "X"});
    if (K == Kind::Layer && (affine || s.documenting())) s.input("scale").optional(!affine);
    s.output("dX");
    if (affine || s.documenting()) s.output("dscale").optional(!affine).output("dbias").optional(!affine);
  }
  std::array<TensorType, 3> infer(Inputs in) const {
    const auto [dy, x, gains, means, spreads] = named(in);
    require_shape(*dy, x->shape(), "dY");
    require_channels(*x, gains);
    for (const Tensor* given : {means, spreads}) {
      if (given != nullptr) require_count(*given, statistic(*x).shape.product(), "a statistic");
    }
    const TensorType vector = type_of(gains != nullptr ? *gains : *x);
    return {like(*x), vector, vector};
  }
  void run(Context& ctx, Inputs all, Tensor& dx, Tensor* dgains, Tensor* dshifts) const {
    const Operands in = named(all);
    const View means = or_scratch(ctx, in.means, dx);
    const View spreads = or_scratch(ctx, in.spreads, dx);
    const View dy = ctx.in_order(*in.dy, planar(dx.rank()));
    const Dims shape = blocks(dx);
    const Dims planes{shape[0], shape[1] * shape[2]};
    dispatch(Reals{}, dx.dtype(), [&]<class T>() {
      const Rows<T> measured = rows<T>(ctx, *in.x, in.gains, K == Kind::Rms ? nullptr : &means, spreads);
      if (of_images()) {
        const View totals = ctx.scratch(planes, dx.dtype()), alongs = ctx.scratch(planes, dx.dtype());
        const View returned = ctx.scratch({spreads.count(), sizeof(Returned<T>) / sizeof(T)}, dx.dtype());
        const Planes<T> work{measured,        dx.raw<T>(),     dy.raw<T>(),
                             totals.raw<T>(), alongs.raw<T>(), returned.raw<Returned<T>>()};
        if (measured.channels == 1) {
          each_row(ctx, totals.count(), measured.places, SlopeOfLonePlane<T>{work, in.spreads != nullptr, epsilon});
        } else {
          each_row(ctx, totals.count(), measured.places, SumPlane<T>{work});
          each_row(ctx, spreads.count(), measured.channels, JoinPlanes<T>{work});
          each_row(ctx, totals.count(), measured.places, SlopeOfPlane<T>{work});
        }
        sum_to(ctx, *dgains, alongs, {planes[1]});
        return sum_to(ctx, *dshifts, totals, {planes[1]});
      }
      each_row(ctx, spreads.count(), measured.width(), SlopeOfRow<T>{measured, dx.raw<T>(), dy.raw<T>()});
      if (dgains != nullptr)
        reduce(ctx, *dgains, Dims{1} + planes,
               SlopeOfGain<T>{measured.x, dy.raw<T>(), (K == Kind::Rms ? spreads : means).template raw<T>(),
                              measured.spreads, K != Kind::Rms, measured.inverted});
      if (dshifts != nullptr) sum_to(ctx, *dshifts, as_shape(dy, planes), {planes[1]});
    });
  }
};

template <Kind K>
void add_norm(Registry& registry, const std::string& name) {
  registry.add<Forward<K>>(name);
  registry.add<Backward<K>>(name + "Gradient");
}

#endif

}  // namespace group_norms

using namespace group_norms;

#ifdef __CUDACC__
template void compile<Over<Kernels, Reals>>();
#else
void register_group_norms(Registry& registry) {
  add_norm<Kind::Layer>(registry, "LayerNorm");
  add_norm<Kind::Group>(registry, "GroupNorm");
  add_norm<Kind::Instance>(registry, "InstanceNorm");
  add_norm<Kind::Rms>(registry, "RMSNorm");
}
#endif

}  // namespace doppio::ops
