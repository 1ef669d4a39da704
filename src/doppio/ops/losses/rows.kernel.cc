// Losses and distances that add up a term for each pair of elements of a row.
#include "doppio/ops/elementwise/family.h"
#include "doppio/ops/reduce.h"
#ifndef __CUDACC__
#include "doppio/ops/elementwise/arithmetic.h"
#endif

namespace doppio::ops {
namespace row_losses {

constexpr float kLeastProbability = 1e-20F;
constexpr float kTiny = 1e-12F;

/// A rule has `term(a, b)`, and `slope(a, b)` along a.
struct Pairwise {
  /// Whether B has a gradient too, which is the slope with the inputs swapped.
  static constexpr bool kSymmetric = true;
  /// Whether the rows are the last axis and the result their mean. Otherwise they are all axes but the first.
  static constexpr bool kMeanOfLast = false;
  static void describe(auto&) {}
};

struct SquaredL2 : Pairwise {
  static constexpr auto doc = "Half the squared distance between each pair of rows.";
  DOPPIO_HD static float term(float a, float b) { return (a - b) * (a - b) / 2; }
  DOPPIO_HD static float slope(float a, float b) { return a - b; }
};

struct L1 : Pairwise {
  static constexpr auto doc = "The sum of |a - b| for each pair of rows.";
  DOPPIO_HD static float term(float a, float b) { return std::abs(a - b); }
  DOPPIO_HD static float slope(float a, float b) { return std::abs(a - b) <= kTiny ? 0 : sign(a - b); }
};

struct Dot : Pairwise {
  static constexpr auto doc = "The dot product of each pair of rows.";
  DOPPIO_HD static float term(float a, float b) { return a * b; }
  DOPPIO_HD static float slope(float, float b) { return b; }
};

struct Entropy : Pairwise {
  static constexpr auto doc =
      "The sum of -b log(a) for each row of probabilities A and targets B. A vector is one row.";
  static constexpr bool kSymmetric = false;
  DOPPIO_HD static float term(float p, float target) {
    return -target * kernels::log(std::max(p, float{kLeastProbability}));
  }
  DOPPIO_HD static float slope(float p, float target) { return -target / std::max(p, float{kLeastProbability}); }
};

struct Logistic {
  static constexpr auto doc =
      "The mean, over the last axis, of the cross entropy between the sigmoid of A and the targets B, times any "
      "weights.";
  static constexpr bool kSymmetric = false, kMeanOfLast = true;
  bool flipped = false;
  bool unjoined = false;
  void describe(auto& s) {
    s.attribute("log_D_trick", flipped, "(2 b - 1) softplus(-a) instead")
        .attribute("unjoined_lr_loss", unjoined, "(1 - b) softplus(a) - a b instead");
    require(!flipped || !unjoined, "give log_D_trick or unjoined_lr_loss, not both");
  }
  DOPPIO_HD float term(float x, float t) const {
    const float tail = kernels::softplus(-std::abs(x));
    const float above = std::max(x, 0.0F);
    return flipped    ? (2 * t - 1) * (above - x + tail)
           : unjoined ? (1 - t) * (above + tail) - x * t
                      : above - x * t + tail;
  }
  DOPPIO_HD float slope(float x, float t) const {
    const float p = kernels::sigmoid(x);
    return flipped ? (1 - 2 * t) * (1 - p) : unjoined ? (1 - t) * p - t : p - t;
  }
};

template <class Rule>
struct Terms {
  using Total = SumOf<float>;
  Rule rule;
  const float *a, *b, *weights;
  DOPPIO_HD float operator()(int64_t i, Place) const {
    return rule.term(a[i], b[i]) * (Rule::kMeanOfLast && weights != nullptr ? weights[i] : 1);
  }
};

template <class Rule>
struct Slopes {
  using Takes = Float;
  Rule rule;
  float share;
  DOPPIO_HD float operator()(float a, float b, float dy) const { return rule.slope(a, b) * dy * share; }
};

using Rules = Types<SquaredL2, L1, Dot, Entropy, Logistic>;

struct CosineOfRow {
  float *cosine, *da, *db;
  const float *a, *b, *dy;
  int64_t width;
  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t row) const {
    const float *const x = a + row * width, *const y = b + row * width;
    const auto dot = [&](const float* u, const float* v) {
      return team.sum(width, [&](int64_t j) { return u[j] * v[j]; });
    };
    const float xx = std::max(dot(x, x), float{kTiny}), yy = std::max(dot(y, y), float{kTiny}), xy = dot(x, y);
    const float norms = std::sqrt(xx) * std::sqrt(yy);
    if (cosine != nullptr) return team.once([&] { cosine[row] = xy / norms; });
    const float share = dy[row] / norms;
    team.each(width, [&](int64_t j) {
      da[row * width + j] = share * (y[j] - xy / xx * x[j]);
      db[row * width + j] = share * (x[j] - xy / yy * y[j]);
    });
  }
};

/// Gives the loss, or its gradient. Unless it ranks two inputs, the first is a cosine.
template <bool Ranks, bool IsGradient>
struct MarginLoss {
  float *out, *second_out;
  const float *first, *second, *dy;
  const int32_t* labels;
  float margin;
  DOPPIO_HD void operator()(int64_t i) const {
    const float a = first[i];
    const bool pulls = !Ranks && labels[i] == 1;
    const float slope = Ranks ? -static_cast<float>(labels[i]) : pulls ? -1.0F : 1.0F;
    const float loss = Ranks ? margin + slope * (a - second[i]) : pulls ? 1 - a : a - margin;
    const float active = IsGradient ? slope * dy[i] : loss;
    const float result = !pulls && loss < 0 ? 0 : active;
    out[i] = result;
    if constexpr (Ranks && IsGradient) second_out[i] = -result;
  }
};

#ifndef __CUDACC__

template <class Rule>
int rows_end(const View& a) {
  if (Rule::kMeanOfLast) return std::max(a.rank() - 1, 0);
  return std::min(a.rank() - (std::is_same_v<Rule, Entropy> && a.rank() == 1 ? 1 : 0), 1);
}

template <class Rule>
TensorType per_row(Inputs alike) {
  like_all(alike);
  const Dims shape = alike[0]->shape().first(rows_end<Rule>(*alike[0]));
  return {DType::Float32, shape.empty() && !Rule::kMeanOfLast ? Dims{1} : shape};
}

template <class Rule, bool Weighted = false>
struct RowLoss {
  static constexpr auto doc = Rule::doc;
  Rule rule;

