#include "doppio/ops/nn/normalization.kernel.h"

#include "doppio/ops/reduce.h"

namespace doppio::ops {

using namespace kernels;

namespace {

using NarrowFloats = Types<float, Float16, BFloat16>;

/// With `Twice`, the exponentials are computed again instead of being stored.
template <class T, bool Twice>
struct SoftmaxRow {
  T* y;
  const T* x;
  int64_t width;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t row) const {
    const T* in = x + row * width;
    T* out = y + row * width;
    const Wide<T> top = team.max(width, [&](int64_t i) { return widen(in[i]); });
    const auto weight = [&](int64_t i) { return kernels::exp(widen(in[i]) - top); };
    if constexpr (Twice) {
      const Wide<T> share = 1 / team.sum(width, weight);
      team.each(width, [&](int64_t i) { out[i] = convert<T>(weight(i) * share); });
    } else {
      team.each(width, [&](int64_t i) { out[i] = weight(i); });
      const T share = 1 / team.sum(width, [&](int64_t i) { return out[i]; });
      team.each(width, [&](int64_t i) { out[i] *= share; });
    }
  }
};

struct MomentsFromSum {
  float *mean, *variance;
  const float *sum, *square_sum;
  float count;

  DOPPIO_HD void operator()(int64_t i) const {
    mean[i] = sum[i] / count;
    variance[i] = square_sum[i] / count - mean[i] * mean[i];
  }
};

struct InverseRoot {
  float epsilon;
  DOPPIO_HD float operator()(float variance) const { return 1 / std::sqrt(variance + epsilon); }
};

struct ChannelFactors {
  float *gain, *offset;
  const float *mean, *variance, *scale, *bias;
  float epsilon;

  DOPPIO_HD void operator()(int64_t i) const {
    gain[i] = scale[i] * InverseRoot{epsilon}(variance[i]);
    offset[i] = bias[i] - gain[i] * mean[i];
  }
};

struct MultiplyAdd {
  DOPPIO_HD float operator()(float x, float gain, float offset) const { return x * gain + offset; }
};

struct WeightedPair {
  float a, b;
  DOPPIO_HD float operator()(float first, float second) const { return a * first + b * second; }
};

struct AddSquare {
  float weight;
  DOPPIO_HD float operator()(float total, float x) const { return total + weight * x * x; }
};

struct DivideByPower {
  float exponent;
  DOPPIO_HD float operator()(float x, float base) const { return x * kernels::pow(base, -exponent); }
};

}  // namespace

template <class B>
void SoftmaxKernel::operator()(B on) const {
  dispatch(Floats{}, x.dtype(), [&]<class T>() {
    constexpr bool kTwice = is_half<T> || std::is_same_v<B, Cuda>;
    for_each_row(on, x.size(0), team_width(on, x.size(0), x.size(1)),
                 SoftmaxRow<T, kTwice>{y.raw<T>(), x.raw<T>(), x.size(1)});
  });
}
template void SoftmaxKernel::operator()(Backend) const;

template <class B>
void MomentsFromSums::operator()(B on) const {
  for_each(on, mean.count(),
           MomentsFromSum{mean.raw<float>(), variance.raw<float>(), sum.raw<float>(), square_sum.raw<float>(),
                          static_cast<float>(count)});
}
template void MomentsFromSums::operator()(Backend) const;

template <class B>
void NormalizeChannels::operator()(B on) const {
  const View gain = factors.select(0, 0);
  const View offset = factors.select(0, 1);
  for_each(on, gain.count(),
           ChannelFactors{gain.raw<float>(), offset.raw<float>(), mean.raw<float>(), variance.raw<float>(),
                          scale.raw<float>(), bias.raw<float>(), epsilon});
  dispatch(NarrowFloats{}, x.dtype(),
           [&]<class T>() { map<T, T, float, float>(on, MultiplyAdd{}, y, x, gain, offset); });
}
template void NormalizeChannels::operator()(Backend) const;

template <class B>
void Blend::operator()(B on) const {
  map<float, float, float>(on, WeightedPair{a, b}, y, first, second);
}
template void Blend::operator()(Backend) const;

template <class B>
void InverseDeviation::operator()(B on) const {
  map<float, float>(on, InverseRoot{epsilon}, values, values);
}
template void InverseDeviation::operator()(Backend) const;

template <class B>
void LocalResponse::operator()(B on) const {
  const int64_t channels = x.size(1);
  const int64_t reach = std::min(size / 2, channels - 1);
  fill(on, scale, std::bit_cast<uint32_t>(bias));
  dispatch(NarrowFloats{}, x.dtype(), [&]<class T>() {
    for (int64_t shift = -reach; shift <= reach; ++shift) {
      const int64_t count = channels - std::abs(shift);
      const View totals = scale.slice(1, std::max<int64_t>(-shift, 0), count);
      map<float, float, T>(on, AddSquare{alpha / static_cast<float>(size)}, totals, totals,
                           x.slice(1, std::max<int64_t>(shift, 0), count));
    }
    map<T, T, float>(on, DivideByPower{beta}, y, x, scale);
  });
}
template void LocalResponse::operator()(Backend) const;

}  // namespace doppio::ops
