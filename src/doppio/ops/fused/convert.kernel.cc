#include "doppio/ops/fused/convert.kernel.h"

#include "doppio/kernels/primitives.h"

namespace doppio::ops {
using namespace kernels;
namespace {

template <class To, class From>
struct MovePixel {
  To* y;
  const From* x;
  uint32_t plane, channels, pitch, step;

  DOPPIO_HD void operator()(int64_t item) const {
    const auto pixel = static_cast<uint32_t>(item);
    const From* first = x + pixel + int64_t{pixel / plane} * (channels - 1) * plane;
    From values[InterleavePlanes::kMostChannels] = {};
    for (uint32_t c = 0; c < InterleavePlanes::kMostChannels; ++c) {
      if (c < channels) values[c] = first[c * plane];
    }
    for (uint32_t c = 0; c < InterleavePlanes::kMostChannels; ++c) {
      if (c < channels) y[item * pitch + c * step] = convert<To>(values[c]);
    }
  }
};

}  // namespace

template <class B>
void InterleavePlanes::operator()(B on) const {
  const dnn::Pixels pixels = *dnn::Pixels::of(y);
  const auto move = [&]<class To, class From>() {
    const auto narrow = [](int64_t value) { return static_cast<uint32_t>(value); };
    for_each(on, pixels.count,
             MovePixel<To, From>{y.raw<To>(), x.raw<From>(), narrow(pixels.count / x.size(0)), narrow(pixels.channels),
                                 narrow(pixels.pitch), narrow(pixels.step)});
  };
  dispatch(dnn::ProductTypes{}, y.dtype(), [&]<class T>() {
    x.dtype() == y.dtype() ? move.template operator()<T, T>() : move.template operator()<T, float>();
  });
}
template void InterleavePlanes::operator()(Backend) const;

}  // namespace doppio::ops
