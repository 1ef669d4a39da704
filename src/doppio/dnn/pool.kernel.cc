#include "doppio/dnn/pool.kernel.h"

#include "doppio/base/integers.h"
#include "doppio/dnn/geometry.h"
#include "doppio/dnn/problems.h"
#include "doppio/kernels/primitives.h"
#include "doppio/kernels/words.h"

namespace doppio::dnn {
using namespace kernels;
namespace {

/// A few neighbouring channels of one output pixel. A planar image is a batch of planes with one channel, and with
/// `Planes` above 1 so many of them share the search for a window.
template <class T, int Lanes, int Planes, class Index, bool Max>
struct PoolWindow {
  using Channels = Packet<T, Lanes>;
  Channels* y;
  const Channels* x;
  Pooling kind;
  Index packets, y_pitch, x_pitch, planes;
  Geometry<Index> geometry;

  DOPPIO_HD void operator()(int64_t item) const {
    const Index packet = static_cast<Index>(item) % packets;
    const Index pixel = static_cast<Index>(item) / packets;
    Index image = pixel;
    Index begin[3];
    Index size[3];
    for (int i = 2; i >= 0; --i) {
      const Slide<Index>& axis = geometry.axes[i];
      const Index start = axis.source(image % axis.out, 0);
      image /= axis.out;
      begin[i] = std::max<Index>(start, 0);
      size[i] = std::max<Index>(std::min(start + axis.kernel, axis.in) - begin[i], 0);
    }
    // The last planes overlap those before.
    if (Planes > 1) image = std::min<Index>(image * Planes, planes - Planes);
    const Index in_plane = geometry.pixel(1, 0, 0, 0);
    Wide<T> results[Planes][Lanes];
    for (auto& lanes : results) {
      for (Wide<T>& result : lanes) result = Max ? std::numeric_limits<Wide<T>>::lowest() : 0;
    }
    // One loop over the window, so that several loads are in flight however short its rows are.
    const Index count = size[0] * size[1] * size[2];
    const Index row_gap = geometry.width().in - size[2];
    const Index frame_gap = (geometry.height().in - size[1]) * geometry.width().in;
    constexpr int kInFlight = Planes > 1 ? 3 : Max || Lanes > 1 ? 9 : 25;
    Index at = geometry.pixel(image, begin[0], begin[1], begin[2]);
    const Index first = at;
    for (Index done = 0, h = 0, w = 0; done < count; done += kInFlight) {
      // Past the window's end the first pixel is loaded again, which a maximum does not mind.
      Channels values[kInFlight][Planes];
      for (int i = 0; i < kInFlight; ++i) {
        for (int plane = 0; plane < Planes; ++plane)
          values[i][plane] = x[((done + i < count ? at : first) + plane * in_plane) * x_pitch + packet];
        ++at;
        if (++w == size[2]) w = 0, at += row_gap, ++h;
        if (h == size[1]) h = 0, at += frame_gap;
      }
      for (int i = 0; i < kInFlight; ++i) {
        for (int k = 0; k < Planes * Lanes && (Max || done + i < count); ++k) {
          const Wide<T> value = widen(values[i][k / Lanes].lanes[k % Lanes]);
          Wide<T>& result = results[k / Lanes][k % Lanes];
          result = Max ? std::fmax(result, value) : result + value;
        }
      }
    }
    const auto divisor = static_cast<Wide<T>>(kind == Pooling::AverageWithPadding ? geometry.taps() : count);
    const Index out_plane = geometry.depth().out * geometry.height().out * geometry.width().out;
    const Index target = Planes > 1 ? image * out_plane + pixel % out_plane : pixel;
    for (int plane = 0; plane < Planes; ++plane) {
      Channels out;
      for (int lane = 0; lane < Lanes; ++lane)
        out.lanes[lane] = convert<T>(Max ? results[plane][lane] : results[plane][lane] / divisor);
      y[(target + plane * out_plane) * y_pitch + packet] = out;
    }
  }
};

/// A window that is a whole plane, whose pixels are `pitch` apart.
template <class T>
struct PoolPlane {
  T* y;
  const T* x;
  Pooling kind;
  int64_t size, channels, y_pitch, x_pitch;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t plane) const {
    const T* first = x + plane / channels * size * x_pitch + plane % channels;
    const auto reduce = [&](const auto& value) {
      return kind == Pooling::Max ? team.max(size, value) : team.sum(size, value) / static_cast<Wide<T>>(size);
    };
    const Wide<T> result = x_pitch == 1 ? reduce([&](int64_t i) { return widen(first[i]); })
                                        : reduce([&](int64_t i) { return widen(first[i * x_pitch]); });
    team.once([&] { y[plane / channels * y_pitch + plane % channels] = convert<T>(result); });
  }
};

}  // namespace

