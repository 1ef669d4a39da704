// Kernels that slide a window over each channel by itself: depthwise convolution, and pooling.
#include <limits>
#include <vector>

#include "doppio/base/parallel.h"
#include "doppio/dnn/cpu/layers.h"
#include "doppio/dnn/geometry.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/dnn/cpu/windows.cc"
#include <hwy/foreach_target.h>

#include "doppio/dnn/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::dnn::cpu::HWY_NAMESPACE {
namespace {

/// An input pixel under a window, or the first pixel of a line under it.
struct Tap {
  const float* pixel;
  int64_t index;
};

class Sliding {
 public:
  Sliding(const View& y, const View& x, const Window& window)
      : geometry(y, x, window), in(*Pixels::of(x)), out(*Pixels::of(y)) {}

  /// Calls `body(row, lines, taps)` for each row of the result, with the input lines under it and room for taps.
  template <class Body>
  void for_each_row(const Body& body) const {
    constexpr int64_t kWorkPerThread = 50'000;
    const Slide<int64_t>& depth = geometry.depth();
    const Slide<int64_t>& height = geometry.height();
    const int64_t work = geometry.width().out * out.channels * std::min(geometry.taps(), kWorkPerThread);
    parallel_for(out.count / geometry.width().out, kWorkPerThread / work + 1, [&](int64_t begin, int64_t end) {
      thread_local std::vector<Tap> lines;
      thread_local std::vector<Tap> taps;
      for (int64_t row = begin; row < end; ++row) {
        const int64_t frame = row / height.out;
        lines.clear();
        for_each_tap(depth, frame % depth.out, [&](int64_t i, int64_t d) {
          for_each_tap(height, row % height.out, [&](int64_t j, int64_t h) {
            lines.push_back({in.row<float>(geometry.pixel(frame / depth.out, d, h, 0)), i * height.kernel + j});
          });
        });
        body(out.row<float>(row * geometry.width().out), lines, taps);
      }
    });
  }

  /// Calls `body.operator()<Count>(position, shift)` for each group of a row's pixels. Each has `taps`, `shift` floats
  /// further on for the first and `step()` more for each other.
  template <class Body>
  HWY_INLINE void for_each_group(const std::vector<Tap>& lines, std::vector<Tap>& taps, const Body& body) const {
    constexpr int kGroup = 4;
    const Slide<int64_t> width = geometry.width();
    const auto are_inside = [&](int64_t first, int64_t last) {
      return last < width.out && width.source(first, 0) >= 0 && width.source(last, width.kernel - 1) < width.in;
    };
    for (int64_t w = 0; w < width.out;) {
      find_taps(taps, lines, w);
      const int64_t found = w;
      for (; are_inside(found, w + kGroup - 1); w += kGroup) body.template operator()<kGroup>(w, (w - found) * step());
      for (; w == found || are_inside(found, w); ++w) body.template operator()<1>(w, (w - found) * step());
    }
  }
  int64_t step() const { return geometry.width().stride * in.pitch; }

  Geometry<int64_t> geometry;
  Pixels in;
  Pixels out;

 private:
  void find_taps(std::vector<Tap>& taps, const std::vector<Tap>& lines, int64_t position) const {
    const Slide<int64_t>& width = geometry.width();
    taps.clear();
    for (const Tap& line : lines) {
      for_each_tap(width, position, [&](int64_t i, int64_t w) {
        taps.push_back({line.pixel + w * in.pitch, line.index * width.kernel + i});
      });
    }
  }

  /// Calls `body(tap, source)` for those outside the padding.
  template <class Body>
  static void for_each_tap(const Slide<int64_t>& axis, int64_t position, const Body& body) {
    const int64_t start = axis.source(position, 0);
    int64_t tap = start >= 0 ? 0 : (axis.dilation - 1 - start) / axis.dilation;
    for (; tap < axis.kernel && axis.source(position, tap) < axis.in; ++tap) body(tap, axis.source(position, tap));
  }
};

class Depthwise : Sliding {
 public:
  explicit Depthwise(const Convolution& problem)
      : Sliding(problem.y, problem.x, problem.window),
        weights_(problem.weights.raw<float>()),
        bias_(problem.epilogue.bias ? problem.epilogue.bias->raw<float>() : nullptr),
        relu_(problem.epilogue.relu) {}

  void run() const {
    const Slide<int64_t>& width = geometry.width();
    const bool in_strips = width.kernel == 3 && width.dilation == 1 && width.stride <= 2 && width.pad <= 1 &&
                           width.source(width.out - 1, 1) < width.in && width.out >= kStrip;
    for_each_row([&](float* row, const std::vector<Tap>& lines, std::vector<Tap>& taps) HWY_ATTR {
      if (in_strips) return width.stride == 1 ? run_strips<1>(row, lines) : run_strips<2>(row, lines);
      for_each_group(lines, taps, [&]<int Count>(int64_t w, int64_t shift) HWY_ATTR {
        run_group<Count>(row + w * out.pitch, taps, shift);
      });
    });
  }

 private:
  static constexpr int kStrip = 7;

