#pragma once

#include <cstdint>

namespace doppio::video {

struct Size {
  int64_t height = 0;
  int64_t width = 0;
  bool operator==(const Size&) const = default;
};

/// How to turn a picture upright: first swap its axes, then reverse them.
struct Orientation {
  bool transposed = false;
  bool flip_y = false;
  bool flip_x = false;
};

/// A decoded frame, as it is stored.
struct Picture {
  struct Plane {
    const uint8_t* data;
    int64_t pitch;     ///< in bytes
    int64_t step = 1;  ///< in samples, from one pixel to the next
  };
  /// Along one axis.
  struct Subsampling {
    int shift = 0;
    /// Where a chroma sample lies among its luma samples: from 0 at the first to 1 at the last.
    float site = 0.5F;
  };
  enum class Model : uint8_t { Grey, YUV, RGB };

  Size size;
  Model model = Model::RGB;
  Plane planes[3] = {};
  /// Samples of more than 8 bits take two bytes.
  int bits = 8;
  bool full_range = true;
  /// The shares of red and blue in the luma.
  float red = 0.299F;
  float blue = 0.114F;
  Subsampling chroma_y;
  Subsampling chroma_x;
  Orientation orientation;

  Size upright_size() const { return orientation.transposed ? Size{size.width, size.height} : size; }
};

}  // namespace doppio::video