template <class B>
void PoolKernel::operator()(B on) const {
  constexpr int64_t kFillsAGpu = 16384;
  const auto pixels_of = [&](const View& image) {
    return planar ? Pixels{image.raw(), image.count(), 1, 1, 1} : *Pixels::of(image);
  };
  const Pixels in = pixels_of(x);
  const Pixels out = pixels_of(y);
  const bool whole_plane = window.kernel == x.shape().from(2) && y.shape().from(2).product() == 1 &&
                           window.pad_begin == Dims::filled(window.rank(), 0);
  const int64_t width = item_size(x.dtype());
  const int64_t word = common_word(
      {address_of(in.data), address_of(out.data), in.pitch * width, out.pitch * width, in.channels * width});
  const bool small = std::max({in.count * in.pitch, out.count * out.pitch, window.kernel.product()}) < INT32_MAX / 4 &&
                     std::ranges::max(window.stride + window.pad_begin) < INT16_MAX;

  dispatch(Floats{}, x.dtype(), [&]<class T>() {
    const int64_t size = window.kernel.product();
    if (whole_plane && (planar || y.count() < kFillsAGpu)) {
      return for_each_row(on, y.count(), size,
                          PoolPlane<T>{y.raw<T>(), x.raw<T>(), kind, size, in.channels, out.pitch, in.pitch});
    }
    const auto slide = [&]<int Lanes, class Index, int Planes = 1>() {
      const int64_t planes = y.size(0) * y.size(1);
      const int64_t items = Planes > 1 ? y.count() / planes * ceil_div(planes, Planes) : y.count() / Lanes;
      const auto packets = [](int64_t elements) { return static_cast<Index>(elements / Lanes); };
      const auto start = [&]<bool Max>() {
        for_each(on, items,
                 PoolWindow<T, Lanes, Planes, Index, Max>{y.raw<Packet<T, Lanes>>(),
                                                          x.raw<Packet<T, Lanes>>(),
                                                          kind,
                                                          packets(in.channels),
                                                          packets(out.pitch),
                                                          packets(in.pitch),
                                                          static_cast<Index>(planes),
                                                          {y, x, window}});
      };
      kind == Pooling::Max ? start.template operator()<true>() : start.template operator()<false>();
    };
    // On the CPU float32 has a kernel of its own, so only a GPU is worth more variants.
    if constexpr (std::is_same_v<B, Cuda>) {
      if (small && word == 16 && !whole_plane) return slide.template operator()<16 / sizeof(T), int32_t>();
      constexpr int kPlanes = 8;
      if (small && planar && y.size(0) * y.size(1) >= kPlanes && y.count() >= 4 * kPlanes * kFillsAGpu)
        return slide.template operator()<1, int32_t, kPlanes>();
      if (small) return slide.template operator()<1, int32_t>();
    }
    slide.template operator()<1, int64_t>();
  });
}
template void PoolKernel::operator()(Backend) const;

}  // namespace doppio::dnn
