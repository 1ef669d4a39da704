#include "doppio/dnn/channels.kernel.h"
#include "doppio/dnn/cuda/module.h"
#include "doppio/dnn/cuda/narrow.h"
#include "doppio/dnn/cuda/overlap.cuh"
#include "doppio/dnn/cuda/packets.cuh"
#include "doppio/dnn/geometry.h"
#include "doppio/dnn/weight_forms.h"
#include "doppio/kernels/cuda/divisor.h"
#include "doppio/kernels/math.h"

namespace doppio::dnn {
namespace {

using kernels::Divisor;
using kernels::Packet;

constexpr int kThreads = 128;

/// Distances count packets of channels.
struct Parameters {
  void* y;
  const void *x, *weights, *bias;
  Geometry<int> geometry;
  Divisor packets, across, down, frames;
  int items, x_pitch, y_pitch;
  bool relu;
};

/// A thread computes one packet of channels for `Down` by `Across` pixels. With a `Stride`, the window is 3 x 3 and
/// the pixels share their loads. Without, it may be anything.
template <class T, int Lanes, int Down, int Across, int Stride>
__global__ void __launch_bounds__(kThreads) depthwise(const __grid_constant__ Parameters p) {
  using Channels = Packet<T, Lanes>;
  using Floats = Packet<float, Lanes>;
  uint32_t image = blockIdx.x * kThreads + threadIdx.x;
  const bool idle = image >= p.items;
  const int packet = p.packets.divide(image);
  const int left = p.across.divide(image) * Across;
  const int top = p.down.divide(image) * Down;
  const int frame = image;
  const Slide<int>& height = p.geometry.height();
  const Slide<int>& width = p.geometry.width();
  const auto* x = static_cast<const Channels*>(p.x);
  const auto* weights = static_cast<const Channels*>(p.weights);
  const int packets = p.packets.value();
  wait_for_earlier_kernels();
  if (idle) return;

  const Floats bias = widened(static_cast<const Channels*>(p.bias) + packet, p.bias != nullptr);
  Floats sums[Down * Across];
#pragma unroll
  for (Floats& sum : sums) sum = bias;
  const auto add = [&](Floats& sum, const Floats& value, const Floats& weight) {
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane)
      sum.lanes[lane] = fmaf(value.lanes[lane], weight.lanes[lane], sum.lanes[lane]);
  };
  if constexpr (Stride > 0) {
    Floats taps[9];
#pragma unroll
    for (int tap = 0; tap < 9; ++tap)
      taps[tap] = widened(weights + static_cast<uint32_t>(tap * packets + packet), true);
    const int first_h = top * Stride - height.pad;
    const int first_w = left * Stride - width.pad;
    const uint32_t corner = p.geometry.pixel(0, frame, first_h, first_w) * p.x_pitch + packet;
#pragma unroll
    for (int i = 0; i < (Down - 1) * Stride + 3; ++i) {
#pragma unroll
      for (int j = 0; j < (Across - 1) * Stride + 3; ++j) {
        const Floats value = widened(x + (corner + (i * width.in + j) * p.x_pitch),
                                     height.holds(first_h + i) && width.holds(first_w + j));
#pragma unroll
        for (int s = 0; s < Down * Across; ++s) {
          const int row = i - s / Across * Stride;
          const int column = j - s % Across * Stride;
          if (row >= 0 && row < 3 && column >= 0 && column < 3) add(sums[s], value, taps[row * 3 + column]);
        }
      }
    }
  } else {
    const Slide<int>& depth = p.geometry.depth();
    const int d = p.frames.divide(image);
    for (int i = 0, tap = 0; i < depth.kernel; ++i) {
      for (int j = 0; j < height.kernel; ++j) {
        for (int k = 0; k < width.kernel; ++k, ++tap) {
          const Floats weight = widened(weights + tap * packets + packet, true);
#pragma unroll
          for (int s = 0; s < Down * Across; ++s) {
            const int from[] = {depth.source(d, i), height.source(top + s / Across, j),
                                width.source(left + s % Across, k)};
            const bool inside = depth.holds(from[0]) && height.holds(from[1]) && width.holds(from[2]);
            add(sums[s], widened(x + p.geometry.pixel(image, from[0], from[1], from[2]) * p.x_pitch + packet, inside),
                weight);
          }
        }
      }
    }
  }
#pragma unroll
  for (int s = 0; s < Down * Across; ++s) {
    const int h = top + s / Across;
    const int w = left + s % Across;
    const uint32_t place = ((frame * height.out + h) * width.out + w) * p.y_pitch + packet;
    if (h < height.out && w < width.out) static_cast<Channels*>(p.y)[place] = rounded<T>(sums[s].lanes, p.relu);
  }
}

struct Depthwise {
  void (*kernel)(Parameters);
  int lanes;
  int rows, columns;
  int architecture = architecture_of(kernel);

