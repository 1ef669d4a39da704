#include "doppio/ops/reduce.h"

namespace doppio::ops {

ReductionCut::ReductionCut(const Dims& shape, Device device) {
  const bool gpu = device.is_gpu();
  const int64_t n = shape[1];
  // A GPU thread takes four columns where that leaves enough threads.
  tile = std::min<int64_t>(shape[2], !gpu                                                                 ? 1024
                                     : shape[0] * shape[2] * ceil_div(n, 64) >= 1 << 19 && shape[2] >= 96 ? 128
                                                                                                          : 32);
  tiles = ceil_div(shape[2], tile);
  // A CPU adds a row in far fewer lanes than a GPU, so its rounding grows sooner.
  const int64_t longest = shape[2] != 1 ? 1024 : gpu ? 65536 : 8192;
  const int64_t shortest = std::min<int64_t>(shape[2] != 1 ? 64 : 16384, longest);
  const int64_t wanted = ceil_div(gpu ? (shape[2] == 1 ? 2048 : tile > 32 ? 8192 : 16384) : 16, shape[0] * tiles);
  run = std::max<int64_t>(std::min(n, std::clamp(round_up(ceil_div(n, wanted), 32), shortest, longest)), 1);
  parts = std::max<int64_t>(ceil_div(n, run), 1);
}

ReductionPass::ReductionPass(const Dims& shape, const Dims& kept) : rest(shape) {
  int end = shape.size();
  while (end > 0 && shape[end - 1] == kept[end - 1]) --end;
  int begin = end;
  while (begin > 0 && kept[begin - 1] == 1) rest[--begin] = 1;
  merged = {shape.first(begin).product(), shape.first(end).from(begin).product(), shape.from(end).product()};
}

}  // namespace doppio::ops
