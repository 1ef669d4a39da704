#include "doppio/ops/reduce.h"

namespace doppio::ops {

ReductionCut::ReductionCut(const Dims& shape, Device device) {
  const bool gpu = device.is_gpu();
  const int64_t n = shape[1];
  tile = std::min<int64_t>(shape[2], gpu ? 32 : 1024);
  tiles = ceil_div(shape[2], tile);
  // A CPU adds a row in far fewer lanes than a GPU, so its rounding grows sooner.
  const int64_t longest = shape[2] != 1 ? 1024 : gpu ? 65536 : 8192;
  const int64_t shortest = std::min<int64_t>(shape[2] != 1 ? 64 : 16384, longest);
  const int64_t wanted = ceil_div(gpu ? (shape[2] == 1 ? 2048 : 16384) : 16, shape[0] * tiles);
  run = std::max<int64_t>(std::min(n, std::clamp(round_up(ceil_div(n, wanted), 32), shortest, longest)), 1);
  parts = std::max<int64_t>(ceil_div(n, run), 1);
}

ReductionPass::ReductionPass(const Dims& shape, const Dims& kept) : rest(shape) {
  int begin = 0;
  int end = 0;
  const auto terms = [&](int from, int to) { return shape.first(to).from(from).product(); };
  for (int first = 0, axis = 0; axis < shape.size(); ++axis) {
    if (kept[axis] != 1) first = axis + 1;
    if (terms(first, axis + 1) > terms(begin, end)) begin = first, end = axis + 1;
  }
  for (int axis = begin; axis < end; ++axis) rest[axis] = 1;
  merged = {terms(0, begin), terms(begin, end), terms(end, shape.size())};
  if (shape.product() == 0) merged = {1, 0, (rest = kept).product()};
}

}  // namespace doppio::ops
