#include "doppio/dnn/cpu/layers.h"
#include "doppio/dnn/cpu/onednn.h"
#include "doppio/dnn/operands.h"
#include "doppio/dnn/pool.kernel.h"
#include "doppio/kernels/launch.h"

namespace doppio::dnn {

void pool(Stream stream, Pooling kind, const View& y, const View& x, const Window& window) {
  if (y.count() == 0) return;
  Operands operands(stream);
  const bool planar = x.strides()[1] != 1 || x.size(1) == 1;
  const Dims order = Dims::iota(x.rank());
  const View input = planar ? operands.input(x, x.dtype(), order) : operands.pixel_input(x);
  const View output = planar ? operands.output(y, y.dtype(), order) : operands.pixel_output(y);
  const bool tuned = stream.is_host() && x.dtype() == DType::Float32 && x.count() > 0;
  if (tuned && !planar) {
    cpu::pool(kind, output, input, window);
  } else if (!tuned || !onednn::try_pool(kind, output, input, window)) {
    kernels::launch(stream, PoolKernel{kind, output, input, window, planar});
  }
  operands.finish(y, output);
}

}  // namespace doppio::dnn
