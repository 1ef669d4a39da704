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

bool is_planar(const View& image, const View& other) {
  const bool either = image.is_contiguous() && image.permute(channels_last(image.rank())).is_contiguous();
  return (either ? other : image).is_contiguous();
}

void Convolution::fit_padding() {
  for (int i = 0; i < window.rank(); ++i) {
    const int64_t skipped = std::clamp<int64_t>(-window.pad_begin[i], 0, x.size(i + 2));
    const int64_t left = x.size(i + 2) - skipped;
    window.pad_begin[i] += skipped;
    const int64_t covered = (y.size(i + 2) - 1) * window.stride[i] + window.reach(i) - window.pad_begin[i];
    const int64_t kept = left - covered < window.stride[i] ? left : std::max<int64_t>(covered, 0);
    if (kept < x.size(i + 2)) x = x.slice(i + 2, kept > 0 ? skipped : 0, kept);
    window.pad_end[i] = std::max<int64_t>(covered - kept, 0);
  }
}

CacheKey Convolution::key() const {
  const int64_t extras = (prologue ? 1 : 0) | (epilogue.bias ? 2 : 0) | (epilogue.relu ? 4 : 0) | (planar ? 8 : 0);
  return key_of(window) << y << x << weights << epilogue.residual.value_or(View()) << extras
                        << static_cast<int64_t>(precision) << static_cast<int64_t>(pass);
}

}  // namespace doppio::dnn
