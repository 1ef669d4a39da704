// Helpers for code that Highway compiles once per instruction set. So is this file, which the guard allows.
#if defined(DOPPIO_VECTORS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_VECTORS_INL
#undef DOPPIO_VECTORS_INL
#else
#define DOPPIO_VECTORS_INL
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace doppio::dnn::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
inline constexpr int64_t kLanes = hn::MaxLanes(Floats());

/// NaN stays NaN, which Max does not promise.
template <class D>
HWY_INLINE hn::Vec<D> rectified_if(bool relu, D d, hn::Vec<D> x) {
  return relu ? hn::IfThenZeroElse(hn::Lt(x, hn::Zero(d)), x) : x;
}

/// Covers [0, count) with calls of `body(tag, first)`. The last vector may overlap the one before.
template <class Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  const auto cover = [&](auto d) HWY_ATTR {
    constexpr int64_t kWidth = hn::MaxLanes(decltype(d)());
    for (int64_t i = 0; i < count; i += kWidth) body(d, HWY_MIN(i, count - kWidth));
  };
  if (count >= kLanes) return cover(Floats());
  count >= 4 ? cover(hn::CappedTag<float, 4>()) : cover(hn::CappedTag<float, 1>());
}

}  // namespace doppio::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
