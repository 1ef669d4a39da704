#pragma once

#include "doppio/ops/common.h"

namespace doppio::ops {

struct Scaling {
  /// Positions are float32, which counts exactly this far.
  static constexpr int64_t kLongestSide = 1 << 24;

  ImageOrder order;
  float height_scale = 1;
  float width_scale = 1;

  void describe_scales(Schema& s, bool only_nchw) {
    s.input("scales").optional().on_host().of(Types<float>{});
    s.attribute("height_scale", height_scale, "unless the input `scales` gives it, and then the width's");
    s.attribute("width_scale", width_scale, "the same");
    if (!only_nchw) order.describe(s);
  }

  std::vector<float> scales(const Tensor* given) const {
    std::vector<float> both = given != nullptr ? given->to_vector<float>() : std::vector{height_scale, width_scale};
    require(both.size() == 2 && both[0] > 0 && both[1] > 0, "there must be two positive scales, got {}",
            joined(both, 4));
    return both;
  }
  Dims scaled_shape(const Tensor& input, const Tensor* given) const {
    require(input.rank() == 4, "the input must have a batch axis, a channel axis and two of space");
    const View x = order.channels_second<View>(input);
    const std::vector<float> both = scales(given);
    const auto scaled = [&](int axis) {
      const auto size = convert<int64_t>(static_cast<float>(x.size(2 + axis)) * both[axis]);
      require(std::max(size, x.size(2 + axis)) <= kLongestSide, "a side may have at most {} pixels", kLongestSide);
      return size;
    };
    return order.shape(x.size(0), x.size(1), {scaled(0), scaled(1)});
  }
  /// The distances in `x` between neighbouring pixels of `y`, when their corners coincide.
  static std::vector<float> corner_steps(const View& x, const View& y) {
    const auto step = [&](int axis) {
      return static_cast<float>(x.size(axis) - 1) / static_cast<float>(std::max<int64_t>(y.size(axis) - 1, 1));
    };
    return {step(2), step(3)};
  }
};

}  // namespace doppio::ops
