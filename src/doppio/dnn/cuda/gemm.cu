#include "doppio/dnn/cuda/gemm.cuh"
#include "doppio/dnn/cuda/module.h"
#include "doppio/dnn/cuda/narrow.h"
#include "doppio/dnn/weight_forms.h"
#include "doppio/kernels/copy.h"

namespace doppio::dnn {
namespace {

using kernels::common_word;
using kernels::Divisor;

constexpr int kLargestCluster = 8;

/// A row for each filter, with each tap's channels padded to `tap_length` and the whole to chunks.
Tensor weight_rows(Stream stream, WeightForms& forms, const Tensor& weights, int64_t tap_length) {
  const int64_t filters = weights.size(0);
  const int64_t channels = weights.size(1);
  const int64_t taps = weights.shape().from(2).product();
  const int64_t depth = round_up(taps * tap_length, kChunkBytes / item_size(weights.dtype()));
  const Tensor dense = weights.move_axis(1, -1).reshape({filters, taps, channels});
  if (depth == taps * channels) return dense.reshape({filters, depth});
  return forms.made(dense, tap_length, {filters, depth}, {0, 1}, [&](const View& rows) {
    kernels::fill(stream, rows, 0);
    kernels::copy(stream, rows.slice(1, 0, taps * tap_length).unflatten(1, {taps, tap_length}).slice(2, 0, channels),
                  dense);
  });
}

struct Gemm {
  void (*kernel)(GemmParameters);
  int rows, columns, threads, stages, stage_bytes, sum_bytes;
  int architecture;
  int splits = 1;

  template <class Product, class Shape>
  static Gemm of() {
    const auto kernel = gemm<Product, Shape>;
    Gemm method{kernel,         Shape::kRows,       Shape::kColumns,  Shape::kThreads,
                Shape::kStages, Shape::kStageBytes, Shape::kSumBytes, architecture_of(kernel)};
    if (cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, method.shared_bytes(INT32_MAX)) !=
        cudaSuccess) {
      cudaGetLastError();
      method.architecture = 0;
    }
    return method;
  }

  /// A short depth needs fewer stages, which lets more blocks share a multiprocessor.
  int shared_bytes(int64_t depth_bytes) const {
    return std::max<int64_t>(
        std::min<int64_t>(stages, ceil_div(ceil_div(depth_bytes, kRowBytes), splits)) * stage_bytes, sum_bytes);
  }
  int64_t tiles(const Pixels& y) const { return ceil_div(y.count, rows) * ceil_div(y.channels, columns); }

