// Losses and scores of rows of classes.
#include "doppio/ops/reduce.h"
#ifndef __CUDACC__
#include "doppio/dnn/dnn.h"
#include "doppio/ops/elementwise/arithmetic.h"
#include "doppio/ops/short_softmax.h"
#endif

namespace doppio::ops {
namespace softmax_losses {

constexpr float kLeastProbability = 1e-20F;

/// Each row has a label or else a row of targets, and a weight.
struct Truth {
  IndexList labels;
  const float *targets, *weights;
  int64_t classes;
  bool may_ignore;
  Fault* fault;

  /// Negative for a row to leave out.
  DOPPIO_HD int64_t label(int64_t row) const {
    if (targets != nullptr) return 0;
    return (may_ignore && labels[row] == -1) || fault->check_index(labels[row], classes) ? labels[row] : -1;
  }
  DOPPIO_HD float weight(int64_t row) const { return label(row) < 0 ? 0 : weights != nullptr ? weights[row] : 1; }
};

struct RowWeights {
  using Total = SumOf<float>;
  Truth truth;
  DOPPIO_HD float operator()(int64_t row, Place) const { return truth.weight(row); }
};

struct SoftmaxLossOfRow {
  float *p, *losses;
  const float* x;
  Truth truth;
  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t row) const {
    const int64_t width = truth.classes;
    const float* const in = x + row * width;
    float* const out = p + row * width;
    const float top = team.max(width, [&](int64_t j) { return in[j]; });
    finish(team, row, top, team.sum(width, [&](int64_t j) { return out[j] = kernels::exp(in[j] - top); }));
  }
  /// The row of `p` holds exponentials, with this total.
  template <class Team>
  DOPPIO_HD void finish(Team team, int64_t row, float top, float total) const {
    const int64_t width = truth.classes, label = truth.label(row);
    const float* const in = x + row * width;
    float* const out = p + row * width;
    team.each(width, [&](int64_t j) { out[j] /= total; });
    const float shift = top + kernels::log(total);
    const auto by_target = [&](int64_t j) {
      return truth.targets[row * width + j] * std::min(shift - in[j], -kernels::log(kLeastProbability));
    };
    const float loss = truth.targets != nullptr ? team.sum(width, by_target)
                       : label < 0              ? 0
                                                : kernels::log(total) - (in[label] - top);
    team.once([&] { losses[row] = loss * truth.weight(row); });
  }
};

/// A total weight of zero gives zero.
struct Averaging {
  const float* total_weight;
  float scale;
  DOPPIO_HD float factor() const {
    return total_weight == nullptr ? scale : *total_weight != 0 ? scale / *total_weight : 0;
  }
};

struct Average {
  float* loss;
  Averaging averaging;
  DOPPIO_HD void operator()(int64_t) const { *loss *= averaging.factor(); }
};

struct SoftmaxSlopeOfRow {
  float* dx;
  const float *p, *dloss;
  Truth truth;
  Averaging averaging;
  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t row) const {
    const int64_t first = row * truth.classes, label = truth.label(row);
    const float factor = truth.weight(row) * averaging.factor() * *dloss;
    team.each(truth.classes, [&](int64_t j) {
      dx[first + j] = factor * (p[first + j] - (truth.targets != nullptr ? truth.targets[first + j]
                                                : j == label             ? 1
                                                                         : 0));
    });
  }
};

struct LabelEntropy {
  float* out;
  const float *p, *dy;
  Truth truth;
  DOPPIO_HD void operator()(int64_t row) const {
    const int64_t at = row * truth.classes + truth.label(row);
    if (truth.label(row) < 0) return;
    const float chosen = std::max(p[at], float{kLeastProbability});
    dy != nullptr ? out[at] = -dy[row] / chosen : out[row] = -kernels::log(chosen);
  }
};

struct MarkHit {
  float* hits;
  const float* x;
  Truth truth;
  int64_t top;
  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t row) const {
    const int64_t label = truth.label(row);
    if (label < 0) return;
    const float* const in = x + row * truth.classes;
    const float own = in[label];
    const int64_t ahead =
        team.sum(truth.classes, [&](int64_t j) { return int64_t{in[j] > own || (in[j] == own && j < label)}; });
    team.once([&] { hits[row] = ahead < top && own == own ? 1 : 0; });
  }
};

template <class T>
struct ThroughSoftmax {
  T* dx;
  const T *y, *dy;
  int64_t width;
  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t row) const {
    const int64_t first = row * width;
    const Wide<T> mean = team.sum(width, [&](int64_t j) { return widen(y[first + j]) * widen(dy[first + j]); });
    team.each(width,
              [&](int64_t j) { dx[first + j] = convert<T>(widen(y[first + j]) * (widen(dy[first + j]) - mean)); });
  }
};

