#include "doppio/ops/index/gather.kernel.h"

#include "doppio/kernels/primitives.h"
#include "doppio/ops/words.kernel.h"

namespace doppio::ops {

using namespace kernels;

namespace {

template <class T>
struct GatherRow {
  T* y;
  const T* data;
  IndexList indices;
  int64_t picks, size, width;
  bool one_outer, shared_indices, wrap;
  Fault* fault;

  DOPPIO_HD RowMove<T> operator()(int64_t row) const { return move(row, one_outer ? 0 : row / picks); }
  DOPPIO_HD RowMove<T> move(int64_t row, int64_t outer) const {
    const int64_t given = indices[shared_indices ? row - outer * picks : row];
    const int64_t index = wrap && given < 0 && given >= -size ? given + size : given;
    if (fault == nullptr && (index < 0 || index >= size)) return {nullptr, data, 0, 0};
    if (fault != nullptr && !fault->check_index(index, size)) return {y + row * width, data, 0, 0};
    return {y + row * width, data + (outer * size + index) * width, 0, width};
  }
};

/// Rows of one word, for the CPU, on which a division would take longer than the move.
template <class T>
struct GatherWords {
  GatherRow<T> rows;

  void operator()(int64_t outer) const {
    for (int64_t row = outer * rows.picks; row < (outer + 1) * rows.picks; ++row) {
      const RowMove<T> move = rows.move(row, outer);
      if (move.dst != nullptr) *move.dst = move.end > 0 ? *move.src : T{};
    }
  }
};

}  // namespace

template <class B>
void GatherKernel::operator()(B on) const {
  dispatch_rows<B>({&y, &data}, {y.size(2)}, [&]<class T>(const auto& words) {
    const int64_t width = words(y.size(2));
    const GatherRow<T> rows{y.raw<T>(), data.raw<T>(),  IndexList(indices),   y.size(1), data.size(1),
                            width,      y.size(0) == 1, indices.size(0) == 1, wrap,      fault};
    if constexpr (std::is_same_v<B, Cpu>) {
      if (width == 1 && y.size(0) > 1) return for_each(on, y.size(0), GatherWords<T>{rows}, 2 * y.size(1) + 1);
    }
    move_rows<T>(on, y.size(0) * y.size(1), width, rows);
  });
}
template void GatherKernel::operator()(Backend) const;

}  // namespace doppio::ops