  void describe(Schema& s) {
    s.takes(Float{}).input("A").input("B").output("Y");
    Weighted ? void(s.input("weights")) : rule.describe(s);
  }
  static TensorType infer(Inputs alike) { return per_row<Rule>(alike); }
  void run(Context& ctx, const Tensor& a, const Tensor& b, const Tensor* weights, Tensor& y) const {
    const Dims rows = matrix_shape(a, rows_end<Rule>(a));
    reduce(ctx, y, rows + Dims{1}, Terms<Rule>{rule, a.raw<float>(), b.raw<float>(), data_or_null<float>(weights)},
           Rule::kMeanOfLast ? rows[1] : 1);
  }
  static void gradient(Gradient& g) {
    g.emit_gradient(Rule::kMeanOfLast ? g.with_inputs({g.dy(0)}, 0) : Gradient::Names{g.x(0), g.x(1), g.dy(0)},
                    Rule::kSymmetric ? g.all_dx() : Gradient::Names{g.dx(0)});
  }
};

template <class Rule, bool Weighted = false>
struct RowLossGradient {
  static constexpr auto doc = kGradientDoc;
  Rule rule;

  static const Tensor& slope_in(Inputs in) { return *in[Rule::kMeanOfLast ? 0 : 2]; }
  static Inputs alike_in(Inputs in) { return Rule::kMeanOfLast ? in.subspan(1) : in.first(2); }

  void describe(Schema& s) {
    Rule::kMeanOfLast ? inputs(s, {"dY", "A", "B"}) : inputs(s, {"A", "B", "dY"});
    Weighted ? void(s.input("weights")) : rule.describe(s);
    s.takes(Float{}).output("dA");
    if (Rule::kSymmetric) s.output("dB");
  }
  static std::vector<TensorType> infer(Inputs in) {
    require_count(slope_in(in), per_row<Rule>(alike_in(in)).shape.product(), "dY");
    return {2, type_of(*in[1])};
  }
  void run(Context& ctx, Inputs in, Outputs slopes) const {
    const Inputs alike = alike_in(in);
    const Dims rows = matrix_shape(*alike[0], rows_end<Rule>(*alike[0]));
    for (size_t i = 0; i < slopes.size(); ++i) {
      map(ctx, Slopes<Rule>{rule, Rule::kMeanOfLast ? 1 / static_cast<float>(rows[1]) : 1}, as_shape(slopes[i], rows),
          as_shape(*alike[i], rows), as_shape(*alike[1 - i], rows), as_shape(slope_in(in), {rows[0], 1}));
    }
    if (Weighted) multiply(ctx, slopes[0], slopes[0], *alike[2]);
  }
};

struct CosineSimilarity : RowLoss<Dot> {
  static constexpr auto doc = "The cosine of the angle between each pair of rows.";

