// What each optimiser does to one element's states, given its gradient and the learning rate.
#pragma once

#include <array>
#include <cmath>

#include "doppio/base/attributes.h"
#include "doppio/base/check.h"

namespace doppio::ops {

/// The values of the extra outputs.
struct Reported {
  float first = 0, second = 0;
};

/// A rule that adds to the parameter, its first state. Caffe2's learning rates are negative.
template <size_t States, size_t Extras>
struct Descent {
  static constexpr size_t kStates = States, kMoments = States - 1, kExtras = Extras;
  static constexpr bool kGivesStep = false;
  using State = std::array<float, States>;
  float epsilon = 1e-5F;

  void describe_epsilon(auto& s) { s.attribute("epsilon", epsilon, "keeps the divisor from zero"); }
};

/// A rule that reports a step to subtract.
template <size_t States, size_t Moments>
struct Stepping {
  static constexpr size_t kStates = States, kMoments = Moments, kExtras = 1;
  static constexpr bool kGivesStep = true;
  using State = std::array<float, States>;
};

struct Adagrad : Descent<2, 2> {
  static constexpr auto doc = "moment = decay moment + g^2; parameters += lr g / (sqrt(moment) + epsilon).";
  static constexpr const char* kNames[] = {"parameters", "moment", "effective_lr", "update"};
  float decay = 1;
  float weight_decay = 0;

  void describe(auto& s) {
    describe_epsilon(s);
    s.attribute("decay", decay, "the share of the moment that is kept")
        .attribute("weight_decay", weight_decay, "so much of the parameters is added to g");
  }
  DOPPIO_HD Reported operator()(State& state, float g, float lr) const {
    g += weight_decay * state[0];
    state[1] = decay * state[1] + g * g;
    const float rate = lr / (std::sqrt(state[1]) + epsilon);
    state[0] += rate * g;
    return {rate, rate * g};
  }
};

struct Adadelta : Descent<3, 0> {
  static constexpr auto doc =
      "Adds lr times g, scaled by the root of the ratio between the mean squares of the steps and of g.";
  static constexpr const char* kNames[] = {"parameters", "moment", "step_moment"};
  float decay = 0.95F;

  void describe(auto& s) {
    describe_epsilon(s);
    s.attribute("decay", decay, "the share of the moments that is kept");
  }
  DOPPIO_HD Reported operator()(State& state, float g, float lr) const {
    state[1] = decay * state[1] + (1 - decay) * g * g;
    const float step = std::sqrt((state[2] + epsilon) / (state[1] + epsilon)) * g;
    state[0] += lr * step;
    state[2] = decay * state[2] + (1 - decay) * step * step;
    return {};
  }
};

struct Adam : Descent<3, 1> {
  static constexpr auto doc =
      "Adds lr times the mean of g over the root of its mean square, both corrected for their start. Iterations count "
      "from 0.";
  static constexpr const char* kNames[] = {"parameters", "mean", "mean_square", "direction"};
  float beta1 = 0.9F;
  float beta2 = 0.999F;
  const float* correction = nullptr;

  void describe(auto& s) {
    bool rectified = false;
    describe_epsilon(s);
    s.attribute("beta1", beta1, "the share of the mean that is kept")
        .attribute("beta2", beta2, "and of the mean square");
    s.attribute("enableRAdam", rectified, "not supported");
    require(!rectified, "enableRAdam is not supported");
  }
  DOPPIO_HD Reported operator()(State& state, float g, float lr) const {
    state[1] = beta1 * state[1] + (1 - beta1) * g;
    state[2] = beta2 * state[2] + (1 - beta2) * g * g;
    const float direction = *correction * state[1] / (std::sqrt(state[2]) + epsilon);
    state[0] += lr * direction;
    return {direction};
  }
};

template <size_t States>
struct Momentum : Stepping<States, 1> {
  static constexpr auto doc = States == 1 ? "moment = momentum moment + lr g, which is also the step."
                                          : "MomentumSGD, whose step is subtracted from the parameters.";
  static constexpr const char* kNames[] = {"moment", "parameters"};
  float momentum = 0;
  bool nesterov = false;

  void describe(auto& s) {
    s.attribute("momentum", momentum, "the share of the moment that is kept")
        .attribute("nesterov", nesterov, "step to where the moment leads");
  }
  DOPPIO_HD Reported operator()(std::array<float, States>& state, float g, float lr) const {
    const float before = state[0];
    state[0] = momentum * before + lr * g;
    const float step = state[0] + (nesterov ? momentum : 0) * (state[0] - before);
    if constexpr (States > 1) state[1] -= step;
    return {step};
  }
};

/// With the WeightedSum of the gradient and the parameters, which is how weight decay is written, in the same pass.
struct DecayedMomentum : Momentum<2> {
  const float* gradient_weight = nullptr;
  const float* decay = nullptr;

  DOPPIO_HD Reported operator()(State& state, float g, float lr) const {
    return Momentum<2>::operator()(state, *gradient_weight * g + *decay * state[1], lr);
  }
};

struct RmsProp : Stepping<2, 2> {
  static constexpr auto doc = "moment = momentum moment + lr g / sqrt(mean_square + epsilon), which is also the step.";
  static constexpr const char* kNames[] = {"mean_square", "moment"};
  float decay = 0.9F;
  float momentum = 0;
  float epsilon = 1e-5F;

  void describe(auto& s) {
    s.attribute("decay", decay, "the share of the mean square that is kept")
        .attribute("momentum", momentum, "and of the moment");
    s.attribute("epsilon", epsilon, "keeps the divisor from zero");
  }
  DOPPIO_HD Reported operator()(State& state, float g, float lr) const {
    state[0] += (1 - decay) * (g * g - state[0]);
    state[1] = momentum * state[1] + lr * g / std::sqrt(epsilon + state[0]);
    return {state[1]};
  }
};

}  // namespace doppio::ops
