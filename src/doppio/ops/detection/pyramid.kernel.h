#pragma once

#include "doppio/ops/detection/regions.h"

namespace doppio::ops {

/// The best-scored of the regions. If they are `padded`, those of image -1 do not count.
struct CollectKernel {
  View best;
  int64_t* count;
  View regions, scores;
  bool padded;

  template <class B>
  void operator()(B on) const;
};

struct DistributeKernel {
  View sorted;   ///< the regions by level, each with its image's index
  View places;   ///< where each went, as int32
  View offsets;  ///< of the levels in `sorted`, and its end
  Regions regions;
  Pyramid pyramid;
  kernels::Fault* fault;

  template <class B>
  void operator()(B on) const;
};

}  // namespace doppio::ops
