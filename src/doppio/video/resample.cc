#include "doppio/video/resample.h"

#include <algorithm>
#include <array>
#include <vector>

#include "doppio/base/attributes.h"

namespace doppio::video {
namespace {

/// One axis of the crop.
struct Axis {
  int64_t scaled, start, count;
  bool source_reversed, mirrored;
};

/// For each output along an axis: the sample before it, and its share of the next.
struct Taps {
  Taps(const Axis& axis, int64_t stored, Picture::Subsampling sampling)
      : before(axis.count), share(axis.count), last(static_cast<int32_t>((stored - 1) >> sampling.shift)) {
    const double ratio = static_cast<double>(stored) / static_cast<double>(axis.scaled);
    const double factor = 1 << sampling.shift;
    for (int64_t i = 0; i < axis.count; ++i) {
      const int64_t upright = axis.start + (axis.mirrored ? axis.count - 1 - i : i);
      const double luma =
          (static_cast<double>(axis.source_reversed ? axis.scaled - 1 - upright : upright) + 0.5) * ratio - 0.5;
      const double position = std::clamp<double>((luma - sampling.site * (factor - 1)) / factor, 0, last);
      before[i] = static_cast<int32_t>(position);
      share[i] = static_cast<float>(position - before[i]);
    }
    low = std::min(before.front(), before.back());
    high = std::min(std::max(before.front(), before.back()) + 1, last);
  }

  std::vector<int32_t> before;
  std::vector<float> share;
  int32_t last;
  /// The samples that any output reads.
  int32_t low, high;
};

/// `blended` has room for a stored row and one more sample.
template <class Sample>
DOPPIO_VECTORIZED void sample_row(const Picture::Plane& plane, const Taps& rows, int64_t row, const Taps& columns,
                                  float* __restrict blended, float* __restrict out) {
  const auto* const above = reinterpret_cast<const Sample*>(plane.data + rows.before[row] * plane.pitch);
  const auto* const below =
      reinterpret_cast<const Sample*>(plane.data + std::min(rows.before[row] + 1, rows.last) * plane.pitch);
  const float down = rows.share[row];
  const auto blend = [&, low = int64_t{columns.low}, high = int64_t{columns.high}](int64_t step) {
    for (int64_t x = low; x <= high; ++x)
      blended[x] = above[x * step] + down * static_cast<float>(below[x * step] - above[x * step]);
  };
  plane.step == 1 ? blend(1) : blend(plane.step);
  const int32_t* const before = columns.before.data();
  const float* const share = columns.share.data();
  for (size_t i = 0, count = columns.before.size(); i < count; ++i)
    out[i] = blended[before[i]] + share[i] * (blended[before[i] + 1] - blended[before[i]]);
}

/// The factors of the three planes, and then a constant.
using Mix = std::array<float, 4>;

std::array<Mix, 3> to_rgb(const Picture& picture) {
  const auto unit = static_cast<float>(1 << (picture.bits - 8));
  const float full = 255 / static_cast<float>((1 << picture.bits) - 1);
  if (picture.model == Picture::Model::RGB) return {{{full, 0, 0, 0}, {0, full, 0, 0}, {0, 0, full, 0}}};
  const float luma = picture.full_range ? full : 255 / (219 * unit);
  const float chroma = picture.model == Picture::Model::Grey ? 0 : picture.full_range ? full : 255 / (224 * unit);
  const float from_u = 2 * (1 - picture.blue) * chroma;
  const float from_v = 2 * (1 - picture.red) * chroma;
  const float green = 1 - picture.red - picture.blue;
  const auto mix = [&](float u, float v) {
    return Mix{luma, u, v, -(picture.full_range ? 0 : 16 * unit * luma) - 128 * unit * (u + v)};
  };
  return {mix(0, from_v), mix(-from_u * picture.blue / green, -from_v * picture.red / green), mix(from_u, 0)};
}

DOPPIO_VECTORIZED void mix_row(Mix mix, const float* planes, int64_t count, uint8_t* __restrict out, int64_t stride) {
  const auto write = [&](int64_t step) {
    for (int64_t i = 0; i < count; ++i) {
      const float value =
          mix[0] * planes[i] + mix[1] * planes[count + i] + mix[2] * planes[2 * count + i] + (mix[3] + 0.5F);
      out[i * step] = static_cast<uint8_t>(std::clamp(static_cast<int32_t>(value), 0, 255));
    }
  };
  stride == 1 ? write(1) : write(stride);
}

}  // namespace

void resample(const Picture& picture, const Crop& crop, uint8_t* rgb, int64_t plane_stride) {
  const auto [transposed, flip_y, flip_x] = picture.orientation;
  const Axis vertical{crop.scaled.height, crop.top, crop.size.height, flip_y, false};
  const Axis horizontal{crop.scaled.width, crop.left, crop.size.width, flip_x, crop.mirrored};
  // The work goes along the stored rows, which in a transposed picture are the crop's columns.
  const Axis& across = transposed ? horizontal : vertical;
  const Axis& along = transposed ? vertical : horizontal;
  const Taps rows[] = {{across, picture.size.height, {}}, {across, picture.size.height, picture.chroma_y}};
  const Taps columns[] = {{along, picture.size.width, {}}, {along, picture.size.width, picture.chroma_x}};
  const std::array<Mix, 3> mixes = to_rgb(picture);
  std::vector<float> blended(picture.size.width + 1);
  std::vector<float> sampled(3 * along.count);
  for (int64_t row = 0; row < across.count; ++row) {
    for (int i = 0; i < (picture.model == Picture::Model::Grey ? 1 : 3); ++i) {
      const auto sample = picture.bits > 8 ? sample_row<uint16_t> : sample_row<uint8_t>;
      sample(picture.planes[i], rows[std::min(i, 1)], row, columns[std::min(i, 1)], blended.data(),
             &sampled[i * along.count]);
    }
    for (int i = 0; i < 3; ++i)
      mix_row(mixes[i], sampled.data(), along.count, rgb + i * plane_stride + row * (transposed ? 1 : crop.size.width),
              transposed ? crop.size.width : 1);
  }
}

}  // namespace doppio::video
