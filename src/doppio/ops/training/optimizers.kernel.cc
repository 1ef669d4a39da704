// Each optimiser is a rule for one element. It is applied to whole tensors, or to the rows that indices name.
#include "doppio/ops/reduce.h"
#include "doppio/ops/training/rules.h"
#include "doppio/ops/update_rows.h"

namespace doppio::ops {
namespace optimizers {

template <class Rule>
struct Apply {
  Rule rule;
  const float* before[Rule::kStates];
  float* after[Rule::kStates];
  const float *gradient, *rate;
  /// Like the gradient, or null.
  float* extras[2];
  int64_t width, count;

  DOPPIO_HD typename Rule::State load(int64_t at) const {
    typename Rule::State values;
    for (size_t s = 0; s < Rule::kStates; ++s) values[s] = before[s][at];
    return values;
  }
  DOPPIO_HD void store(int64_t at, const typename Rule::State& values) const {
    for (size_t s = 0; s < Rule::kStates; ++s) after[s][at] = values[s];
  }
  DOPPIO_HD void report(int64_t at, Reported reported) const {
    extras[0][at] = reported.first;
    if (Rule::kExtras > 1 && extras[1] != nullptr) extras[1][at] = reported.second;
  }

  template <bool Extras, class Team>
  DOPPIO_HD void span(Team team, int64_t state, int64_t item, int64_t size) const {
    const Apply self = *this;
    const float lr = *rate;
    team.each(size, [&](int64_t j) {
      typename Rule::State values = self.load(state + j);
      const Reported reported = self.rule(values, self.gradient[item + j], lr);
      self.store(state + j, values);
      if (Extras) self.report(item + j, reported);
    });
  }
  DOPPIO_HD void column(int64_t row, int64_t j, const Positions& positions) const {
    const float lr = *rate;
    typename Rule::State values = load(row * width + j);
    positions.each([&](int64_t k) { return gradient[k * width + j]; },
                   [&](int64_t k, float g) {
                     const Reported reported = rule(values, g, lr);
                     if (extras[0] != nullptr) report(k * width + j, reported);
                   });
    store(row * width + j, values);
  }
  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t row, int64_t k) const {
    const int64_t size = std::min(int64_t{width}, count - k * width);
    extras[0] != nullptr ? span<true>(team, row * width, k * width, size)
                         : span<false>(team, row * width, k * width, size);
  }
  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t run) const {
    (*this)(team, run, run);
  }
};

struct ApplyByRow {
  Adagrad rule;
  float *parameters, *moments;
  const float *gradient, *rate;
  const double* counts;
  double half_life;
  int64_t width;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t row, int64_t k) const {
    float* const w = parameters + row * width;
    const float* const given = gradient + k * width;
    const float decay =
        rule.weight_decay * static_cast<float>(counts != nullptr && counts[row] > 0 ? half_life / counts[row] : 1);
    const auto g = [&](int64_t j) { return given[j] + decay * (decay != 0 ? w[j] : 0); };
    // The member that wrote the moment reads it for all.
    const float moment = team.max(1, [&](int64_t) { return moments[row]; }) +
                         team.sum(width, [&](int64_t j) { return g(j) * g(j); }) / static_cast<float>(width);
    team.once([&] { moments[row] = moment; });
    const float step = *rate / (std::sqrt(moment) + rule.epsilon);
    team.each(width, [&](int64_t j) { w[j] += step * g(j); });
  }
};

/// Without weight decay ApplyByRow's steps do not depend on the parameters, so a GPU finds them first, as one column.
struct StepOfRow {
  float* moments;
  float* steps;  ///< at first the sum of the squares of each row of the gradient
  const float* rate;
  float epsilon, terms;
  static constexpr int64_t width = 1;

