// Detectron's training losses. Each is a rule that gives the loss of item i, and its slope.
#include <cfloat>
#include "doppio/ops/elementwise/family.h"
#include "doppio/ops/reduce.h"
#ifndef __CUDACC__
#include "doppio/dnn/dnn.h"
#include "doppio/ops/nn/normalization.kernel.h"
#endif

namespace doppio::ops {
namespace detection_losses {

struct Piece {
  float loss, slope;
};

/// What the sum is multiplied by: the scale, over a count that may be on the device.
struct Normalizer {
  float scale;
  const float* count;
  float least;
  DOPPIO_HD float factor() const { return count != nullptr ? scale / std::max(*count, float{least}) : scale; }
};

DOPPIO_HD inline Piece smooth_l1(float difference, float beta) {
  const float size = std::abs(difference);
  return size < beta ? Piece{difference * difference / (2 * beta), difference / beta}
                     : Piece{size - beta / 2, sign(difference)};
}

struct Dense {
  template <class Team>
  DOPPIO_HD static void write(Team, float* dx, int64_t i, float slope) {
    dx[i] = slope;
  }
};

struct SmoothL1 : Dense {
  const float *x, *targets, *inside, *outside;
  float beta;
  DOPPIO_HD Piece operator()(int64_t i) const {
    const Piece piece = smooth_l1((x[i] - targets[i]) * inside[i], beta);
    return {piece.loss * outside[i], piece.slope * inside[i] * outside[i]};
  }
};

struct SelectedSmoothL1 {
  const float *x, *targets, *locations;
  int64_t sizes[4];
  float beta;
  Fault* fault;
  /// Negative if it is outside.
  DOPPIO_HD int64_t place(int64_t i) const {
    int64_t at = 0;
    for (int axis = 0; axis < 4; ++axis) {
      const int64_t index = convert<int32_t>(locations[i / 4 * 4 + axis]) + (axis == 1 ? i % 4 : 0);
      if (!fault->check_index(index, sizes[axis])) return -1;
      at = at * sizes[axis] + index;
    }
    return at;
  }
  DOPPIO_HD Piece operator()(int64_t i) const {
    return place(i) < 0 ? Piece{} : smooth_l1(x[place(i)] - targets[i], beta);
  }
  template <class Team>
  DOPPIO_HD void write(Team, float* dx, int64_t i, float slope) const {
    if (place(i) >= 0) Team::add_shared(dx[place(i)], slope);
  }
};

struct SigmoidEntropy : Dense {
  const float* x;
  const int32_t* targets;
  DOPPIO_HD Piece operator()(int64_t i) const {
    const auto target = static_cast<float>(targets[i]);
    return target == -1 ? Piece{} : Piece{kernels::softplus(x[i]) - x[i] * target, kernels::sigmoid(x[i]) - target};
  }
};

struct Counted {
  using Total = SumOf<float>;
  const int32_t* targets;
  DOPPIO_HD float operator()(int64_t i, Place) const { return targets[i] == -1 ? 0 : 1; }
};

struct Focus {
  float gamma = 1;
  float alpha = 0.25F;
  int64_t classes;
  /// For the probability p of the true class, with the slope along log p.
  DOPPIO_HD Piece of(float p, float log_p, bool foreground) const {
    const float weight = foreground ? alpha : 1 - alpha;
    const float damping = kernels::pow(1 - p, gamma);
    return {-weight * damping * log_p, weight * damping * (p < 1 ? gamma * p * log_p / (1 - p) - 1 : -1)};
  }
};

struct SigmoidFocal : Dense {
  const float* x;
  const int32_t* labels;
  Focus focus;
  int64_t pixels;
  Fault* fault;
  DOPPIO_HD Piece operator()(int64_t i) const {
    const int32_t label = labels[i / pixels / focus.classes * pixels + i % pixels];
    if (label == -1 || !fault->check_index(label, focus.classes + 1)) return {};
    const bool positive = label == i / pixels % focus.classes + 1;
    const float logit = positive ? x[i] : -x[i];
    const Piece piece = focus.of(kernels::sigmoid(logit), -kernels::softplus(-logit), positive);
    return {piece.loss, piece.slope * kernels::sigmoid(-logit) * (positive ? 1.0F : -1.0F)};
  }
};

/// The probabilities and the labels are channels-last.
struct SoftmaxFocal : Dense {
  const float* p;
  const int32_t* labels;
  Focus focus;
  Fault* fault;
  DOPPIO_HD Piece operator()(int64_t i) const {
    const int64_t row = i / focus.classes, label = labels[row];
    if (label < 0 || !fault->check_index(label, focus.classes)) return {};
    const int64_t own = row * focus.classes + label;
    const Piece piece = focus.of(p[own], kernels::log(std::max(p[own], FLT_MIN)), label > 0);
    return i == own ? Piece{piece.loss, piece.slope * (1 - p[i])} : Piece{0, -piece.slope * p[i]};
  }
};

template <class Rule>
struct Losses {
  using Total = SumOf<float>;
  Rule rule;
  Normalizer normalizer;
  DOPPIO_HD float operator()(int64_t i, Place) const { return rule(i).loss * normalizer.factor(); }
};

template <class Rule>
struct WriteSlope {
  float* dx;
  const float* dloss;
  Losses<Rule> losses;
  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t i) const {
    losses.rule.write(team, dx, i, losses.rule(i).slope * losses.normalizer.factor() * *dloss);
  }
};

struct AddSlope : WriteSlope<SelectedSmoothL1> {
  static constexpr bool kShared = true;
};

using DenseRules = Types<SmoothL1, SigmoidEntropy, SigmoidFocal, SoftmaxFocal>;

#ifndef __CUDACC__

template <class Rule>
struct Problem {
  Losses<Rule> losses;
  int64_t items;
};

struct Scaled {
  static constexpr bool kGivesProbabilities = false;
  float scale = 1;

