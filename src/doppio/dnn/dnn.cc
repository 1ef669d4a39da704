#include "doppio/dnn/dnn.h"

#include <deque>

#include "doppio/base/check.h"
#include "doppio/base/integers.h"
#include "doppio/dnn/bias.kernel.h"
#include "doppio/dnn/cpu/onednn.h"
#include "doppio/dnn/pool.kernel.h"
#include "doppio/kernels/copy.h"
#include "doppio/tensor/copy.h"
#include "doppio/tensor/stream_access.h"

namespace doppio::dnn {
namespace {

bool uses_cuda(Stream stream) { return !stream.is_host() && !gpus_are_simulated(); }

Dims layout_of(const View& image) {
  return image.is_contiguous() ? Dims::iota(image.rank()) : channels_last(image.rank());
}

/// Gives a library its operands in the layout and dtype that it needs, through scratch memory where they differ.
class Operands {
 public:
  explicit Operands(Stream stream) : stream_(stream) {}

  View scratch(DType dtype, const Dims& shape, const Dims& order) {
    const Scratch& memory = scratch_.emplace_back(stream_, checked_count(shape) * item_size(dtype));
    return {memory.data(), dtype, shape, dense_strides(shape, order)};
  }

  View output(const View& view, DType dtype, const Dims& order) {
    constexpr int64_t kAlignment = 16;
    const bool aligned = !uses_cuda(stream_) || address_of(view.raw()) % kAlignment == 0;
    if (view.dtype() != dtype || !aligned || !view.permute(order).is_contiguous())
      return scratch(dtype, view.shape(), order);
    return {view.raw(), dtype, view.shape(), dense_strides(view.shape(), order)};
  }

  View input(const View& view, DType dtype, const Dims& order) {
    const View ready = output(view, dtype, order);
    finish(ready, view);
    return ready;
  }

  void finish(const View& dst, const View& src) const {
    if (dst.raw() != src.raw()) kernels::copy(stream_, dst, src);
  }

 private:
  Stream stream_;
  std::deque<Scratch> scratch_;
};

/// Few processors have 16-bit arithmetic, so the CPU computes in float32.
DType computed_dtype(Stream stream, DType stored) { return uses_cuda(stream) ? stored : DType::Float32; }

/// What a result is when there is nothing to sum.
void fill_with_bias(Stream stream, const View& result, const View* bias) {
  bias != nullptr ? kernels::copy(stream, result, *bias) : kernels::fill(stream, result, 0);
}

View cropped(View x, Window& window) {
  for (int i = 0; i < window.rank(); ++i) {
    const int64_t skipped = std::max<int64_t>(-window.pad_begin[i], 0);
    if (skipped > 0) x = x.slice(i + 2, skipped, x.size(i + 2) - skipped);
    window.pad_begin[i] += skipped;
    window.pad_end[i] = std::max<int64_t>(window.pad_end[i], 0);
  }
  return x;
}

/// Not every cuDNN engine takes uneven padding, so it is written out where the same on both ends will not do.
void even_out_padding(Stream stream, Operands& operands, Convolution& problem, const Dims& order) {
  Window& window = problem.window;
  Dims padded = problem.x.shape();
  bool even_will_do = true;
  for (int i = 0; i < window.rank(); ++i) {
    const int64_t span = padded[i + 2] + 2 * window.pad_begin[i] - window.reach(i);
    even_will_do &= span >= 0 && span / window.stride[i] + 1 == problem.y.size(i + 2);
    padded[i + 2] += window.pad_begin[i] + window.pad_end[i];
  }
  if (!even_will_do) {
    const View whole = operands.scratch(problem.x.dtype(), padded, order);
    View inside = whole;
    for (int i = 0; i < window.rank(); ++i) inside = inside.slice(i + 2, window.pad_begin[i], problem.x.size(i + 2));
    kernels::fill(stream, whole, 0);
    kernels::copy(stream, inside, problem.x);
    problem.x = whole;
    window.pad_begin = Dims::filled(window.rank(), 0);
  }
  window.pad_end = window.pad_begin;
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

void convolve(Stream stream, Precision precision, const View& y, const View& x, const Tensor& weights, const View* bias,
              const Window& window) {
  if (y.count() == 0) return;
  if (x.count() == 0) return fill_with_bias(stream, y.move_axis(1, -1), bias);
  // A layout that the output leaves open is taken from the input.
  const bool either = y.is_contiguous() && y.permute(channels_last(y.rank())).is_contiguous();
  const Dims order = layout_of(either ? x : y);
  const DType dtype = computed_dtype(stream, x.dtype());
  Operands operands(stream);
  Convolution problem{operands.output(y, dtype, order), {}, weights, {}, window, precision};
  problem.x = operands.input(cropped(x, problem.window), dtype, order);

  if (uses_cuda(stream)) {
    const Tensor filters = cached_copy(weights, weights.device(), order);
    StreamAccess access(stream);
    access.reads(filters);
    problem.weights = operands.input(filters, dtype, order);
    even_out_padding(stream, operands, problem, order);
    gpu_module().convolve(stream, problem);
    if (bias != nullptr) kernels::launch(stream, AddBias{problem.y.move_axis(1, -1), *bias});
  } else {
    if (weights.dtype() != dtype || !weights.is_dense()) problem.weights = operands.input(weights, dtype, order);
    if (bias != nullptr) problem.bias = operands.input(*bias, dtype, {0});
    Storage* const keeper = stream.is_host() && problem.weights.raw() == weights.raw() ? &weights.storage() : nullptr;
    kernels::launch_on_cpu(stream, [problem, keeper] { onednn::convolve(problem, keeper); });
  }
  operands.finish(y, problem.y);
}

void pool(Stream stream, Pooling kind, const View& y, const View& x, const Window& window) {
  if (y.count() == 0) return;
  if (stream.is_host() && onednn::try_pool(kind, y, x, window)) return;
  kernels::launch(stream, PoolKernel{kind, y, x, window});
}

void matmul(Stream stream, Precision precision, const View& c, const View& a, const View& b, const View* bias) {
  if (c.count() == 0) return;
  if (a.count() == 0) return fill_with_bias(stream, c, bias);
  const DType dtype = computed_dtype(stream, c.dtype());
  Operands operands(stream);
  const bool both_broadcast = a.strides()[0] == 0 && b.strides()[0] == 0;
  const auto factor = [&](const View& view) {
    const View distinct = view.strides()[0] == 0 && !both_broadcast ? view.slice(0, 0, 1) : view;
    return operands.input(distinct, dtype, distinct.is_contiguous() ? Dims{0, 1, 2} : Dims{0, 2, 1});
  };
  Product problem{operands.output(c, dtype, {0, 1, 2}), factor(a), factor(b), {}, precision};
  if (bias != nullptr) problem.bias = operands.input(*bias, dtype, {0});
  if (uses_cuda(stream)) {
    gpu_module().matmul(stream, problem);
  } else {
    kernels::launch_on_cpu(stream, [problem] { onednn::matmul(problem); });
  }
  operands.finish(c, problem.c);
}

}  // namespace doppio::dnn
