#include <bit>

#include "doppio/base/integers.h"
#include "doppio/dnn/channels.kernel.h"
#include "doppio/dnn/cpu/layers.h"
#include "doppio/dnn/cpu/onednn.h"
#include "doppio/dnn/operands.h"
#include "doppio/dnn/weight_forms.h"
#include "doppio/kernels/copy.h"
#include "doppio/kernels/launch.h"
#include "doppio/tensor/copy.h"

namespace doppio::dnn {
namespace {

/// Returns whether there was nothing to sum, in which case `y` is done.
bool finish_if_empty(const Convolution& problem, Stream stream) {
  if (problem.y.count() == 0) return true;
  if (problem.x.count() > 0) return false;
  kernels::fill(stream, problem.y, 0);
  kernels::launch(stream, FinishSums{problem.y, problem.y, problem.epilogue});
  return true;
}

/// Calls `backend` with the images as Convolution promises them.
void with_regular_images(Stream stream, Convolution problem, FunctionRef<void(const Convolution&)> backend) {
  if (problem.y.count() > 0) problem.fit_padding();
  if (finish_if_empty(problem, stream)) return;
  Operands operands(stream);
  const View y = problem.y;
  if (!problem.planar) {
    constexpr int64_t kLeastAsyncCopy = 4;
    problem.x = operands.pixel_input(problem.x, uses_cuda(stream) ? kLeastAsyncCopy : 1);
    if (!Pixels::of(y)) problem.y = operands.pixel_output(y);
    if (auto& residual = problem.epilogue.residual) residual = operands.pixel_input(*residual);
  }
  backend(problem);
  operands.finish(y, problem.y);
}

void convolve_in_onednn(Stream stream, const Convolution& whole) {
  convolve_through(stream, whole, {.bias = true}, [&](Convolution problem) {
    Operands operands(stream);
    const Tensor held = std::exchange(problem.weights, {});  // a simulated stream's queue may hold no tensor
    const bool usable = held.dtype() == DType::Float32 && held.is_dense();
    const View weights = usable ? View(held) : operands.input(held, DType::Float32, problem.order());
    Storage* const keeper = stream.is_host() && usable ? &held.storage() : nullptr;
    kernels::launch_on_cpu(stream, [problem, weights, keeper] { onednn::convolve(problem, weights, keeper); });
  });
}

void convolve_on_cuda(Stream stream, Convolution problem) {
  WeightForms forms(stream);
  problem.weights = forms.in_order(problem.weights, problem.order());
  gpu_module().convolve(stream, problem);
}

/// Weights that are not packed ahead are packed now, and kept until they change.
void convolve_in_own_kernels(const Convolution& problem) {
  const Tensor& given = problem.weights;
  const auto pack = [&] { return std::make_shared<Tensor>(cpu::pack_weights(given, problem.groups())); };
  const CacheKey key = CacheKey() << address_of(given.raw()) << given << problem.groups();
  Convolution packed = problem;
  packed.weights = *std::static_pointer_cast<const Tensor>(given.storage().derived(key, pack));
  cpu::convolve(packed);
}

void convolve_anywhere(Stream stream, const Convolution& whole, bool packed) {
  with_regular_images(stream, whole, [&](const Convolution& problem) {
    if (uses_cuda(stream)) return convolve_on_cuda(stream, problem);
    const bool own = stream.is_host() && !problem.planar && problem.x.dtype() == DType::Float32 &&
                     cpu::has_kernel(problem.filter_shape, problem.groups());
    if (!own) return convolve_in_onednn(stream, problem);
    packed ? cpu::convolve(problem) : convolve_in_own_kernels(problem);
  });
}

}  // namespace

Dims channels_last(int rank) {
  Dims order = Dims::iota(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

bool prefers_channels_last(Device device, DType dtype, Precision precision) {
  return device.is_cpu() || dtype != DType::Float32 || precision != Precision::FP32;
}

int64_t best_pitch(Device device, DType dtype, int64_t channels) {
  if (device.is_cpu() || channels == 0) return channels;
  const int64_t lanes = std::max<int64_t>(16 / item_size(dtype), 1);
  const int64_t least = std::max<int64_t>(lanes / 4, 1);
  return channels > lanes ? round_up(channels, lanes)
                          : static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::max(channels, least))));
}

void convolve(Stream stream, Precision precision, const View& y, const View& x, const Tensor& weights, const View* bias,
              const Window& window) {
  const Epilogue epilogue{bias != nullptr ? std::optional(*bias) : std::nullopt};
  const Layer layer{weights, weights.shape(), window, {}, epilogue};
  const Convolution problem{layer, y, x, precision, is_planar(y, x)};
  convolve_anywhere(stream, problem, false);
}

Tensor pack_weights(const Tensor& weights, int64_t groups, Device device) {
  if (device.is_cpu() && cpu::has_kernel(weights.shape(), groups)) return cpu::pack_weights(weights, groups);
  Tensor packed = Tensor::empty_in_order(weights.shape(), channels_last(weights.rank()), weights.dtype(), device);
  copy(packed, weights);
  return packed;
}

void apply(Stream stream, Precision precision, const View& y, const View& x, const Layer& layer) {
  const Convolution problem{layer, y, x, precision};
  convolve_anywhere(stream, problem, true);
}

}  // namespace doppio::dnn
