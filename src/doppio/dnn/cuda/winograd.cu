// For exact float32, which has no tensor cores, fewer multiplications are worth three passes over memory.
#include <array>

#include "doppio/dnn/cuda/module.h"
#include "doppio/dnn/cuda/narrow.h"
#include "doppio/dnn/cuda/overlap.cuh"
#include "doppio/dnn/geometry.h"
#include "doppio/dnn/weight_forms.h"
#include "doppio/kernels/math.h"

namespace doppio::dnn {
namespace {

using Vector = float;
__device__ float scaled(float factor, float a) { return factor * a; }
__device__ float scaled_plus(float factor, float a, float b) { return fmaf(factor, a, b); }
#define DOPPIO_TRANSFORM __device__ __forceinline__
#include "doppio/dnn/winograd-inl.h"

constexpr int kThreads = 128;

/// A thread takes one channel of one tile. `points` is (point, tile, channel).
struct Parameters {
  float* points;
  Pixels image;
  Geometry<int> geometry;
  int first_tile, tiles, down, across;
  const float *bias, *residual;
  int residual_pitch;
  bool relu;
};

struct Item {
  __device__ explicit Item(const Parameters& p) : count(p.tiles * static_cast<int>(p.image.channels)) {
    const int tile = p.first_tile + index / static_cast<int>(p.image.channels);
    channel = index % static_cast<int>(p.image.channels);
    frame = tile / p.across / p.down;
    h = tile / p.across % p.down * kTile;
    w = tile % p.across * kTile;
  }
  int index = blockIdx.x * kThreads + threadIdx.x;
  int count, channel, frame, h, w;
};

__global__ void __launch_bounds__(kThreads) read_tiles(const __grid_constant__ Parameters p) {
  const Item item(p);
  wait_for_earlier_kernels();
  if (item.index >= item.count) return;
  const float* const x = reinterpret_cast<const float*>(p.image.data) + item.channel;
  transform_patch<transform_input>(
      [&](int i, int j) {
        const int h = p.geometry.height().source(item.h, i);
        const int w = p.geometry.width().source(item.w, j);
        const bool inside = p.geometry.height().holds(h) && p.geometry.width().holds(w);
        return inside ? x[p.geometry.pixel(0, item.frame, h, w) * static_cast<int>(p.image.pitch)] : 0;
      },
      [&](int i, int j, float value) { p.points[(i * kPatch + j) * item.count + item.index] = value; });
}

__global__ void __launch_bounds__(kThreads) write_tiles(const __grid_constant__ Parameters p) {
  const Item item(p);
  wait_for_earlier_kernels();
  if (item.index >= item.count) return;
  float* const y = reinterpret_cast<float*>(p.image.data) + item.channel * p.image.step;
  const float bias = p.bias != nullptr ? p.bias[item.channel] : 0;
  const int height = p.geometry.height().out;
  const int width = p.geometry.width().out;
  transform_patch<transform_output>(
      [&](int i, int j) { return p.points[(i * kPatch + j) * item.count + item.index]; },
      [&](int i, int j, float sum) {
        if (item.h + i >= height || item.w + j >= width) return;
        const int pixel = (item.frame * height + item.h + i) * width + item.w + j;
        const float residual = p.residual != nullptr ? __ldg(p.residual + pixel * p.residual_pitch + item.channel) : 0;
        y[pixel * static_cast<int>(p.image.pitch)] = kernels::rectified_if(p.relu, sum + bias + residual);
      });
}

/// From (filter, tap, channel) to (point, filter, channel).
__global__ void transform_filters(float* points, const float* weights, int channels, int count) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= count) return;
  const auto tap = [&](int i) { return weights[(index / channels * 9 + i) * channels + index % channels]; };
  Line columns[3];
  for (int w = 0; w < 3; ++w) columns[w] = transform_weights(tap(w), tap(3 + w), tap(6 + w));
  for (int i = 0; i < kPatch; ++i) {
    const Line row = transform_weights(columns[0][i], columns[1][i], columns[2][i]);
    for (int j = 0; j < kPatch; ++j) points[(i * kPatch + j) * count + index] = row[j];
  }
}

Tensor transformed(Stream stream, WeightForms& forms, const Tensor& weights) {
  return forms.made(weights, kPoints, Dims{kPoints} + weights.shape().first(2), {0, 1, 2}, [&](const View& points) {
    const int count = points.count() / kPoints;
    kernels::start(kernels::Cuda(stream), {ceil_div(count, kernels::kBlockThreads)}, transform_filters,
                   points.raw<float>(), weights.raw<const float>(), static_cast<int>(weights.size(1)), count);
  });
}

struct Winograd {
  /// Of the transformed tiles that are worked on at once.
  int64_t bytes;
  int architecture;

  void operator()(Stream stream, const Convolution& problem) const {
    WeightForms forms(stream);
    const Tensor weights = transformed(stream, forms, problem.weights);
    const Pixels x = *Pixels::of(problem.x);
    const Pixels y = *Pixels::of(problem.y);
    const auto& [bias, residual, relu] = problem.epilogue;
    const Geometry<int> geometry(problem.y, problem.x, problem.window);
    const int down = ceil_div(geometry.height().out, kTile);
    const int across = ceil_div(geometry.width().out, kTile);
    const int tiles = y.count / (geometry.height().out * geometry.width().out) * down * across;
    const int round = ceil_div(tiles, ceil_div(tiles * kPoints * (x.channels + y.channels) * sizeof(float), bytes));
    const Scratch inputs(stream, round * kPoints * x.channels * sizeof(float));
    const Scratch sums(stream, round * kPoints * y.channels * sizeof(float));
    for (int first = 0; first < tiles; first += round) {
      const int count = std::min(round, tiles - first);
      const auto start = [&](void (*kernel)(Parameters), const Scratch& points, const Pixels& image) {
        const Parameters parameters{points.data<float>(),
                                    image,
                                    geometry,
                                    first,
                                    count,
                                    down,
                                    across,
                                    bias ? bias->raw<float>() : nullptr,
                                    residual ? residual->raw<float>() : nullptr,
                                    static_cast<int>(residual ? Pixels::of(*residual)->pitch : 0),
                                    relu};
        start_overlapping(stream, architecture, {ceil_div(count * image.channels, kThreads), kThreads}, 1, kernel,
                          parameters);
      };
      start(read_tiles, inputs, x);
      cublas_matmul(stream, {{sums.data(), DType::Float32, {kPoints, count, y.channels}},
                             {inputs.data(), DType::Float32, {kPoints, count, x.channels}},
                             weights.permute({0, 2, 1}),
                             {},
                             Precision::FP32});
      start(write_tiles, sums, y);
    }
  }
};

}  // namespace

void offer_winograd(Stream, const Convolution& problem, Offer offer) {
  if (problem.precision != Precision::FP32 || problem.x.dtype() != DType::Float32 || problem.groups() > 1 ||
      !fits_own_kernels(problem) || problem.weights.count() > 64 * kMiB || problem.x.size(1) < 16) {
    return;
  }
  const Geometry<int> geometry(problem.y, problem.x, problem.window);
  const int architecture = architecture_of(read_tiles);
  if (!geometry.is_3x3() || geometry.height().stride != 1 || geometry.width().stride != 1 || architecture == 0) return;
  // The smaller rounds stay in the second-level cache.
  offer("32MiB", Winograd{32 * kMiB, architecture}) && offer("256MiB", Winograd{256 * kMiB, architecture});
}

}  // namespace doppio::dnn