template <class T>
struct BothClasses {
  T* y;
  const T* x;
  DOPPIO_HD void operator()(int64_t i) const {
    const T given = x[i];
    y[2 * i] = convert<T>(1 - widen(given));
    y[2 * i + 1] = given;
  }
};

template <class T>
struct BothClassesSlope {
  T* dx;
  const T* dy;
  DOPPIO_HD void operator()(int64_t i) const { dx[i] = convert<T>(widen(dy[2 * i + 1]) - widen(dy[2 * i])); }
};

#ifndef __CUDACC__

template <bool Spatial>
struct SoftmaxLoss {
  int64_t axis = 1;
  float scale = 1;
  bool has_targets = false;
  bool by_batch = false;

  void describe_loss(Schema& s) {
    s.attribute("scale", scale, "multiplies the loss");
    if (!Spatial) {
      s.attribute("axis", axis, "the first of the axes that are the classes");
      s.attribute("label_prob", has_targets, "the labels are rows of probabilities");
      s.attribute("average_by_batch_size", by_batch, "divide by the number of rows, and not by their total weight");
    }
    ImageOrder order;
    order.describe(s);
    require(!order.channels_last(), "the order must be NCHW");
    s.takes(Float{}).input("X").input("labels").of(has_targets ? DTypeSet(Float{}) : Indices{});
  }
  /// That of the tensors with classes, in which each row is contiguous.
  static TensorType rows_type(const View& x) {
    return {x.dtype(), x.shape(), Spatial ? dnn::channels_last(4) : Dims()};
  }
  static View in_rows(Context& ctx, const Tensor& x) { return Spatial ? ctx.in_order(x, dnn::channels_last(4)) : x; }

  Dims rows_of(const View& x) const {
    require(!Spatial || x.rank() == 4, "the input must be NCHW");
    return Spatial ? Dims{x.size(0) * x.size(2) * x.size(3), x.size(1)} : matrix_shape(x, x.axis(axis));
  }
  Truth truth_of(Context& ctx, const Dims& rows, const Tensor& labels, const Tensor* weights) const {
    require(rows[1] > 0 || rows[0] == 0, "there are no classes");
    require_count(labels, has_targets ? rows.product() : rows[0], "the labels");
    if (weights != nullptr) require_count(*weights, rows[0], "the weights");
    return {
        IndexList(labels), has_targets ? labels.raw<float>() : nullptr, data_or_null<float>(weights), rows[1], Spatial,
        ctx.fault()};
  }
  Averaging averaging(Context& ctx, const Truth& truth, int64_t rows) const {
    if (by_batch || (!Spatial && truth.weights == nullptr))
      return {nullptr, scale / static_cast<float>(std::max<int64_t>(rows, 1))};
    const View total = ctx.scratch({}, DType::Float32);
    reduce(ctx, total, {1, rows, 1}, RowWeights{truth});
    return {total.raw<float>(), scale};
  }
};

template <bool Spatial>
struct SoftmaxWithLoss : SoftmaxLoss<Spatial> {
  static constexpr auto doc = Spatial
                                  ? "SoftmaxWithLoss over the channels of each pixel. A label of -1 leaves a pixel out."
                                  : "Softmax, and the weighted mean of its cross entropy with the labels.";

  void describe(Schema& s) {
    this->describe_loss(s);
    s.input("weights").optional().output("P").output("loss");
  }
  std::array<TensorType, 2> infer(const Tensor& x) const {
    this->rows_of(x);
    return {this->rows_type(x), {DType::Float32, {}}};
  }
  void run(Context& ctx, const Tensor& x, const Tensor& labels, const Tensor* weights, Tensor& p, Tensor& loss) const {
    const Dims rows = this->rows_of(x);
    const Truth truth = this->truth_of(ctx, rows, labels, weights);
    const View losses = ctx.scratch({rows[0]}, DType::Float32);
    const SoftmaxLossOfRow body{p.raw<float>(), losses.raw<float>(), this->in_rows(ctx, x).template raw<float>(),
                                truth};
    const int64_t width = rows[1];
    if (ctx.target().device.is_cpu() && width < kShortRow) {
      exponentiate_short_rows(body.p, body.x, rows[0], width, [body, width](auto team, int64_t row, float top) {
        body.finish(team, row, top, team.sum(width, [&](int64_t j) { return body.p[row * width + j]; }));
      });
    } else {
      each_row(ctx, rows[0], width, body);
    }
    sum_all(ctx, loss, losses);
    each(ctx, 1, Average{loss.raw<float>(), this->averaging(ctx, truth, rows[0])});
  }
  static void gradient(Gradient& g) {
    Gradient::Names given = g.with_inputs({}, 0);
    given.insert(given.end(), {g.y(0), g.dy(1)});
    g.emit_gradient(given, {g.dx(0)});
  }
};

