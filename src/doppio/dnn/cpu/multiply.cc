#include "doppio/dnn/cpu/multiply.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/dnn/cpu/multiply.cc"
#include <hwy/foreach_target.h>

#include "doppio/dnn/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::dnn::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kPanel = 2 * kLanes;
/// The sums fill three quarters of the registers.
constexpr int kStrip = HWY_TARGET <= HWY_AVX3 ? 12 : 6;
constexpr int64_t kUnroll = 4;
constexpr int64_t kFloatsAhead = kLanes == 16 ? 32 : 16;

template <int Height, int Vectors>
HWY_INLINE void multiply_strip(const PanelProduct& product, int64_t row, const float*& ahead) {
  const Floats d;
  Vector sums[Height][Vectors];
  const float* a[Height];
#pragma GCC unroll 12
  for (int r = 0; r < Height; ++r) {
    a[r] = product.a[row + r];
    for (int v = 0; v < Vectors; ++v) sums[r][v] = hn::Zero(d);
  }
  const float* panel = product.panel;
  const auto step = [&](int64_t k) __attribute__((always_inline)) {
    Vector b[Vectors];
    for (int v = 0; v < Vectors; ++v) b[v] = hn::LoadU(d, panel + v * kLanes);
    panel += kPanel;
#pragma GCC unroll 12
    for (int r = 0; r < Height; ++r) {
      const Vector factor = hn::Set(d, a[r][k]);
      for (int v = 0; v < Vectors; ++v) sums[r][v] = hn::MulAdd(factor, b[v], sums[r][v]);
    }
  };
  const int64_t depth = product.depth;
  const int64_t advance = ahead < product.ahead_end ? kFloatsAhead : 0;
  int64_t k = 0;
  for (; k + kUnroll <= depth; k += kUnroll, ahead += advance) {
    for (int64_t line = 0; line < kFloatsAhead; line += 16) __builtin_prefetch(ahead + line, 0, 2);
#pragma GCC unroll 4
    for (int64_t u = 0; u < kUnroll; ++u) step(k + u);
  }
  for (; k < depth; ++k) step(k);

  const auto each = [&](const auto& body) __attribute__((always_inline)) {
#pragma GCC unroll 12
    for (int r = 0; r < Height; ++r) {
      for (int v = 0; v < Vectors; ++v) body(sums[r][v], r, v * kLanes);
    }
  };
  if (const Rows<const float> addend = product.addend.from(row, 0); addend.data != nullptr)
    each([&](Vector& sum, int r, int64_t column) { sum = hn::Add(sum, hn::LoadU(d, addend[r] + column)); });
  if (const float* bias = product.bias; bias != nullptr)
    each([&](Vector& sum, int, int64_t column) { sum = hn::Add(sum, hn::LoadU(d, bias + column)); });
  if (product.relu) each([&](Vector& sum, int, int64_t) { sum = rectified_if(true, d, sum); });
  const Rows<float> out = product.out.from(row, 0);
  each([&](Vector& sum, int r, int64_t column) { hn::StoreU(sum, d, out[r] + column); });
}

/// Multiplies the rows from `row` on, of which there are no more than `Height` unless that is a whole strip.
template <int Height, int Vectors>
HWY_NOINLINE void multiply_rows(const PanelProduct& product, int64_t row, int64_t end, const float* ahead) {
  for (; row + Height <= end; row += Height) multiply_strip<Height, Vectors>(product, row, ahead);
  constexpr int kLower = Height > 8 ? 8 : Height > 6 ? 6 : Height - 1;
  if constexpr (Height > 1) {
    if (row < end) multiply_rows<kLower, Vectors>(product, row, end, ahead);
  }
}

template <int Vectors>
void multiply_panel(const PanelProduct& product) {
  const float* const ahead = product.ahead != nullptr ? product.ahead : product.panel;
  // A strip of one or two rows waits for its own sums, so it takes some from the one before.
  const int64_t rest = product.rows % kStrip;
  const int64_t last = product.rows > kStrip && (rest == 1 || rest == 2) ? 4 : 0;
  multiply_rows<kStrip, Vectors>(product, 0, product.rows - last, ahead);
  if (last > 0) multiply_rows<4, Vectors>(product, product.rows - last, product.rows, product.panel);
}

}  // namespace

void multiply(const PanelProduct& product) {
  product.columns > kLanes ? multiply_panel<2>(product) : multiply_panel<1>(product);
}
int64_t panel_width() { return kPanel; }
int64_t strip_height() { return kStrip; }

}  // namespace doppio::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::dnn::cpu {

HWY_EXPORT(multiply);
HWY_EXPORT(panel_width);
HWY_EXPORT(strip_height);

void multiply(const PanelProduct& product) { HWY_DYNAMIC_DISPATCH(multiply)(product); }
int64_t panel_width() { return HWY_DYNAMIC_DISPATCH(panel_width)(); }
int64_t strip_height() { return HWY_DYNAMIC_DISPATCH(strip_height)(); }

}  // namespace doppio::dnn::cpu
#endif
