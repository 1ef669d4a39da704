#include "doppio/ops/detection/keypoints.kernel.h"

#include "doppio/kernels/primitives.h"
#include "doppio/ops/detection/boxes.h"

namespace doppio::ops {
using namespace kernels;
namespace {

struct FindPeak {
  float* keypoints;
  const float *heatmaps, *boxes;
  int64_t per_box, side, box_pitch;
  bool softmax;

  /// Moves to the top of the quadratic that fits the pixels around the peak, and returns how much higher that is.
  DOPPIO_HD float refine(const float* map, int64_t peak, Point& shift) const {
    constexpr float kFlat = 1e-4F;
    constexpr float kFarthest = 1.5F;
    const auto mirrored = [&](int64_t at, int step) {
      return at + step < 0 || at + step >= side ? at - step : at + step;
    };
    const auto near = [&](int down, int right) {
      return map[mirrored(peak / side, down) * side + mirrored(peak % side, right)];
    };
    const Point slope{(near(0, 1) - near(0, -1)) / 2, (near(1, 0) - near(-1, 0)) / 2};
    const Point curve{near(0, -1) - 2 * near(0, 0) + near(0, 1), near(-1, 0) - 2 * near(0, 0) + near(1, 0)};
    const float twist = (near(1, 1) - near(1, -1) - near(-1, 1) + near(-1, -1)) / 4;
    const float determinant = curve.x * curve.y - twist * twist;
    if (std::abs(determinant) < kFlat) return 0;
    shift = {(twist * slope.y - curve.y * slope.x) / determinant, (twist * slope.x - curve.x * slope.y) / determinant};
    const float excess = at_least(at_least(std::abs(shift.x), std::abs(shift.y)) / kFarthest, 1);
    shift = {shift.x / excess, shift.y / excess};
    return slope.x * shift.x + slope.y * shift.y + (curve.x * shift.x * shift.x + curve.y * shift.y * shift.y) / 2 +
           twist * shift.x * shift.y;
  }

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t item) const {
    const float* const map = heatmaps + item * side * side;
    const auto pixels = static_cast<int32_t>(side * side);
    const float highest = team.max(pixels, [&](int64_t i) { return map[i]; });
    const auto from_end = [&](int64_t i) { return map[i] == highest ? pixels - static_cast<int32_t>(i) : 0; };
    const int64_t peak = (pixels - team.max(pixels, from_end)) % pixels;
    const float top = map[peak];
    const float probability =
        softmax ? 1 / team.sum(side * side, [&](int64_t i) { return kernels::exp(map[i] - top); }) : 0;
    team.once([&] {
      const auto box = load_box<UprightBox>(boxes + item / per_box * box_pitch);
      const auto place = [&](int axis, int64_t pixel, float shift) {
        return box.v[axis] +
               (static_cast<float>(pixel) + 0.5F + shift) * at_least(box.size(axis, 0), 1) / static_cast<float>(side);
      };
      Point shift{};
      float* const out = keypoints + item / per_box * 4 * per_box + item % per_box;
      out[2 * per_box] = top + refine(map, peak, shift);
      out[0] = place(0, peak % side, shift.x);
      out[per_box] = place(1, peak / side, shift.y);
      out[3 * per_box] = probability;
    });
  }
};

}  // namespace

template <class B>
void KeypointKernel::operator()(B on) const {
  const int64_t side = heatmaps.size(2);
  for_each_row(on, keypoints.count() / 4, side * side,
               FindPeak{keypoints.raw<float>(), heatmaps.raw<float>(), boxes.raw<float>(), heatmaps.size(1), side,
                        boxes.size(1), softmax});
}
template void KeypointKernel::operator()(Backend) const;

}  // namespace doppio::ops