  template <class Team>
  DOPPIO_HD void operator()(Team, int64_t row, int64_t k) const {
    advance(moments[row], k, steps[k], *rate);
  }
  DOPPIO_HD void column(int64_t row, int64_t, const Positions& positions) const {
    const float lr = *rate;
    float moment = moments[row];
    positions.each([&](int64_t k) { return steps[k]; },
                   [&](int64_t k, float squares) { advance(moment, k, squares, lr); });
    moments[row] = moment;
  }
  DOPPIO_HD void advance(float& moment, int64_t k, float squares, float lr) const {
    moment += squares / terms;
    steps[k] = lr / (std::sqrt(moment) + epsilon);
  }
};

/// On the device, so that a graph can replay Adam.
struct StartCorrection {
  float* correction;
  IndexList iteration;
  double beta1, beta2;
  DOPPIO_HD void operator()(int64_t) const {
    const double steps = static_cast<double>(iteration[0]) + 1;
    *correction = static_cast<float>(std::sqrt(1 - std::pow(beta2, steps)) / (1 - std::pow(beta1, steps)));
  }
};

struct TrustRatio {
  float* rate;
  const float *squares, *decay, *trust, *most;
  float offset, least;
  DOPPIO_HD void operator()(int64_t) const {
    const float ratio = squares[0] > 0 ? *trust / (std::sqrt(squares[1]) / std::sqrt(squares[0]) + *decay + offset) : 1;
    *rate = kernels::clamped(ratio, least, *most);
  }
};

template <class Rule>
using ApplySparsely = InColumns<Apply<Rule>>;
using SparseRules = Types<Adagrad, Adadelta, Adam, Momentum<2>>;

#ifndef __CUDACC__

void require_rows(const View& table, const View& indices, const View& gradient) {
  require(gradient.count() == indices.count() * table.shape().from(table.axis(0) + 1).product(),
          "the gradient must have a row for each index");
}

/// Like Context::updated. Programs start sparse moments from NumPy's integer zeros, so the state may be any numbers.
void update_as_float(Context& ctx, Tensor& output, const Tensor& state) {
  if (state.dtype() == DType::Float32) return ctx.updated(output, state);
  ctx.copy(output = fresh(ctx, {DType::Float32, state.shape()}), state);
}

/// The inputs are the states, [indices,] the gradient, the rate and perhaps the iteration, and the outputs the states
/// and then the extras. For a rule that gives a step, the gradient comes first among both, the rate after the moments,
/// and the indices last.
template <class Rule, bool Sparse>
struct Optimizer {
  static constexpr auto doc =
      Sparse ? "The optimiser that it is named after, for the rows that the indices name, in their order." : Rule::doc;
  Rule rule;
  size_t states[Rule::kStates] = {};
  size_t indices = 0, gradient_at = 0, rate = 0;

  void describe(Schema& s) {
    size_t next = 0;
    const auto input = [&](const char* name) { return s.input(name), next++; };
    const auto index_input = [&] {
      if (Sparse) indices = input("indices"), s.of(Indices{});
    };
    s.takes(Float{});
    if (Rule::kGivesStep) gradient_at = input("gradient"), s.output("step").updates(gradient_at);
    for (size_t i = 0; i < Rule::kStates; ++i) {
      if (Rule::kGivesStep && i == Rule::kMoments) rate = input("lr");
      states[i] = input(Rule::kNames[i]);
      if (Sparse && !Rule::kGivesStep && i > 0) s.of(Numbers{});
      s.output(Rule::kNames[i]).updates(states[i]);
    }
    if (Rule::kGivesStep && Rule::kStates == Rule::kMoments) rate = input("lr");
    index_input();
    if (!Rule::kGivesStep) {
      gradient_at = input("gradient");
      rate = input("lr");
      for (size_t i = 0; i < Rule::kExtras; ++i) s.output(Rule::kNames[Rule::kStates + i]).optional();
    }
    if (std::is_same_v<Rule, Adam>) s.input("iteration").of(Indices{});
    if (std::is_same_v<Rule, DecayedMomentum>) s.input("weights").repeated(2);
    rule.describe(s);
  }

