#pragma once

#include "doppio/kernels/view.h"

namespace doppio::ops {

/// Over the rows of contiguous matrices.
struct SoftmaxKernel {
  View y;
  View x;

  template <class B>
  void operator()(B on) const;
};

/// The mean and biased variance from each channel's sum, and sum of squares, over `count` values.
struct MomentsFromSums {
  View mean;
  View variance;
  View sum;
  View square_sum;
  int64_t count;

  template <class B>
  void operator()(B on) const;
};

/// y = (x - mean) / sqrt(variance + epsilon) * scale + bias, with the channels as the last axis.
struct NormalizeChannels {
  View y;
  View x;
  View mean;
  View variance;
  View scale;
  View bias;
  View factors;  ///< scratch, (2, channels)
  float epsilon;

  template <class B>
  void operator()(B on) const;
};

/// y = a * first + b * second.
struct Blend {
  View y;
  View first;
  View second;
  float a;
  float b;

  template <class B>
  void operator()(B on) const;
};

/// Turns variances into 1 / sqrt(variance + epsilon).
struct InverseDeviation {
  View values;
  float epsilon;

  template <class B>
  void operator()(B on) const;
};

/// Across axis 1. `scale` is float32.
struct LocalResponse {
  View y;
  View scale;
  View x;
  int64_t size;
  float alpha;
  float beta;
  float bias;

  template <class B>
  void operator()(B on) const;
};

}  // namespace doppio::ops
