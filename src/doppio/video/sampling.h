// Which frames, and which part of them, make the clips of a video.
#pragma once

#include <vector>

#include "doppio/kernels/random.h"
#include "doppio/video/resample.h"

namespace doppio::video {

/// The random choices of one record. Each has its own index, so that none depends on which others are made.
class Draws {
 public:
  enum Choice : uint8_t {
    kStart,
    kStride,
    kScale,
    kTop,
    kLeft,
    kMirror,
    kJitterOrder,
    kJitter,
    kLighting = kJitter + 3,
    kCount = kLighting + 3
  };

  explicit Draws(kernels::Random random) : random_(random) {}
  int64_t below(int64_t limit, Choice choice, int64_t view = 0) const {
    return random_.below(view * kCount + choice, limit);
  }
  float uniform(int choice, int64_t view) const { return random_.uniform(view * kCount + choice); }
  float normal(int choice, int64_t view) const { return random_.normal(view * kCount + choice); }

 private:
  kernels::Random random_;
};

struct Timing {
  enum Start : uint8_t { kRandom, kSpread, kRecorded };

  int64_t start = kRandom;
  int64_t clips = 1;
  /// If there are any, they decide.
  std::vector<int64_t> positions;

  /// The first frame of each clip of `span` frames.
  std::vector<int64_t> starts(int64_t frames, int64_t span, int64_t recorded, const Draws& draws) const;
};

struct Framing {
  enum Resize : uint8_t { kExact, kCover, kNative };

  int64_t resize = kExact;
  /// The size itself, or the one to cover.
  Size target;
  /// If there are any, one of them is the side of a square to cover.
  std::vector<int64_t> short_edges;
  Size crop;
  bool random_crop = true;
  bool random_mirror = true;
  bool multi_crop = false;
  int64_t spread_crops = 1;

  int64_t crops() const;
  Size scaled(Size upright, const Draws& draws) const;
  Crop crop_of(Size scaled, int64_t clip, int64_t index, const Draws& draws) const;
};

}  // namespace doppio::video
