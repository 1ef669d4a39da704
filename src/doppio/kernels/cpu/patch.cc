#include "doppio/kernels/cpu/patch.h"

namespace doppio::kernels {

void for_each_patch(const Loop& loop, int64_t begin, int64_t end, int64_t limit,
                    FunctionRef<void(const Patch*, Extent)> body) {
  const int64_t row_size = loop.dims[0].size;
  int64_t index[kMaxDims + 1] = {};
  for (int64_t i = 0, rest = begin; i < loop.rank && rest > 0; rest /= loop.dims[i++].size) {
    index[i] = rest % loop.dims[i].size;
  }
  for (int64_t left = end - begin; left > 0;) {
    const int64_t room = std::min(left, limit);
    const bool whole_rows = loop.rank > 1 && index[0] == 0 && row_size <= room;
    const Extent extent = whole_rows ? Extent{row_size, std::min(room / row_size, loop.dims[1].size - index[1])}
                                     : Extent{std::min(room, row_size - index[0]), 1};
    Patch patches[kMaxOperands];
    for (int k = 0; k < loop.operands; ++k) {
      patches[k] = {loop.data[k], loop.dims[0].strides[k], whole_rows ? loop.dims[1].strides[k] : 0};
      for (int i = 0; i < loop.rank; ++i) patches[k].data += index[i] * loop.dims[i].strides[k];
    }
    body(patches, extent);

    left -= extent.count();
    int carry = whole_rows ? 1 : 0;
    index[carry] += whole_rows ? extent.rows : extent.columns;
    for (; carry < loop.rank && index[carry] == loop.dims[carry].size; ++index[++carry]) index[carry] = 0;
  }
}

}  // namespace doppio::kernels
