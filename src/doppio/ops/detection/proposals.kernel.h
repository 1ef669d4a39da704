#pragma once

#include "doppio/ops/detection/regions.h"

namespace doppio::ops {

struct ProposeKernel {
  View regions, region_scores;
  int64_t* count;
  View scores, deltas;  ///< with any strides
  View image_info, anchors;
  BoxCoding coding;
  float stride, least_size, threshold;
  int64_t candidates;  ///< per image

  template <class B>
  void operator()(B on) const;
};

struct TransformBoxesKernel {
  View boxes;
  std::optional<View> splits;
  Regions regions;
  View deltas, image_info;
  BoxCoding coding;
  bool rotated, scales_back;
  kernels::Fault* fault;

  template <class B>
  void operator()(B on) const;
};

}  // namespace doppio::ops
