#pragma once

#include <vector>

#include "doppio/ops/detection/regions.h"

namespace doppio::ops {

/// All views are (image or region, channel, y, x), with any strides.
struct RoIAlignKernel {
  static constexpr size_t kMostLevels = 6;
  enum class Direction : uint8_t { Pool, Spread };

  /// Spreading adds the gradient in `pooled` to the one level.
  Direction direction;
  View pooled;
  std::vector<View> levels;
  std::vector<float> scales;
  Pyramid pyramid;  ///< if there are several levels
  Regions regions;
  bool rotated;
  bool aligned;
  int64_t samples;  ///< per bin and axis, or 0 for about one per pixel
  kernels::Fault* fault;

  template <class B>
  void operator()(B on) const;
};

}  // namespace doppio::ops
