#include "doppio/ops/segments/row_sums.h"

#include "doppio/base/integers.h"
#include "doppio/ops/segments/quantized.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/ops/segments/cpu/row_sums.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Each pass over the rows takes `Count` vectors. The last vector and the last pass may overlap those before.
template <class T, class D, int Count>
void sum_rows(float* out, int64_t width, const NamedRows<T>& given, int64_t begin, int64_t end, const float* weights,
              float share) {
  constexpr D d;
  constexpr int64_t kLanes = hn::MaxLanes(d), kPass = Count * kLanes;
  const NamedRows<T> rows = given;
  for (int64_t done = 0; done < width; done += kPass) {
    const int64_t first = std::min(done, round_up(width, kLanes) - kPass);
    const int64_t last = std::min(kPass, width - first) - kLanes;
    const int64_t wanted = last + kLanes + rows.pitch - width;
    const auto place = [&](int v) { return v < Count - 1 ? v * kLanes : last; };
    hn::Vec<D> totals[Count];
#pragma GCC unroll 16
    for (auto& total : totals) total = hn::Zero(d);
    for (int64_t item = begin; item < end; ++item) {
      rows.prefetch_after(item, first, wanted);
      const T* const values = rows[item] + first;
      const float weight = weights != nullptr ? weights[item] : 1;
      if constexpr (std::is_same_v<T, float>) {
#pragma GCC unroll 16
        for (int v = 0; v < Count; ++v) totals[v] += hn::Set(d, weight) * hn::LoadU(d, values + place(v));
      } else {
        const Quantization line = Quantization::of(values - first + width).times(weight);
#pragma GCC unroll 16
        for (int v = 0; v < Count; ++v) {
          const auto bytes = hn::PromoteTo(hn::Rebind<int32_t, D>(), hn::LoadU(hn::Rebind<T, D>(), values + place(v)));
          totals[v] += hn::ConvertTo(d, bytes) * hn::Set(d, line.scale) + hn::Set(d, line.lowest);
        }
      }
    }
#pragma GCC unroll 16
    for (int v = 0; v < Count; ++v) hn::StoreU(totals[v] * hn::Set(d, share), d, out + first + place(v));
  }
}

template <class T, class D, int Most>
RowSum<T> taking(int64_t vectors) {
  if constexpr (Most > 1) {
    if (vectors < Most) return taking<T, D, Most - 1>(vectors);
  }
  return sum_rows<T, D, Most>;
}

template <class T>
RowSum<T> row_sum_for(int64_t width) {
  constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<float>());
  constexpr int kRegisters = kLanes == 16 ? 16 : 8;
  const int64_t vectors = ceil_div(width, kLanes);
  if (width >= kLanes)
    return taking<T, hn::ScalableTag<float>, kRegisters>(ceil_div(vectors, ceil_div(vectors, kRegisters)));
  return width >= 4 ? taking<T, hn::CappedTag<float, 4>, 4>(ceil_div(width, 4))
                    : taking<T, hn::CappedTag<float, 1>, 3>(width);
}

}  // namespace

RowSum<float> sum_of_floats(int64_t width) { return row_sum_for<float>(width); }
RowSum<uint8_t> sum_of_bytes(int64_t width) { return row_sum_for<uint8_t>(width); }

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(sum_of_floats);
HWY_EXPORT(sum_of_bytes);

template <>
RowSum<float> row_sum_for(int64_t width) {
  return HWY_DYNAMIC_DISPATCH(sum_of_floats)(width);
}

template <>
RowSum<uint8_t> row_sum_for(int64_t width) {
  return HWY_DYNAMIC_DISPATCH(sum_of_bytes)(width);
}

}  // namespace doppio::ops
#endif