  static const float* one_number(const Tensor& count) {
    require_count(count, 1, "the count");
    return count.raw<float>();
  }
};

struct Smooth : Scaled {
  float beta = 1;

  void describe_beta(Schema& s) {
    s.attribute("beta", beta, "below this the loss is quadratic");
    require(beta > 0, "beta must be positive");
  }
};

struct SmoothL1Loss : Smooth {
  static constexpr auto doc = "The sum of outside * smooth_l1(inside * (X - targets)), over the number of rows.";

  void describe(Schema& s) { describe_beta(inputs(s, {"X", "targets", "inside", "outside"})); }
  Problem<SmoothL1> pose(Context&, Inputs in) const {
    like_all(in.first(4));
    const SmoothL1 rule{{}, in[0]->raw<float>(), in[1]->raw<float>(), in[2]->raw<float>(), in[3]->raw<float>(), beta};
    return {{rule, {scale / static_cast<float>(in[0]->size(0))}}, in[0]->count()};
  }
};

struct SelectSmoothL1Loss : Smooth {
  static constexpr auto doc =
      "The sum of smooth_l1 between each row of targets and the four channels of X from its (image, channel, y, x), "
      "over max(count, 1).";

  void describe(Schema& s) { describe_beta(inputs(s, {"X", "targets", "locations", "count"})); }
  Problem<SelectedSmoothL1> pose(Context& ctx, Inputs in) const {
    require(in[0]->rank() == 4 && in[1]->count() % 4 == 0 && in[2]->count() == in[1]->count(),
            "X must be NCHW, and the targets and locations rows of four");
    SelectedSmoothL1 rule{in[0]->raw<float>(), in[1]->raw<float>(), in[2]->raw<float>(), {}, beta, ctx.fault()};
    std::ranges::copy(in[0]->shape(), rule.sizes);
    return {{rule, {scale, one_number(*in[3]), 1}}, in[1]->count()};
  }
};

struct SigmoidCrossEntropyLoss : Scaled {
  static constexpr auto doc =
      "The cross entropy between the sigmoid of X and targets of 0 or 1, leaving out those of -1.";
  bool normalize = true;

  void describe(Schema& s) {
    s.input("X")
        .input("targets")
        .of(Types<int32_t>{})
        .attribute("normalize", normalize, "give the mean, and not the sum");
  }
  Problem<SigmoidEntropy> pose(Context& ctx, Inputs in) const {
    require_count(*in[1], in[0]->count(), "the targets");
    const View count = ctx.scratch({}, DType::Float32);
    if (normalize) reduce(ctx, count, {1, in[1]->count(), 1}, Counted{in[1]->raw<int32_t>()});
    return {{{{}, in[0]->raw<float>(), in[1]->raw<int32_t>()}, {scale, normalize ? count.raw<float>() : nullptr, 1}},
            in[0]->count()};
  }
};

template <int Classes>
struct Focal : Scaled {
  Focus focus{.classes = Classes};

  void describe(Schema& s) {
    s.input("X").input("labels").of(Types<int32_t>{}).input("count");
    s.attribute("gamma", focus.gamma, "the exponent of 1 - p")
        .attribute("alpha", focus.alpha, "the weight of the foreground");
    s.attribute("num_classes", focus.classes, "the channels of an anchor").at_least(1);
  }
  void check(const View& x, const View& labels) const {
    require(x.rank() == 4 && x.size(1) % focus.classes == 0, "X must be NCHW, with a multiple of {} channels",
            focus.classes);
    require_shape(labels, x.shape().with(1, x.size(1) / focus.classes), "the labels");
  }
};

struct SigmoidFocalLoss : Focal<80> {
  static constexpr auto doc =
      "The focal loss of a sigmoid for each class, over max(count, 1). Label 0 is the background, and -1 is left out.";

