// All views are (image or region, channel, y, x), with any strides.
#pragma once

#include "doppio/ops/detection/regions.h"

namespace doppio::ops {

struct RegionBins {
  Regions regions;
  float scale;
  kernels::Fault* fault;
};

struct RoIPoolKernel : RegionBins {
  View y;
  std::optional<View> argmax;  ///< laid out like `y`
  View x;

  template <class B>
  void operator()(B on) const;
};

/// Adds to `dx`.
struct RoIPoolGradientKernel : RegionBins {
  View dx, argmax, dy;

  template <class B>
  void operator()(B on) const;
};

struct PSRoIPoolKernel : RegionBins {
  View y;
  std::optional<View> channels;
  View x;

  template <class B>
  void operator()(B on) const;
};

/// Adds to `dx`.
struct PSRoIPoolGradientKernel : RegionBins {
  View dx, dy;

  template <class B>
  void operator()(B on) const;
};

}  // namespace doppio::ops
