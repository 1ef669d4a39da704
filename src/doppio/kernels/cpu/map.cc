#include "doppio/kernels/cpu/map.h"

#include "doppio/base/parallel.h"
#include "doppio/kernels/cpu/patch.h"

namespace doppio::kernels::detail {
namespace {

constexpr int64_t kElementsPerThread = 16384;
constexpr int64_t kBufferBytes = kPatchBytes / 2;

void map_range(const Loop& loop, const DType* stored, const DType* computed, DenseLoop dense, const void* functor,
               int64_t begin, int64_t end) {
  alignas(64) std::byte buffers[kMaxOperands][kBufferBytes];
  // What each buffer holds, so that a broadcast input is gathered once and not once per piece.
  std::pair<Patch, Extent> held[kMaxOperands] = {};
  int64_t widest = 1;
  for (int k = 0; k < loop.operands; ++k) widest = std::max(widest, item_size(computed[k]));

  for_each_patch(loop, begin, end, kBufferBytes / widest, [&](const Patch* patches, Extent extent) {
    const auto buffer = [&](int k) { return Patch::dense(buffers[k], item_size(computed[k]), extent); };
    std::byte* operands[kMaxOperands] = {};
    for (int k = 0; k < loop.operands; ++k) {
      const bool direct = stored[k] == computed[k] && patches[k].is_dense(loop.widths[k], extent);
      operands[k] = direct ? patches[k].data : buffers[k];
      if (direct || k == 0 || held[k] == std::pair(patches[k], extent)) continue;
      convert_patch(buffer(k), computed[k], patches[k], stored[k], extent);
      held[k] = {patches[k], extent};
    }
    dense(functor, operands, extent.count());
    if (operands[0] == buffers[0]) convert_patch(patches[0], stored[0], buffer(0), computed[0], extent);
  });
}

}  // namespace

void run_map(const Loop& loop, const DType* stored, const DType* computed, DenseLoop dense, const void* functor) {
  bool direct = loop.rank == 1;
  for (int k = 0; k < loop.operands; ++k) direct &= loop.is_dense(k) && stored[k] == computed[k];

  parallel_for(loop.count(), kElementsPerThread, [&](int64_t begin, int64_t end) {
    if (!direct) return map_range(loop, stored, computed, dense, functor, begin, end);
    std::byte* operands[kMaxOperands];
    for (int k = 0; k < loop.operands; ++k) operands[k] = loop.data[k] + begin * loop.widths[k];
    dense(functor, operands, end - begin);
  });
}

}  // namespace doppio::kernels::detail
