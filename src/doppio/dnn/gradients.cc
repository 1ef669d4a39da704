#include "doppio/dnn/gradients.h"

#include "doppio/dnn/cpu/onednn.h"
#include "doppio/dnn/operands.h"
#include "doppio/kernels/copy.h"

namespace doppio::dnn {
namespace {

/// Has a library compute one of the three operands from the other two, all dense in one layout.
void solve(Stream stream, Convolution problem, const View& weights) {
  Operands operands(stream);
  const DType dtype = computed_dtype(stream, weights.dtype());
  const Dims order = problem.order();
  const bool of_input = problem.pass == Pass::InputGradient;
  const View x = problem.x;
  const View dense = of_input ? operands.input(weights, dtype, order) : operands.output(weights, dtype, order);
  problem.x = of_input ? operands.output(x, dtype, order) : operands.input(x, dtype, order);
  problem.y = operands.input(problem.y, dtype, order);
  if (uses_cuda(stream)) {
    problem.weights = Tensor::borrow(dense, stream.device(), nullptr);
    gpu_module().convolve(stream, problem);
  } else {
    kernels::launch_on_cpu(stream, [problem, dense] { onednn::differentiate(problem, dense); });
  }
  of_input ? operands.finish(x, problem.x) : operands.finish(weights, dense);
}

/// Without strides the gradient is itself a convolution, for which there are more and faster methods.
void convolve_backwards(Stream stream, Precision precision, const View& dx, const View& dy, const View& weights,
                        Window window) {
  const int64_t groups = dx.size(1) / weights.size(1);
  View turned = weights.unflatten(0, {groups, weights.size(0) / groups}).move_axis(1, 2);
  for (int i = 0; i < window.rank(); ++i) {
    turned = turned.slice(i + 3, window.kernel[i] - 1, window.kernel[i], -1);
    window.pad_begin[i] = window.reach(i) - 1 - window.pad_begin[i];
  }
  Operands operands(stream);
  const Dims shape = weights.shape().with(0, dx.size(1)).with(1, turned.size(2));
  const View filters =
      operands.scratch(weights.dtype(), shape, is_planar(dx, dy) ? Dims::iota(dx.rank()) : channels_last(dx.rank()));
  kernels::copy(stream, filters.unflatten(0, turned.shape().first(2)), turned);
  convolve(stream, precision, dx, dy, Tensor::borrow(filters, stream.device(), nullptr), nullptr, window);
}

}  // namespace

void input_gradient(Stream stream, Precision precision, const View& dx, const View& dy, const View& weights,
                    const Window& window) {
  if (dx.count() == 0 || dy.count() == 0) return kernels::fill(stream, dx, 0);
  // That convolution multiplies its padding too, which costs a CPU more than it gains where the image shrinks much.
  const bool wasteful = !uses_cuda(stream) && 4 * dx.shape().from(2).product() > 5 * dy.shape().from(2).product();
  if (window.stride.product() == 1 && !wasteful) return convolve_backwards(stream, precision, dx, dy, weights, window);
  const Layer layer{{}, weights.shape(), window};
  Convolution problem{layer, dy, dx, precision, is_planar(dx, dy), Pass::InputGradient};
  problem.fit_padding();
  if (problem.x.count() < dx.count()) kernels::fill(stream, dx, 0);
  if (problem.x.count() > 0) solve(stream, problem, weights);
}

void filter_gradient(Stream stream, Precision precision, const View& dweights, const View& dy, const View& x,
                     const Window& window) {
  const Layer layer{{}, dweights.shape(), window};
  Convolution problem{layer, dy, x, precision, is_planar(dy, x), Pass::FilterGradient};
  if (dy.count() > 0) problem.fit_padding();
  dy.count() > 0 && problem.x.count() > 0 ? solve(stream, problem, dweights) : kernels::fill(stream, dweights, 0);
}

}  // namespace doppio::dnn
