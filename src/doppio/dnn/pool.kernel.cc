#include "doppio/dnn/pool.kernel.h"

#include "doppio/kernels/primitives.h"

namespace doppio::dnn {

using namespace kernels;

namespace {

struct PoolAxis {
  int64_t in = 1, out = 1, kernel = 1, stride = 1, pad = 0;
};

/// One output of an image laid out as (outer, depth, height, width, inner), with the channels outer or inner.
template <class T>
struct PoolWindow {
  T* y;
  const T* x;
  Pooling kind;
  int64_t inner;
  PoolAxis axes[3];

  DOPPIO_HD void operator()(int64_t index) const {
    int64_t rest = index / inner;
    int64_t begin[3];
    int64_t end[3];
    int64_t count = 1;
    for (int i = 2; i >= 0; --i) {
      const int64_t start = rest % axes[i].out * axes[i].stride - axes[i].pad;
      rest /= axes[i].out;
      begin[i] = std::max<int64_t>(start, 0);
      end[i] = std::max(begin[i], std::min(start + axes[i].kernel, axes[i].in));
      count *= kind == Pooling::AverageWithPadding ? axes[i].kernel : end[i] - begin[i];
    }
    const bool is_max = kind == Pooling::Max;
    Wide<T> result = is_max ? std::numeric_limits<Wide<T>>::lowest() : 0;
    for (int64_t d = begin[0]; d < end[0]; ++d) {
      for (int64_t h = begin[1]; h < end[1]; ++h) {
        const T* row = x + ((rest * axes[0].in + d) * axes[1].in + h) * axes[2].in * inner + index % inner;
        for (int64_t w = begin[2]; w < end[2]; ++w) {
          const Wide<T> value = widen(row[w * inner]);
          result = is_max ? Larger{}(result, value) : result + value;
        }
      }
    }
    y[index] = convert<T>(is_max ? result : result / static_cast<Wide<T>>(count));
  }
};

/// A window that is a whole contiguous plane.
template <class T>
struct PoolPlane {
  T* y;
  const T* x;
  Pooling kind;
  int64_t size;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t plane) const {
    const auto value = [&](int64_t i) { return widen(x[plane * size + i]); };
    const Wide<T> result =
        kind == Pooling::Max ? team.max(size, value) : team.sum(size, value) / static_cast<Wide<T>>(size);
    team.once([&] { y[plane] = convert<T>(result); });
  }
};

}  // namespace

template <class B>
void PoolKernel::operator()(B on) const {
  const bool planar = x.is_contiguous() && y.is_contiguous();
  const bool whole_plane = planar && window.kernel == x.shape().from(2) && y.shape().from(2).product() == 1 &&
                           window.pad_begin == Dims::filled(window.rank(), 0);
  dispatch(Floats{}, x.dtype(), [&]<class T>() {
    const int64_t size = window.kernel.product();
    if (whole_plane) return for_each_row(on, y.count(), size, PoolPlane<T>{y.raw<T>(), x.raw<T>(), kind, size});
    PoolWindow<T> body{y.raw<T>(), x.raw<T>(), kind, planar ? 1 : x.size(1), {}};
    for (int i = 0; i < window.rank(); ++i) {
      body.axes[3 - window.rank() + i] = {x.size(i + 2), y.size(i + 2), window.kernel[i], window.stride[i],
                                          window.pad_begin[i]};
    }
    for_each(on, y.count(), body);
  });
}
template void PoolKernel::operator()(Backend) const;

}  // namespace doppio::dnn
