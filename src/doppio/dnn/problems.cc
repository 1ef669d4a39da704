#include "doppio/dnn/problems.h"

#include "doppio/base/integers.h"

namespace doppio::dnn {

std::optional<Pixels> Pixels::of(const View& image) {
  constexpr int64_t kAlignedPitch = 16;
  const Dims& shape = image.shape();
  const Dims& strides = image.strides();
  Pixels pixels{image.raw(), 1, shape[1], round_up(shape[1], kAlignedPitch), shape[1] == 1 ? 1 : strides[1]};
  for (int axis = image.rank() - 1; axis >= 0; --axis) {
    if (axis == 1 || shape[axis] == 1) continue;
    if (pixels.count == 1) pixels.pitch = strides[axis];
    if (strides[axis] != pixels.count * pixels.pitch) return std::nullopt;
    pixels.count *= shape[axis];
  }
  const bool ordered = pixels.step > 0 && (pixels.count == 1 || pixels.pitch > (pixels.channels - 1) * pixels.step);
  return ordered ? std::optional(pixels) : std::nullopt;
}

CacheKey Convolution::key() const {
  const int64_t extras = (prologue ? 1 : 0) | (epilogue.bias ? 2 : 0) | (epilogue.relu ? 4 : 0) | (planar ? 8 : 0);
  return key_of(window) << y << x << weights << epilogue.residual.value_or(View()) << extras
                        << static_cast<int64_t>(precision);
}

}  // namespace doppio::dnn
