#include "doppio/ops/input/colours.kernel.h"

#include "doppio/base/integers.h"
#include "doppio/kernels/primitives.h"

namespace doppio::ops {

using namespace kernels;

namespace {

constexpr int64_t kRun = 2048;

struct MixRun {
  float* y;
  const uint8_t* pixels;
  const float* matrices;
  int64_t plane, runs;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t item) const {
    const int64_t clip = item / runs;
    const int64_t start = item % runs * kRun;
    const int64_t size = plane;
    const uint8_t* const in = pixels + 3 * clip * size + start;
    for (int64_t c = 3 * clip; c < 3 * clip + 3; ++c) {
      const float r = matrices[4 * c], g = matrices[4 * c + 1], b = matrices[4 * c + 2], shift = matrices[4 * c + 3];
      float* const out = y + c * size + start;
      team.each(size - start < kRun ? size - start : kRun, [&](int64_t i) {
        out[i] = r * static_cast<float>(in[i]) + g * static_cast<float>(in[size + i]) +
                 b * static_cast<float>(in[2 * size + i]) + shift;
      });
    }
  }
};

}  // namespace

template <class B>
void MixColoursKernel::operator()(B on) const {
  const int64_t plane = y.shape().from(2).product();
  const int64_t runs = ceil_div(plane, kRun);
  for_each_row(on, y.size(0) * runs, kRun,
               MixRun{y.raw<float>(), pixels.raw<uint8_t>(), matrices.raw<float>(), plane, runs});
}
template void MixColoursKernel::operator()(Backend) const;

}  // namespace doppio::ops
