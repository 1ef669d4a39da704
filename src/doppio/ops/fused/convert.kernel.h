#pragma once

#include "doppio/dnn/problems.h"

namespace doppio::ops {

/// Converts a contiguous image of a few channels into Pixels. A tiled transpose would leave most of each tile empty.
struct InterleavePlanes {
  static constexpr int kMostChannels = 4;
  View y;
  View x;  ///< float32, or of the dtype of `y`

  template <class B>
  void operator()(B on) const;
};

}  // namespace doppio::ops