template <bool Spatial>
struct SoftmaxWithLossGradient : SoftmaxLoss<Spatial> {
  static constexpr auto doc = "The gradient of the loss of the operator that it is named after.";

  void describe(Schema& s) {
    this->describe_loss(s);
    if (s.input_count() != 4) s.input("weights").optional(s.documenting());
    s.input("P").input("dloss").output("dX");
  }
  TensorType infer(Inputs in) const {
    this->rows_of(*in[0]);
    require_shape(*in[in.size() - 2], in[0]->shape(), "P");
    require_count(*in.back(), 1, "dloss");
    return this->rows_type(*in[0]);
  }
  void run(Context& ctx, Inputs in, Tensor& dx) const {
    const Dims rows = this->rows_of(dx);
    const Truth truth = this->truth_of(ctx, rows, *in[1], in.size() == 5 ? in[2] : nullptr);
    each_row(ctx, rows[0], rows[1],
             SoftmaxSlopeOfRow{dx.raw<float>(), this->in_rows(ctx, *in[in.size() - 2]).template raw<float>(),
                               in.back()->raw<float>(), truth, this->averaging(ctx, truth, rows[0])});
  }
};

/// A vector is one row.
Dims labelled_rows(const View& x, const View& labels) {
  const Dims rows = matrix_shape(x, x.rank() > 1 ? 1 : 0);
  require_count(labels, rows[0], "the labels");
  return rows;
}

Truth labels_of(Context& ctx, const View& x, const View& labels) {
  return {IndexList(labels), nullptr, nullptr, labelled_rows(x, labels)[1], false, ctx.fault()};
}

Schema& describe_labelled(Schema& s) { return s.takes(Float{}).input("X").input("labels").of(Indices{}); }

struct LabelCrossEntropy {
  static constexpr auto doc = "-log of each row's probability of its label.";

  static void describe(Schema& s) { describe_labelled(s).output("Y"); }
  static TensorType infer(const Tensor& x, const Tensor& labels) { return {x.dtype(), {labelled_rows(x, labels)[0]}}; }
  static void run(Context& ctx, const Tensor& x, const Tensor& labels, Tensor& y) {
    each(ctx, y.count(), LabelEntropy{y.raw<float>(), x.raw<float>(), nullptr, labels_of(ctx, x, labels)}, 8);
  }
  static void gradient(Gradient& g) { g.emit_gradient({g.x(0), g.x(1), g.dy(0)}, {g.dx(0)}); }
};

struct LabelCrossEntropyGradient {
  static constexpr auto doc = kGradientDoc;

  static void describe(Schema& s) { describe_labelled(s).input("dY").output("dX"); }
  static TensorType infer(const Tensor& x, const Tensor& labels, const Tensor& dy) {
    require_count(dy, labelled_rows(x, labels)[0], "dY");
    return type_of(x);
  }
  static void run(Context& ctx, const Tensor& x, const Tensor& labels, const Tensor& dy, Tensor& dx) {
    ctx.fill(dx, 0);
    each(ctx, dy.count(), LabelEntropy{dx.raw<float>(), x.raw<float>(), dy.raw<float>(), labels_of(ctx, x, labels)}, 8);
  }
};

struct Accuracy {
  static constexpr auto doc = "The share of the rows whose label is among their best classes.";
  int64_t top = 1;

  void describe(Schema& s) {
    describe_labelled(s).output("accuracy").attribute("top_k", top, "how many are the best").at_least(1);
  }
  static TensorType infer() { return {DType::Float32, {}}; }
  void run(Context& ctx, const Tensor& x, const Tensor& labels, Tensor& y) const {
    const Truth truth = labels_of(ctx, x, labels);
    const View hits = ctx.scratch({labels.count()}, DType::Float32);
    each_row(ctx, hits.count(), truth.classes, MarkHit{hits.raw<float>(), x.raw<float>(), truth, top});
    sum_all(ctx, y, hits, hits.count());
  }
};

struct MakeTwoClass {
  static constexpr auto doc = "1 - x and x, on a new last axis.";

