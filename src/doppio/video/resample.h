#pragma once

#include "doppio/video/picture.h"

namespace doppio::video {

/// A window of the upright picture, once that has been scaled.
struct Crop {
  Size scaled;
  Size size;
  int64_t top = 0;
  int64_t left = 0;
  bool mirrored = false;
};

/// Writes the crop as planes of red, green and blue, `plane_stride` apart. It interpolates bilinearly, and converts
/// only the pixels that it writes.
void resample(const Picture& picture, const Crop& crop, uint8_t* rgb, int64_t plane_stride);

}  // namespace doppio::video