  Problem<SigmoidFocal> pose(Context& ctx, Inputs in) const {
    check(*in[0], *in[1]);
    return {{{{}, in[0]->raw<float>(), in[1]->raw<int32_t>(), focus, in[0]->size(2) * in[0]->size(3), ctx.fault()},
             {scale, one_number(*in[2]), 1}},
            in[0]->count()};
  }
};

struct SoftmaxFocalLoss : Focal<81> {
  static constexpr auto doc =
      "The focal loss of a softmax over each anchor's classes, over max(count, 1), and that softmax. Negative labels "
      "are left out.";
  static constexpr bool kGivesProbabilities = true;

  Problem<SoftmaxFocal> pose(Context& ctx, Inputs in, const View& p) const {
    check(*in[0], *in[1]);
    return {{{{}, p.raw<float>(), ctx.in_order(*in[1], dnn::channels_last(4)).raw<int32_t>(), focus, ctx.fault()},
             {scale, one_number(*in[2]), 1}},
            p.count()};
  }
};

template <class Loss>
struct Described {
  Loss loss;

  void describe_loss(Schema& s) {
    loss.describe(s.takes(Float{}).attribute("scale", loss.scale, "multiplies the loss"));
  }
  TensorType like_scores(Inputs in) const {
    if constexpr (Loss::kGivesProbabilities) loss.check(*in[0], *in[1]);
    return {DType::Float32, in[0]->shape(), Loss::kGivesProbabilities ? dnn::channels_last(4) : Dims()};
  }
};

template <class Loss>
struct Forward : Described<Loss> {
  static constexpr auto doc = Loss::doc;

  void describe(Schema& s) {
    this->describe_loss(s.output("loss"));
    if (Loss::kGivesProbabilities) s.output("P");
  }
  std::array<TensorType, 2> infer(Inputs in) const { return {{{DType::Float32, {}}, this->like_scores(in)}}; }
  void run(Context& ctx, Inputs in, Tensor& total, Tensor* p) const {
    const auto add_up = [&](const auto& problem) { reduce(ctx, total, {1, problem.items, 1}, problem.losses); };
    if constexpr (Loss::kGivesProbabilities) {
      const Dims rows{in[1]->count(), this->loss.focus.classes};
      if (p->count() > 0)
        ctx.launch(SoftmaxKernel{as_shape(*p, rows), as_shape(ctx.in_order(*in[0], dnn::channels_last(4)), rows)});
      add_up(this->loss.pose(ctx, in, *p));
    } else {
      add_up(this->loss.pose(ctx, in));
    }
  }
  static void gradient(Gradient& g) {
    Gradient::Names given = g.with_inputs({}, 0);
    if (Loss::kGivesProbabilities) given.push_back(g.y(1));
    given.push_back(g.dy(0));
    g.emit_gradient(given, {g.dx(0)});
  }
};

template <class Loss>
struct Backward : Described<Loss> {
  static constexpr auto doc = kGradientDoc;

  void describe(Schema& s) {
    this->describe_loss(s);
    if (Loss::kGivesProbabilities) s.input("P").strided();
    s.input("dloss").output("dX");
  }
  TensorType infer(Inputs in) const {
    require_count(*in.back(), 1, "dloss");
    if (Loss::kGivesProbabilities) require_shape(*in[3], in[0]->shape(), "P");
    return this->like_scores(in);
  }
  void run(Context& ctx, Inputs in, Tensor& dx) const {
    const auto write = [&]<class Rule>(const Problem<Rule>& problem) {
      const WriteSlope<Rule> slope{dx.raw<float>(), in.back()->raw<float>(), problem.losses};
      if constexpr (std::is_same_v<Rule, SelectedSmoothL1>) {
        ctx.fill(dx, 0);
        each_row(ctx, problem.items, 1, AddSlope{slope});
      } else {
        each_row(ctx, problem.items, 1, slope);
      }
    };
    if constexpr (Loss::kGivesProbabilities) {
      write(this->loss.pose(ctx, in, ctx.in_order(*in[3], dnn::channels_last(4))));
    } else {
      write(this->loss.pose(ctx, in));
    }
  }
};

template <class Loss>
void add_loss(Registry& registry, const std::string& name) {
  registry.add<Forward<Loss>>(name);
  registry.add<Backward<Loss>>(name + "Gradient");
}

#endif

}  // namespace detection_losses

using namespace detection_losses;

#ifdef __CUDACC__
template void
compile<Over<Losses, DenseRules>, Over<WriteSlope, DenseRules>, Losses<SelectedSmoothL1>, AddSlope, Counted>();
#else
void register_detection_losses(Registry& registry) {
  add_loss<SmoothL1Loss>(registry, "SmoothL1Loss");
  add_loss<SelectSmoothL1Loss>(registry, "SelectSmoothL1Loss");
  add_loss<SigmoidCrossEntropyLoss>(registry, "SigmoidCrossEntropyLoss");
  add_loss<SigmoidFocalLoss>(registry, "SigmoidFocalLoss");
  add_loss<SoftmaxFocalLoss>(registry, "SoftmaxFocalLoss");
}
#endif

}  // namespace doppio::ops