  static void describe(Schema& s) { s.takes(Floats{}).input("X").output("Y"); }
  static TensorType infer(const Tensor& x) { return {x.dtype(), x.shape() + Dims{2}}; }
  static void run(Context& ctx, const Tensor& x, Tensor& y) {
    dispatch(Floats{}, x.dtype(), [&]<class T>() { each(ctx, x.count(), BothClasses<T>{y.raw<T>(), x.raw<T>()}); });
  }
  static void gradient(Gradient& g) { g.emit_gradient({g.dy(0)}, {g.dx(0)}); }
};

struct MakeTwoClassGradient {
  static constexpr auto doc = kGradientDoc;

  static void describe(Schema& s) { s.takes(Floats{}).input("dY").output("dX"); }
  static TensorType infer(const Tensor& dy) {
    require(dy.size(-1) == 2, "the last axis must have size 2");
    return {dy.dtype(), dy.shape().first(dy.rank() - 1)};
  }
  static void run(Context& ctx, const Tensor& dy, Tensor& dx) {
    dispatch(Floats{}, dy.dtype(),
             [&]<class T>() { each(ctx, dx.count(), BothClassesSlope<T>{dx.raw<T>(), dy.raw<T>()}); });
  }
};

void through_softmax(Context& ctx, const View& dx, const View& y, const View& dy, int64_t width) {
  if (width == 0) return;
  dispatch(Floats{}, y.dtype(), [&]<class T>() {
    each_row(ctx, y.count() / width, width, ThroughSoftmax<T>{dx.raw<T>(), y.raw<T>(), dy.raw<T>(), width});
  });
}

struct SoftmaxGradient {
  static constexpr auto doc = kGradientDoc;
  int64_t axis = 1;

  void describe(Schema& s) {
    s.takes(Floats{}).input("Y").input("dY").output("dX").in_place(2).attribute("axis", axis, "as for Softmax");
  }
  static TensorType infer(Inputs alike) { return like_all(alike); }
  void run(Context& ctx, const Tensor& y, const Tensor& dy, Tensor& dx) const {
    through_softmax(ctx, dx, y, dy, matrix_shape(y, y.axis(axis))[1]);
  }
};

struct GroupSpatialSoftmaxGradient {
  static constexpr auto doc = kGradientDoc;
  int64_t classes = 81;

  void describe(Schema& s) {
    s.takes(Floats{})
        .input("Y")
        .strided()
        .input("dY")
        .strided()
        .output("dX")
        .attribute("num_classes", classes, "the channels of a group")
        .at_least(1);
  }
  TensorType infer(Inputs alike) const {
    require(like_all(alike).shape.size() == 4 && alike[0]->size(1) % classes == 0,
            "the inputs must be NCHW, with a multiple of {} channels", classes);
    return SoftmaxLoss<true>::rows_type(*alike[0]);
  }
  void run(Context& ctx, const Tensor& y, const Tensor& dy, Tensor& dx) const {
    through_softmax(ctx, dx, SoftmaxLoss<true>::in_rows(ctx, y), SoftmaxLoss<true>::in_rows(ctx, dy), classes);
  }
};

#endif

}  // namespace softmax_losses

using namespace softmax_losses;

#ifdef __CUDACC__
template void compile<Over<BothClasses, Floats>, Over<BothClassesSlope, Floats>, RowWeights, SoftmaxLossOfRow, Average,
                      SoftmaxSlopeOfRow, LabelEntropy, MarkHit, Over<ThroughSoftmax, Floats>>();
#else
void register_softmax_losses(Registry& registry) {
  registry.add<SoftmaxWithLoss<false>>("SoftmaxWithLoss");
  registry.add<SoftmaxWithLoss<true>>("SpatialSoftmaxWithLoss");
  registry.add<SoftmaxWithLossGradient<false>>("SoftmaxWithLossGradient");
  registry.add<SoftmaxWithLossGradient<true>>("SpatialSoftmaxWithLossGradient");
  registry.add<LabelCrossEntropy>("LabelCrossEntropy");
  registry.add<LabelCrossEntropyGradient>("LabelCrossEntropyGradient");
  registry.add<Accuracy>("Accuracy");
  registry.add<MakeTwoClass>("MakeTwoClass");
  registry.add<MakeTwoClassGradient>("MakeTwoClassGradient");
  registry.add<SoftmaxGradient>("SoftmaxGradient");
  registry.add<GroupSpatialSoftmaxGradient>("GroupSpatialSoftmaxGradient");
}
#endif

}  // namespace doppio::ops
