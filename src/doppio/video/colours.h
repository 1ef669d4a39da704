// Colour augmentation and normalisation are all affine, so a clip's whole treatment is one matrix.
#pragma once

#include <array>

#include "doppio/kernels/view.h"
#include "doppio/video/sampling.h"

namespace doppio::video {

inline constexpr std::array<double, 3> kGreyShares{0.299, 0.587, 0.114};

/// What is subtracted from each channel, and what the rest is divided by.
struct Normalisation {
  std::vector<float> mean;
  std::vector<float> deviation;

  float apply(float value, size_t channel) const { return (value - mean[channel]) / deviation[channel]; }
};

struct Colours {
  bool jitter = false;
  float saturation = 0.4F;
  float brightness = 0.4F;
  float contrast = 0.4F;
  bool lighting = false;
  float lighting_deviation = 0.1F;
  Normalisation normalisation;

  /// Writes 3 rows: the factors of R, G and B, and a constant. The clip is contiguous uint8, with the channels first.
  void write_matrix(float* matrix, const View& clip, const Draws& draws, int64_t view) const;
};

}  // namespace doppio::video
