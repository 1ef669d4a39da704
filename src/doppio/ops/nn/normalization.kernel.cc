#include "doppio/ops/nn/normalization.kernel.h"

#include "doppio/kernels/primitives.h"
#ifndef __CUDACC__
#include "doppio/ops/short_softmax.h"
#endif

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
      divide_by_sum(team, row);
    }
  }
  template <class Team>
  DOPPIO_HD void divide_by_sum(Team team, int64_t row) const {
    T* const out = y + row * width;
    const T share = 1 / team.sum(width, [&](int64_t i) { return out[i]; });
    team.each(width, [&](int64_t i) { out[i] *= share; });
  }
};

/// For a GPU's warp or part of one, which has registers enough to read a row once.
template <class T, int kLanes, int kEach>
struct SoftmaxInRegisters {
  T* y;
  const T* x;
  int64_t width;

  template <class Team>
  DOPPIO_HD void operator()(Team team, int64_t row) const {
    Wide<T> values[kEach];
    const auto for_own = [&](const auto& visit) {
      team.each(kLanes, [&](int64_t lane) {
#ifdef __CUDACC__
#pragma unroll
#endif
        for (int k = 0; k < kEach; ++k) {
          if (k * kLanes + lane < width) visit(values[k], row * width + k * kLanes + lane);
        }
      });
    };
    Wide<T> top = std::numeric_limits<Wide<T>>::lowest(), total = 0;
    for_own([&](Wide<T>& value, int64_t i) { value = widen(x[i]); });
    for_own([&](Wide<T>& value, int64_t) { top = Larger{}(top, value); });
    top = team.max(kLanes, [&](int64_t) { return top; });
    for_own([&](Wide<T>& value, int64_t) { total += value = kernels::exp(value - top); });
    const Wide<T> share = 1 / team.sum(kLanes, [&](int64_t) { return total; });
    for_own([&](Wide<T>& value, int64_t i) { y[i] = convert<T>(value * share); });
  }
};

struct AddSquare {
  float weight;
  DOPPIO_HD float operator()(float total, float x) const { return total + weight * x * x; }
};

struct DivideByPower {
  float exponent;
  DOPPIO_HD float operator()(float x, float base) const { return x * kernels::pow(base, -exponent); }
};

/// The exponent of the published nets needs no pow.
struct DivideByThreeQuarters {
  DOPPIO_HD float operator()(float x, float base) const {
    const float root = std::sqrt(base);
    return x / (root * std::sqrt(root));
  }
};

}  // namespace

template <class B>
void SoftmaxKernel::operator()(B on) const {
  dispatch(Floats{}, x.dtype(), [&]<class T>() {
    if constexpr (std::is_same_v<B, Cuda> && sizeof(T) <= sizeof(float)) {
      const auto in_registers = [&]<int kLanes, int kEach>() {
        for_each_row(on, x.size(0), kLanes, SoftmaxInRegisters<T, kLanes, kEach>{y.raw<T>(), x.raw<T>(), x.size(1)});
      };
      constexpr int64_t kFillsAGpu = 2048;
      if (x.size(1) <= 16) return in_registers.template operator()<2, 8>();
      if (x.size(1) <= 64) return in_registers.template operator()<8, 8>();
      if (x.size(1) <= 256) return in_registers.template operator()<32, 8>();
      if (x.size(1) <= 1024 && x.size(0) >= kFillsAGpu) return in_registers.template operator()<32, 32>();
    }
    constexpr bool kTwice = is_half<T> || std::is_same_v<B, Cuda>;
    const SoftmaxRow<T, kTwice> body{y.raw<T>(), x.raw<T>(), x.size(1)};
#ifndef __CUDACC__
    if constexpr (!kTwice) {
      if (body.width < kShortRow)
        return exponentiate_short_rows(body.y, body.x, x.size(0), body.width,
                                       [body](auto team, int64_t row, T) { body.divide_by_sum(team, row); });
    }
#endif
    for_each_row(on, x.size(0), x.size(1), body);
  });
}
template void SoftmaxKernel::operator()(Backend) const;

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
    beta == 0.75F ? map<T, T, float>(on, DivideByThreeQuarters{}, y, x, scale)
                  : map<T, T, float>(on, DivideByPower{beta}, y, x, scale);
  });
}
template void LocalResponse::operator()(Backend) const;

}  // namespace doppio::ops