  void operator()(Stream stream, const Convolution& problem) const {
    // The filters go innermost, like the channels that they meet.
    const Dims order = Dims::iota(problem.x.rank()).from(1) + Dims{0};
    WeightForms forms(stream);
    const Tensor weights = forms.in_order(problem.weights, order);
    Operands operands(stream);
    const View sums = operands.pixel_output(problem.y);
    const Pixels x = *Pixels::of(problem.x);
    const Pixels y = *Pixels::of(sums);
    const auto& [bias, residual, relu] = problem.epilogue;
    const Geometry<int> geometry(problem.y, problem.x, problem.window);
    const int64_t across = ceil_div(geometry.width().out, columns);
    const int64_t down = ceil_div(geometry.height().out, rows);
    const int64_t items = problem.y.size(0) * geometry.depth().out * down * across * (y.channels / lanes);
    const Parameters parameters{y.data,
                                x.data,
                                weights.raw(),
                                bias ? operands.input(*bias, bias->dtype(), {0}).raw() : nullptr,
                                geometry,
                                Divisor(y.channels / lanes),
                                Divisor(across),
                                Divisor(down),
                                Divisor(geometry.depth().out),
                                static_cast<int>(items),
                                static_cast<int>(x.pitch / lanes),
                                static_cast<int>(y.pitch / lanes),
                                relu && !residual};
    start_overlapping(stream, architecture, {ceil_div(items, kThreads), kThreads}, 1, kernel, parameters);
    residual ? kernels::launch(stream, FinishSums{problem.y, sums, {{}, residual, relu}})
             : operands.finish(problem.y, sums);
  }
};

template <class T, int Lanes, int Down, int Across>
bool offer_patch(const Geometry<int>& geometry, Offer offer) {
  const int stride =
      geometry.is_3x3() && geometry.height().stride == geometry.width().stride ? geometry.width().stride : 0;
  const Depthwise method{stride == 1   ? depthwise<T, Lanes, Down, Across, 1>
                         : stride == 2 ? depthwise<T, Lanes, Down, Across, 2>
                                       : depthwise<T, Lanes, Down, Across, 0>,
                         Lanes, Down, Across};
  return method.architecture > 0 &&
         offer(std::to_string(Down) + "x" + std::to_string(Across) + "x" + std::to_string(Lanes), method);
}

}  // namespace

void offer_depthwise(Stream, const Convolution& problem, Offer offer) {
  if (!problem.is_depthwise() || !fits_own_kernels(problem)) return;
  const Geometry<int> geometry(problem.y, problem.x, problem.window);
  const Pixels x = *Pixels::of(problem.x);
  const Pixels y = *Pixels::of(problem.y);
  dispatch(ProductTypes{}, problem.x.dtype(), [&]<class T>() {
    const int64_t bits = address_of(x.data) | address_of(y.data) | (x.pitch | y.pitch | x.channels) * sizeof(T);
    if (bits % (4 * sizeof(T)) != 0) {
      offer_patch<T, 1, 2, 2>(geometry, offer);
    } else {
      offer_patch<T, 4, 1, 1>(geometry, offer) && offer_patch<T, 4, 2, 2>(geometry, offer) &&
          offer_patch<T, 4, 2, 4>(geometry, offer) && offer_patch<T, 4, 7, 2>(geometry, offer);
    }
  });
}

}  // namespace doppio::dnn
