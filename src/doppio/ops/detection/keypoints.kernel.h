#pragma once

#include "doppio/kernels/view.h"

namespace doppio::ops {

struct KeypointKernel {
  View keypoints, heatmaps, boxes;
  bool softmax;

  template <class B>
  void operator()(B on) const;
};

}  // namespace doppio::ops