  std::vector<TensorType> infer(Inputs in) const {
    for (const Tensor* weight : in.last(std::is_same_v<Rule, DecayedMomentum> ? 2 : 0))
      require_count(*weight, 1, "each weight of the decay");
    const Tensor& first = *in[states[0]];
    require_count(*in[rate], 1, "lr");
    Sparse ? require_rows(first, *in[indices], *in[gradient_at])
           : require_count(*in[gradient_at], first.count(), "the gradient");
    std::vector<TensorType> types(Rule::kStates + 2, type_of(*in[gradient_at]));
    for (size_t i = 0; i < Rule::kStates; ++i) {
      require_count(*in[states[i]], first.count(), Rule::kNames[i]);
      types[i + (Rule::kGivesStep ? 1 : 0)].shape = in[states[i]]->shape();
    }
    return types;
  }

  void run(Context& ctx, Inputs in, Outputs out) const {
    constexpr int64_t kRun = 1024;
    const Tensor& gradient = *in[gradient_at];
    Apply<Rule> apply{rule, {}, {}, gradient.raw<float>(), in[rate]->raw<float>(), {}, kRun, gradient.count()};
    if constexpr (std::is_same_v<Rule, Adam>) {
      require_count(*in.back(), 1, "the iteration");
      auto* const correction = ctx.scratch({}, DType::Float32).raw<float>();
      each(ctx, 1, StartCorrection{correction, IndexList(*in.back()), rule.beta1, rule.beta2});
      apply.rule.correction = correction;
    }
    if constexpr (std::is_same_v<Rule, DecayedMomentum>) {
      apply.rule.gradient_weight = in.last(2)[0]->template raw<float>();
      apply.rule.decay = in.back()->template raw<float>();
    }
    const auto writable = [&](Tensor& output, const Tensor& input) {
      return (output.defined() ? output : output = fresh(ctx, type_of(input))).template raw<float>();
    };
    if (Rule::kGivesStep) apply.extras[0] = writable(out[0], gradient);
    for (size_t i = Rule::kStates; !Rule::kGivesStep && i < out.size(); ++i)
      apply.extras[i - Rule::kStates] = out[i].raw<float>();
    for (size_t i = 0; i < Rule::kStates; ++i) {
      Tensor& state = out[i + (Rule::kGivesStep ? 1 : 0)];
      if (Sparse) update_as_float(ctx, state, *in[states[i]]);
      apply.after[i] = writable(state, *in[states[i]]);
      apply.before[i] = Sparse ? apply.after[i] : in[states[i]]->template raw<float>();
    }
    if constexpr (Sparse) {
      apply.width = as_rows(*in[states[0]]).size(1);
      RowUpdates(ctx, *in[indices], *in[states[0]])(apply);
    } else {
      // A GPU gives a row this wide to a block, but only while there are few.
      if (ctx.target().device.is_gpu()) apply.width = gradient.count() < 2048 * 256 ? 256 : 2048;
      each_row(ctx, ceil_div(gradient.count(), apply.width), apply.width, apply);
    }
  }
};

struct RowWiseSparseAdagrad {
  static constexpr auto doc =
      "SparseAdagrad with one moment for each row, which gains the mean square of its gradient.";
  Adagrad rule;
  int64_t half_life = -1;

