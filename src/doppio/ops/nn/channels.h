#pragma once

#include "doppio/op/context.h"

namespace doppio::ops {

/// The float32 mean and biased variance of each index of axis 1.
void channel_moments(Context& ctx, const View& mean, const View& variance, const Tensor& x);

}  // namespace doppio::ops
