#include "doppio/dnn/cpu/onednn.h"
#include "doppio/dnn/operands.h"
#include "doppio/kernels/copy.h"

namespace doppio::dnn {

void matmul(Stream stream, Precision precision, const View& c, const View& a, const View& b, const View* bias) {
  if (c.count() == 0) return;
  if (a.count() == 0) return bias != nullptr ? kernels::copy(stream, c, *bias) : kernels::fill(stream, c, 0);
  const DType dtype = computed_dtype(stream, c.dtype());
  Operands operands(stream);
  const bool both_broadcast = a.strides()[0] == 0 && b.strides()[0] == 0;
  const auto factor = [&](const View& view) {
    const View distinct = view.strides()[0] == 0 && !both_broadcast ? view.slice(0, 0, 1) : view;
    return operands.input(distinct, dtype, distinct.is_contiguous() ? Dims{0, 1, 2} : Dims{0, 2, 1});
  };
  Product problem{operands.output(c, dtype, {0, 1, 2}), factor(a), factor(b), {}, precision};
  if (bias != nullptr) problem.epilogue.bias = operands.input(*bias, dtype, {0});
  if (uses_cuda(stream)) {
    gpu_module().matmul(stream, problem);
  } else {
    kernels::launch_on_cpu(stream, [problem] { onednn::matmul(problem); });
  }
  operands.finish(c, problem.c);
}

}  // namespace doppio::dnn