  void describe(Schema& s) {
    inputs(s.takes(Float{}), {"parameters", "moments"}).of(Numbers{});
    s.input("indices").of(Indices{}).input("gradient").input("lr");
    s.input("counts").optional().of(Types<double>{}).output("parameters").updates(0).output("moments").updates(1);
    rule.describe(s);
    s.attribute("counter_halflife", half_life,
                "if positive, the weight decay is multiplied by this over the row's count");
    require(rule.decay == 1 && (half_life <= 0 || s.input_count() == 6),
            "decay must be 1, and counter_halflife needs the counts");
  }
  std::array<TensorType, 2> infer(const Tensor& table, const Tensor& moments, const Tensor& indices,
                                  const Tensor& gradient, const Tensor& lr, const Tensor* counts) const {
    require_rows(table, indices, gradient);
    require_count(moments, table.size(0), "the moments");
    require_count(lr, 1, "lr");
    if (half_life > 0) require_count(*counts, table.size(0), "the counts");
    return {type_of(table), {DType::Float32, moments.shape()}};
  }
  void run(Context& ctx, Inputs in, Tensor& table, Tensor& moments) const {
    ctx.updated(table, *in[0]);
    update_as_float(ctx, moments, *in[1]);
    const int64_t width = as_rows(table).size(1);
    const RowUpdates update(ctx, *in[2], as_shape(moments, {table.size(0)}));
    if (ctx.target().device.is_gpu() && rule.weight_decay == 0) {
      const View steps = ctx.scratch({in[2]->count(), 1}, DType::Float32);
      sum_squares_to(ctx, steps, as_shape(*in[3], {steps.count(), width}), steps.shape());
      update(StepOfRow{moments.raw<float>(), steps.raw<float>(), in[4]->raw<float>(), rule.epsilon,
                       static_cast<float>(width)});
      return update.add(as_rows(table), *in[3], steps);
    }
    update(ApplyByRow{rule, table.raw<float>(), moments.raw<float>(), in[3]->raw<float>(), in[4]->raw<float>(),
                      half_life > 0 ? in[5]->raw<double>() : nullptr, static_cast<double>(half_life), width});
  }
};

struct Lars {
  static constexpr auto doc =
      "A factor for the learning rate: trust / (|dX| / |X| + decay + offset), or 1 if X is zero, kept from lr_min to "
      "lr_max.";
  float offset = 0.5F;
  float least = 0.02F;

  void describe(Schema& s) {
    inputs(s.takes(Float{}), {"X", "dX", "decay", "trust", "lr_max"}).output("factor");
    s.attribute("offset", offset, "the offset").attribute("lr_min", least, "the lowest result");
  }
  static TensorType infer(const Tensor& x, const Tensor& dx, Inputs numbers) {
    require_count(dx, x.count(), "dX");
    for (const Tensor* number : numbers) require_count(*number, 1, "each of the last three inputs");
    return {DType::Float32, {1}};
  }
  void run(Context& ctx, Inputs in, Tensor& y) const {
    const View squares = ctx.scratch({2}, DType::Float32);
    for (int i = 0; i < 2; ++i) sum_squares(ctx, squares.select(0, i), *in[i]);
    each(ctx, 1,
         TrustRatio{y.raw<float>(), squares.raw<float>(), in[2]->raw<float>(), in[3]->raw<float>(), in[4]->raw<float>(),
                    offset, least});
  }
};

template <class Rule>
void add_both(Registry& registry, const std::string& name) {
  registry.add<Optimizer<Rule, false>>(name);
  registry.add<Optimizer<Rule, true>>("Sparse" + name);
}

#endif

}  // namespace optimizers

using namespace optimizers;

#ifdef __CUDACC__
template void
compile<Over<Apply, SparseRules>, Over<ApplySparsely, SparseRules>, Apply<Momentum<1>>, Apply<DecayedMomentum>,
        Apply<RmsProp>, InRows<ApplyByRow>, InColumns<StepOfRow>, StartCorrection, TrustRatio>();
#else
void register_optimizers(Registry& registry) {
  add_both<Adagrad>(registry, "Adagrad");
  add_both<Adadelta>(registry, "Adadelta");
  add_both<Adam>(registry, "Adam");
  add_both<Momentum<2>>(registry, "MomentumSGDUpdate");
  registry.add<Optimizer<Momentum<1>, false>>("MomentumSGD");
  registry.add_internal<Optimizer<DecayedMomentum, false>>("DecayedMomentumSGDUpdate");
  registry.add<Optimizer<RmsProp, false>>("RmsProp");
  registry.add<RowWiseSparseAdagrad>("RowWiseSparseAdagrad");
  registry.add<Lars>("Lars");
}
#endif

}  // namespace doppio::ops