  template <class D>
  hn::Vec<D> bias(D d, int64_t channel) const {
    return bias_ != nullptr ? hn::LoadU(d, bias_ + channel) : hn::Zero(d);
  }

  template <int Count>
  void run_group(float* to, const std::vector<Tap>& taps, int64_t shift) const {
    for_each_vector(out.channels, [&](auto d, int64_t c) HWY_ATTR {
      hn::Vec<decltype(d)> sums[Count];
      for (auto& sum : sums) sum = bias(d, c);
      for (const auto [pixel, index] : taps) {
        const auto weight = hn::LoadU(d, weights_ + index * out.channels + c);
        for (int i = 0; i < Count; ++i)
          sums[i] = hn::MulAdd(hn::LoadU(d, pixel + shift + i * step() + c), weight, sums[i]);
      }
      for (int i = 0; i < Count; ++i) hn::StoreU(rectified_if(relu_, d, sums[i]), d, to + i * out.pitch + c);
    });
  }

  /// Neighbouring pixels share their loads. Only a strip's first and last column can be padding.
  template <int Stride>
  void run_strips(float* row, const std::vector<Tap>& lines) const {
    constexpr int kColumns = (kStrip - 1) * Stride + 3;
    const Slide<int64_t> width = geometry.width();
    const int64_t channels = out.channels;
    const int64_t in_pitch = in.pitch;
    const int64_t out_pitch = out.pitch;
    const bool relu = relu_;
    for (int64_t next = 0; next < width.out; next += kStrip) {
      const int64_t first = std::min(next, width.out - kStrip);
      const int64_t start = width.source(first, 0);
      const bool has_first = start >= 0;
      const bool has_last = start + kColumns <= width.in;
      for_each_vector(channels, [&](auto d, int64_t c) HWY_ATTR {
        hn::Vec<decltype(d)> sums[kStrip];
        for (auto& sum : sums) sum = bias(d, c);
        for (const auto [line, index] : lines) {
          hn::Vec<decltype(d)> weights[3];
          for (int tap = 0; tap < 3; ++tap) weights[tap] = hn::LoadU(d, weights_ + (index * 3 + tap) * channels + c);
          const float* pixel = line + start * in_pitch + c;
#pragma GCC unroll 16
          for (int column = 0; column < kColumns; ++column, pixel += in_pitch) {
            if ((column == 0 && !has_first) || (column == kColumns - 1 && !has_last)) continue;
            const auto value = hn::LoadU(d, pixel);
#pragma GCC unroll 8
            for (int i = 0; i < kStrip; ++i) {
              const int tap = column - i * Stride;
              if (tap >= 0 && tap < 3) sums[i] = hn::MulAdd(value, weights[tap], sums[i]);
            }
          }
        }
        float* to = row + first * out_pitch + c;
        for (int i = 0; i < kStrip; ++i, to += out_pitch) hn::StoreU(rectified_if(relu, d, sums[i]), d, to);
      });
    }
  }

  const float* weights_;
  const float* bias_;
  bool relu_;
};

}  // namespace

void convolve_depthwise(const Convolution& problem) { Depthwise(problem).run(); }

void pool(Pooling kind, const View& y, const View& x, const Window& window) {
  const Sliding sliding(y, x, window);
  const int64_t step = sliding.step();
  sliding.for_each_row([&](float* row, const std::vector<Tap>& lines, std::vector<Tap>& taps) HWY_ATTR {
    sliding.for_each_group(lines, taps, [&]<int Count>(int64_t w, int64_t shift) HWY_ATTR {
      const int64_t count = kind == Pooling::AverageWithPadding ? sliding.geometry.taps() : std::ssize(taps);
      for_each_vector(sliding.out.channels, [&](auto d, int64_t c) HWY_ATTR {
        hn::Vec<decltype(d)> results[Count];
        const auto fold = [&](float start, const auto& combine) HWY_ATTR {
          for (auto& result : results) result = hn::Set(d, start);
          for (const Tap& tap : taps) {
            for (int i = 0; i < Count; ++i)
              results[i] = combine(hn::LoadU(d, tap.pixel + shift + i * step + c), results[i]);
          }
        };
        if (kind == Pooling::Max) {
          // On x86 Max gives its second operand if the first is NaN.
          fold(std::numeric_limits<float>::lowest(), [](auto a, auto b) HWY_ATTR { return hn::Max(a, b); });
        } else {
          fold(0, [](auto a, auto b) HWY_ATTR { return a + b; });
          for (auto& result : results) result /= hn::Set(d, static_cast<float>(count));
        }
        for (int i = 0; i < Count; ++i) hn::StoreU(results[i], d, row + (w + i) * sliding.out.pitch + c);
      });
    });
  });
}

}  // namespace doppio::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::dnn::cpu {

HWY_EXPORT(convolve_depthwise);
HWY_EXPORT(pool);

void convolve_depthwise(const Convolution& problem) { HWY_DYNAMIC_DISPATCH(convolve_depthwise)(problem); }
void pool(Pooling kind, const View& y, const View& x, const Window& window) {
  HWY_DYNAMIC_DISPATCH(pool)(kind, y, x, window);
}

}  // namespace doppio::dnn::cpu
#endif
