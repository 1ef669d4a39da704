#include "doppio/base/integers.h"
#include "doppio/dnn/cpu/layers.h"
#include "doppio/dnn/operands.h"
#include "doppio/dnn/pool.kernel.h"
#include "doppio/kernels/launch.h"

namespace doppio::dnn {
namespace {

/// The CPU's kernel takes vectors of channels, so a few planes at a time become the channels of one image.
void pool_planes(Pooling kind, const View& y, const View& x, const Window& window) {
  constexpr int64_t kCachedElements = 1 << 17, kLeastPlanes = 16;
  const int64_t planes = x.size(0) * x.size(1);
  const int64_t most = round_up(kCachedElements / (x.count() / planes) + 1, kLeastPlanes);
  for (int64_t first = 0; first < planes; first += most) {
    const auto part = [&](const View& image) {
      return View(image.raw(), image.dtype(), image.shape().with(0, 1).with(1, planes))
          .slice(1, first, std::min(most, planes - first));
    };
    Operands operands({});
    const View pixels = operands.pixel_output(part(y));
    cpu::pool(kind, pixels, operands.pixel_input(part(x)), window);
    operands.finish(part(y), pixels);
  }
}

}  // namespace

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
  } else if (tuned && y.shape().from(2).product() > 1) {
    pool_planes(kind, output, input, window);
  } else {
    kernels::launch(stream, PoolKernel{kind, output, input, window, planar});
  }
  operands.finish(y, output);
}

}  // namespace doppio::dnn