  static void run(Context& ctx, const Tensor& a, const Tensor& b, Tensor& y) {
    each_row(
        ctx, y.count(), as_rows(a).size(1),
        CosineOfRow{y.raw<float>(), nullptr, nullptr, a.raw<float>(), b.raw<float>(), nullptr, as_rows(a).size(1)});
  }
};

struct CosineSimilarityGradient : RowLossGradient<Dot> {
  static void run(Context& ctx, const Tensor& a, const Tensor& b, const Tensor& dy, Tensor& da, Tensor& db) {
    each_row(ctx, dy.count(), as_rows(a).size(1),
             CosineOfRow{nullptr, da.raw<float>(), db.raw<float>(), a.raw<float>(), b.raw<float>(), dy.raw<float>(),
                         as_rows(a).size(1)});
  }
};

template <bool Ranks, bool IsGradient>
struct Criterion {
  static constexpr size_t kLabels = Ranks ? 2 : 1;
  static constexpr auto doc = IsGradient ? kGradientDoc
                              : Ranks    ? "max(0, margin - label (A - B))."
                                         : "1 - A where the label is 1, and otherwise max(0, A - margin).";
  float margin = Ranks ? 1 : 0;

  void describe(Schema& s) {
    (Ranks ? s.input("A").input("B") : s.input("A")).takes(Float{}).input("labels").of(Types<int32_t>{});
    IsGradient ? s.input("dY").output("dA") : s.output("Y");
    if (IsGradient && Ranks) s.output("dB");
    s.attribute("margin", margin, "the margin");
  }
  static std::vector<TensorType> infer(Inputs in) {
    for (const Tensor* input : in) require_count(*input, in[0]->count(), "each input");
    return {2, type_of(*in[0])};
  }
  void run(Context& ctx, Inputs in, Outputs out) const {
    each(ctx, in[0]->count(),
         MarginLoss<Ranks, IsGradient>{out[0].raw<float>(), out.size() > 1 ? out[1].raw<float>() : nullptr,
                                       in[0]->raw<float>(), Ranks ? in[1]->raw<float>() : nullptr,
                                       IsGradient ? in.back()->raw<float>() : nullptr, in[kLabels]->raw<int32_t>(),
                                       margin});
  }
  static void gradient(Gradient& g)
    requires(!IsGradient)
  {
    Gradient::Names given = g.with_inputs({}, 0);
    given.push_back(g.dy(0));
    g.emit_gradient(given, Ranks ? Gradient::Names{g.dx(0), g.dx(1)} : Gradient::Names{g.dx(0)});
  }
};

template <class Rule, bool Weighted = false>
void add_loss(Registry& registry, const std::string& name) {
  registry.add<RowLoss<Rule, Weighted>>(name);
  registry.add<RowLossGradient<Rule, Weighted>>(name + "Gradient");
}

template <bool Ranks>
void add_criterion(Registry& registry, const std::string& name) {
  registry.add<Criterion<Ranks, false>>(name);
  registry.add<Criterion<Ranks, true>>(name + "Gradient");
}

#endif

}  // namespace row_losses

using namespace row_losses;

#ifdef __CUDACC__
template void compile<Over<Terms, Rules>, Over<Slopes, Rules>, CosineOfRow, MarginLoss<false, false>,
                      MarginLoss<false, true>, MarginLoss<true, false>, MarginLoss<true, true>>();
#else
void register_row_losses(Registry& registry) {
  add_loss<SquaredL2>(registry, "SquaredL2Distance");
  add_loss<L1>(registry, "L1Distance");
  add_loss<Dot>(registry, "DotProduct");
  add_loss<Entropy>(registry, "CrossEntropy");
  add_loss<Logistic>(registry, "SigmoidCrossEntropyWithLogits");
  add_loss<Logistic, true>(registry, "WeightedSigmoidCrossEntropyWithLogits");
  add_criterion<true>(registry, "MarginRankingCriterion");
  add_criterion<false>(registry, "CosineEmbeddingCriterion");
  registry.add<CosineSimilarity>("CosineSimilarity");
  registry.add<CosineSimilarityGradient>("CosineSimilarityGradient");
}
#endif

}  // namespace doppio::ops
