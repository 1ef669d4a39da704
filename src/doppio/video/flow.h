#pragma once

#include "doppio/video/colours.h"
#include "doppio/video/modules.h"

namespace doppio::video {

struct Flow {
  /// What follows x and y.
  enum Extra : uint8_t { kNothing, kMagnitude, kGrey, kRgb };

  int64_t length = 0;
  int64_t stride = 1;
  int64_t gap = 1;
  int64_t extra = kNothing;
  int64_t method = 0;
  /// Whether to follow the flows between neighbouring frames across the gap.
  bool chained = true;
  Normalisation normalisation;

  int64_t channels() const { return extra == kNothing ? 2 : extra == kRgb ? 5 : 3; }
  /// The frames of a clip that it reads, ascending and distinct.
  std::vector<int64_t> frames() const;
  /// From those frames as uint8 (frame, 3, height, width) to (channel, step, height, width). Both are contiguous.
  void compute(const View& out, const View& rgb) const;
};

}  // namespace doppio::video
