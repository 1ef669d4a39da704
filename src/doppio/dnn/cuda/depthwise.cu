#include "doppio/dnn/channels.kernel.h"
#include "doppio/dnn/cuda/module.h"
#include "doppio/dnn/cuda/narrow.h"
#include "doppio/dnn/cuda/overlap.cuh"
#include "doppio/dnn/geometry.h"
#include "doppio/dnn/operands.h"
#include "doppio/kernels/cuda/divisor.h"
#include "doppio/kernels/math.h"
#include "doppio/tensor/copy.h"
#include "doppio/tensor/stream_access.h"
#include "doppio/dnn/cuda/rounding.cuh"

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
  Divisor packets, strips, rows, frames;
  int items, x_pitch, y_pitch;
  bool relu;
};

/// A thread computes one packet of channels for `Strip` neighbouring pixels. With a `Stride`, the window is 3 x 3 and
/// the pixels share their loads. Without, it may be anything.
template <class T, int Lanes, int Strip, int Stride>
__global__ void __launch_bounds__(kThreads) depthwise(const __grid_constant__ Parameters p) {
  using Channels = Packet<T, Lanes>;
  uint32_t image = blockIdx.x * kThreads + threadIdx.x;
  const bool idle = image >= p.items;
  const int packet = p.packets.divide(image);
  const int first = p.strips.divide(image) * Strip;
  const int row = image;
  const int h = p.rows.divide(image);
  const int d = p.frames.divide(image);
  const Slide<int>& height = p.geometry.height();
  const Slide<int>& width = p.geometry.width();
  const auto* x = static_cast<const Channels*>(p.x) + packet;
  const auto* weights = static_cast<const Channels*>(p.weights) + packet;
  const int packets = p.packets.value();
  wait_for_earlier_kernels();
  if (idle) return;

  const Channels bias = p.bias != nullptr ? static_cast<const Channels*>(p.bias)[packet] : Channels{};
  float sums[Strip][Lanes] = {};
  const auto add = [&](float (&sum)[Lanes], const Channels& value, const Channels& weight) {
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) sum[lane] = fmaf(widen(value.lanes[lane]), widen(weight.lanes[lane]), sum[lane]);
  };
  if constexpr (Stride > 0) {
    constexpr int kColumns = (Strip - 1) * Stride + 3;
    const int left = first * Stride - width.pad;
    Channels values[3][kColumns];
    Channels taps[3][3];
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      const int from = height.source(h, i);
      const Channels* line = x + p.geometry.pixel(image, d, from, left) * p.x_pitch;
#pragma unroll
      for (int j = 0; j < kColumns; ++j) values[i][j] = height.holds(from) && width.holds(left + j) ? line[j * p.x_pitch] : Channels{};
#pragma unroll
      for (int j = 0; j < 3; ++j) taps[i][j] = weights[(i * 3 + j) * packets];
    }
#pragma unroll
    for (int tap = 0; tap < 9; ++tap) {
#pragma unroll
      for (int s = 0; s < Strip; ++s) add(sums[s], values[tap / 3][s * Stride + tap % 3], taps[tap / 3][tap % 3]);
    }
  } else {
    const Slide<int>& depth = p.geometry.depth();
    for (int i = 0; i < depth.kernel; ++i) {
      for (int j = 0; j < height.kernel; ++j, weights += width.kernel * packets) {
        if (!depth.holds(depth.source(d, i)) || !height.holds(height.source(h, j))) continue;
        const Channels* line = x + p.geometry.pixel(image, depth.source(d, i), height.source(h, j), 0) * p.x_pitch;
        for (int k = 0; k < width.kernel; ++k) {
          const Channels weight = weights[k * packets];
#pragma unroll
          for (int s = 0; s < Strip; ++s) {
            const int from = width.source(first + s, k);
            add(sums[s], width.holds(from) ? line[from * p.x_pitch] : Channels{}, weight);
          }
        }
      }
    }
  }
#pragma unroll
  for (int s = 0; s < Strip; ++s) {
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) sums[s][lane] += widen(bias.lanes[lane]);
    const Channels result = rounded<T>(sums[s], p.relu);
    if (first + s < width.out) static_cast<Channels*>(p.y)[(row * width.out + first + s) * p.y_pitch + packet] = result;
  }
}

struct Depthwise {
  void (*kernel)(Parameters);
  int lanes;
  int strip;
  int architecture = architecture_of(kernel);

  void operator()(Stream stream, const Convolution& problem) const {
    // The filters go innermost, like the channels that they meet.
    const Dims order = Dims::iota(problem.x.rank()).from(1) + Dims{0};
    const Tensor weights = cached_copy(problem.weights, stream.device(), order);
    StreamAccess access(stream);
    access.reads(weights);
    Operands operands(stream);
    const View sums = operands.pixel_output(problem.y);
    const Pixels x = *Pixels::of(problem.x);
    const Pixels y = *Pixels::of(sums);
    const auto& [bias, residual, relu] = problem.epilogue;
    const Geometry<int> geometry(problem.y, problem.x, problem.window);
    const int64_t strips = ceil_div(geometry.width().out, strip);
    const int64_t items = y.count / geometry.width().out * strips * (y.channels / lanes);
    const Parameters parameters{y.data, x.data, weights.raw(), bias ? operands.input(*bias, bias->dtype(), {0}).raw() : nullptr,
                                geometry, Divisor(y.channels / lanes), Divisor(strips), Divisor(geometry.height().out),
                                Divisor(geometry.depth().out), static_cast<int>(items), static_cast<int>(x.pitch / lanes),
                                static_cast<int>(y.pitch / lanes), relu && !residual};
    start_overlapping(stream, architecture, {ceil_div(items, kThreads), kThreads}, 1, kernel, parameters);
    residual ? kernels::launch(stream, FinishSums{problem.y, sums, {{}, residual, relu}}) : operands.finish(problem.y, sums);
  }
};

template <class T, int Lanes, int Strip>
bool offer_strips(const Geometry<int>& geometry, Offer offer) {
  const int stride = geometry.is_3x3() ? geometry.width().stride : 0;
  const Depthwise method{stride == 1   ? depthwise<T, Lanes, Strip, 1>
                         : stride == 2 ? depthwise<T, Lanes, Strip, 2>
                                       : depthwise<T, Lanes, Strip, 0>,
                         Lanes, Strip};
  return method.architecture > 0 && offer(std::to_string(Strip) + "x" + std::to_string(Lanes), method);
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
      offer_strips<T, 1, 4>(geometry, offer);
    } else {
      const bool wants_more = offer_strips<T, 4, 1>(geometry, offer) && offer_strips<T, 4, 2>(geometry, offer) &&
          offer_strips<T, 4, 4>(geometry, offer);
      if constexpr (is_half<T>) {
        if (wants_more && bits % 16 == 0) offer_strips<T, 8, 1>(geometry, offer) && offer_strips<T, 8, 2>(geometry, offer) && offer_strips<T, 8, 4>(geometry, offer);
      }
    }
  });
}

}  // namespace doppio::dnn