  void operator()(Stream stream, const Convolution& problem) const {
    const int64_t size = item_size(problem.x.dtype());
    const auto& [bias, residual, relu] = problem.epilogue;
    Operands operands(stream);
    std::optional<Rectifier> prologue = problem.prologue;
    const bool own_prologue = prologue && common_word({problem.x.size(1) * size, address_of(prologue->scale.raw()),
                                                       address_of(prologue->shift.raw())}) == kChunkBytes;
    const Pixels x = *Pixels::of(prologue && !own_prologue ? operands.rectified(problem.x, *prologue) : problem.x);
    const Pixels y = *Pixels::of(problem.y);
    const int64_t piece = common_word({address_of(x.data), x.pitch * size});
    const int64_t tap_length = round_up(x.channels, piece / size);
    WeightForms forms(stream);
    const Tensor weights = weight_rows(stream, forms, problem.weights, tap_length);

    const Geometry<int> geometry(problem.y, problem.x, problem.window);
    const auto address = [](const std::optional<View>& view) { return view ? view->raw() : nullptr; };
    const int64_t residual_pitch = residual ? Pixels::of(*residual)->pitch : 0;
    const int64_t word = common_word({address_of(y.data), address_of(address(bias)), address_of(address(residual)),
                                      y.pitch * size, residual_pitch * size});
    const GemmParameters parameters{.y = y.data,
                                    .x = x.data,
                                    .weights = weights.raw(),
                                    .bias = address(bias),
                                    .residual = address(residual),
                                    .scale = own_prologue ? prologue->scale.raw<float>() : nullptr,
                                    .shift = own_prologue ? prologue->shift.raw<float>() : nullptr,
                                    .geometry = geometry,
                                    .out_width = Divisor(geometry.width().out),
                                    .out_height = Divisor(geometry.height().out),
                                    .out_depth = Divisor(geometry.depth().out),
                                    .kernel_width = Divisor(geometry.width().kernel),
                                    .kernel_height = Divisor(geometry.height().kernel),
                                    .tap_length = Divisor(tap_length),
                                    .splits = Divisor(splits),
                                    .column_tiles = Divisor(ceil_div(y.channels, columns)),
                                    .pixels = static_cast<int>(y.count),
                                    .filters = static_cast<int>(y.channels),
                                    .channels = static_cast<int>(x.channels),
                                    .depth = static_cast<int>(weights.size(1)),
                                    .x_pitch = static_cast<int>(x.pitch),
                                    .y_pitch = static_cast<int>(y.pitch),
                                    .y_step = static_cast<int>(y.step),
                                    .residual_pitch = static_cast<int>(residual_pitch),
                                    .piece = static_cast<int>(piece),
                                    .pointwise = problem.is_pointwise(),
                                    .in_packets = y.step == 1 && word >= 4 * size,
                                    .relu = relu};
    start_overlapping(stream, architecture, {tiles(y) * splits, threads, shared_bytes(weights.size(1) * size)}, splits,
                      kernel, parameters);
  }
};

/// From the smallest tile to the largest.
template <class Product>
std::vector<Gemm> tilings() {
  return {Gemm::of<Product, Tile<32, 32, 2, 2, 6, 4>>(),  Gemm::of<Product, Tile<64, 32, 4, 1, 4, 4>>(),
          Gemm::of<Product, Tile<64, 64, 2, 2, 4, 4>>(),  Gemm::of<Product, Tile<128, 32, 4, 1, 3, 4>>(),
          Gemm::of<Product, Tile<128, 64, 2, 2, 3, 3>>(), Gemm::of<Product, Tile<128, 128, 2, 4, 3, 2>>()};
}

std::vector<Gemm> tilings_for(const Convolution& problem) {
  if (problem.x.dtype() == DType::Float16) return tilings<TensorProduct<Float16>>();
  if (problem.x.dtype() == DType::BFloat16) return tilings<TensorProduct<BFloat16>>();
  return problem.precision == Precision::FP32 ? tilings<ExactProduct>() : tilings<TensorProduct<float>>();
}

}  // namespace

void offer_gemm(Stream stream, const Convolution& problem, Offer offer) {
  if (problem.groups() > 1 || !fits_own_kernels(problem)) return;
  const Geometry<int> geometry(problem.y, problem.x, problem.window);
  if (geometry.depth().kernel > kMostTapsInDepth ||
      std::max(geometry.height().kernel, geometry.width().kernel) > kMostTapsPerAxis)
    return;
  const Pixels y = *Pixels::of(problem.y);
  const int64_t processors = cuda::multiprocessors(stream.device().index);
  const int64_t stages = ceil_div(problem.filter_shape.from(1).product() * item_size(problem.x.dtype()), kRowBytes);
  for (Gemm method : tilings_for(problem)) {
    if (method.architecture == 0 || (method.columns > 32 && method.columns >= 2 * y.channels)) continue;
    // The depth is split only to give idle multiprocessors work.
    const int most = method.architecture >= kOverlappingArchitecture ? kLargestCluster : 1;
    for (; method.splits <= most; method.splits *= 2) {
      if (method.splits > 1 && (method.splits > stages || method.tiles(y) * method.splits > 4 * processors)) break;
      if (!offer(
              std::to_string(method.rows) + "x" + std::to_string(method.columns) + ":" + std::to_string(method.splits),
              method))
        return;
    }
  }
}

}  // namespace doppio::dnn
